package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"k8s.io/utils/clock"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
)

// requestTimeout ends an attempt on a connection that has gone silent.
const requestTimeout = time.Minute

// connect uses the SDK's default region, credentials and endpoints. It calls no API.
func connect(ctx context.Context, options Options) (*awsapi.Account, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)))
	if err != nil {
		return nil, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("the AWS region is not set; set AWS_REGION")
	}
	// The SDK's budget of retries runs out in a large scale-up, after which calls
	// would fail at their first throttled attempt.
	if cfg.RetryMode != sdk.RetryModeAdaptive {
		cfg.Retryer = func() sdk.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.RateLimiter = ratelimit.None })
		}
	}
	cfg.HTTPClient = plainBodyClient{cfg.HTTPClient}
	cfg.APIOptions = append(cfg.APIOptions, measure)
	if options.ReadOnly {
		cfg.APIOptions = append(cfg.APIOptions, refuseWrites)
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	client := ec2.NewFromConfig(cfg, ec2.WithAPIOptions(pace(options.Clock)))
	return &awsapi.Account{Config: cfg, EC2: client, Clock: options.Clock, ClusterName: options.ClusterName, IsolatedVPC: options.IsolatedVPC}, nil
}

// plainBodyClient hides the WriteTo method of a request's body. The SDK closes the
// body when the response starts, and from then on that method fails. If net/http
// has yet to check the body for extra bytes, it takes this for a failed write and
// closes the connection in the middle of the response.
type plainBodyClient struct{ sdk.HTTPClient }

func (c plainBodyClient) Do(request *http.Request) (*http.Response, error) {
	if _, ok := request.Body.(io.WriterTo); ok && request.Body != http.NoBody {
		request = request.WithContext(request.Context()) // A shallow copy.
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}
