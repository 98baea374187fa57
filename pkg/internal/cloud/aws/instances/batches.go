package instances

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/samber/lo"
	"golang.org/x/time/rate"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/batcher"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

const (
	// batchSize is EC2's limit on the values of a call's filters.
	batchSize   = 200
	batchWindow = 20 * time.Millisecond
	maxWindow   = 2 * time.Second
	// maxTaggers bounds the callers that wait to tag an instance. Each instance needs
	// a call of its own, and EC2 allows ten a second.
	maxTaggers = 32
)

// Client reaches the instances of one cluster. It is safe for concurrent use.
type Client struct {
	*awsapi.Account

	lookups      batcher.Batcher[string, []*Instance]
	terminations batcher.Batcher[string, []error]
	// terminationPace follows EC2's bucket of terminated instances, which is apart from that of calls.
	terminationPace *rate.Limiter
	taggers         chan struct{}
}

// New returns a Client that joins concurrent lookups, and concurrent terminations.
func New(account *awsapi.Account) *Client {
	c := &Client{Account: account, terminationPace: rate.NewLimiter(16, 800), taggers: make(chan struct{}, maxTaggers)}
	c.lookups = batcher.Batcher[string, []*Instance]{Name: "describe_instances", Run: c.lookUp, Size: batchSize, Window: batchWindow, MaxWindow: maxWindow, Pace: rate.NewLimiter(5, 20)}
	c.terminations = batcher.Batcher[string, []error]{Name: "terminate_instances", Run: c.terminate, Size: batchSize, Window: batchWindow, MaxWindow: maxWindow, Pace: rate.NewLimiter(2, 20)}
	return c
}

// lookUp leaves out unknown IDs. It uses a filter, since one unknown ID would fail a
// call that named them.
func (c *Client) lookUp(ctx context.Context, ids []string) ([]*Instance, error) {
	found, err := c.describe(ctx, tags.Filter("instance-id", lo.Uniq(ids)...))
	c.lookups.Throttled(awsapi.Throttled(awsapi.Code(err)))
	return found, err
}

// terminate returns the outcome for each ID.
func (c *Client) terminate(ctx context.Context, ids []string) ([]error, error) {
	if err := c.terminationPace.WaitN(ctx, len(ids)); err != nil {
		return nil, err
	}
	return c.terminateOrSplit(ctx, ids), nil
}

// terminateOrSplit halves a batch that EC2 refuses, since one unknown or protected
// instance spares the others.
func (c *Client) terminateOrSplit(ctx context.Context, ids []string) []error {
	_, err := c.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: lo.Uniq(ids)})
	throttled := awsapi.Throttled(awsapi.Code(err))
	c.terminations.Throttled(throttled)
	if half := len(ids) / 2; half > 0 && awsapi.Refused(err) && !throttled {
		return append(c.terminateOrSplit(ctx, ids[:half]), c.terminateOrSplit(ctx, ids[half:])...)
	}
	return slices.Repeat([]error{err}, len(ids))
}
