package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// refuseWrites fails every call that is not a plain read before it is sent.
func refuseWrites(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("RefuseWrites",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			action := middleware.GetOperationName(ctx)
			if strings.HasPrefix(action, "Describe") || strings.HasPrefix(action, "Get") || strings.HasPrefix(action, "List") {
				return next.HandleInitialize(ctx, in)
			}
			return middleware.InitializeOutput{}, middleware.Metadata{}, fmt.Errorf("%s is not sent in shadow mode", action)
		}), middleware.Before)
}

// measure counts and times each call, and each attempt at it.
func measure(stack *middleware.Stack) error {
	return errors.Join(
		stack.Initialize.Add(middleware.InitializeMiddlewareFunc("MeasureCall", measureCall), middleware.After),
		stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("MeasureAttempt", measureAttempt), middleware.After),
	)
}

func measureCall(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	start := time.Now()
	out, metadata, err := next.HandleInitialize(ctx, in)
	code := 0
	if failure, answered := errors.AsType[*smithyhttp.ResponseError](err); answered {
		code = failure.HTTPStatusCode()
	} else if err == nil {
		code = http.StatusOK
	}
	labels := callLabels(ctx, code)
	metrics.AWSRequests.WithLabelValues(labels...).Inc()
	metrics.AWSRequestSeconds.WithLabelValues(labels...).Observe(time.Since(start).Seconds())
	attempts, _ := retry.GetAttemptResults(metadata)
	metrics.AWSRetries.WithLabelValues(labels...).Observe(float64(max(0, len(attempts.Results)-1)))
	return out, metadata, err
}

func measureAttempt(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	start := time.Now()
	out, metadata, err := next.HandleDeserialize(ctx, in)
	code := 0
	if response, ok := out.RawResponse.(*smithyhttp.Response); ok && response.Response != nil {
		code = response.StatusCode
	}
	labels := callLabels(ctx, code)
	metrics.AWSAttempts.WithLabelValues(labels...).Inc()
	metrics.AWSAttemptSeconds.WithLabelValues(labels...).Observe(time.Since(start).Seconds())
	return out, metadata, err
}

// callLabels takes the code 0 for a call that got no answer.
func callLabels(ctx context.Context, code int) []string {
	return []string{awsmiddleware.GetServiceID(ctx), middleware.GetOperationName(ctx), strconv.Itoa(code)}
}
