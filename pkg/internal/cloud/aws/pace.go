package aws

import (
	"context"
	"strings"
	"sync"

	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
)

// accountShare is how much of each of EC2's token buckets is used. The rest is left
// to the account's other clients, such as the VPC CNI.
const accountShare = 0.8

// defaultBucket returns the size and refill rate that EC2 gives an action in an
// account whose limits have not been raised.
func defaultBucket(action string) (burst, perSecond float64) {
	switch {
	case strings.HasPrefix(action, "Describe"):
		return 100, 20
	case action == "CreateTags":
		return 100, 10
	case action == "TerminateInstances":
		return 100, 5
	case action == "RunInstances":
		return 5, 2
	default:
		return 50, 5
	}
}

// pace returns middleware that delays each attempt at an EC2 call until the bucket
// of its action has a token.
func pace(clock clock.Clock) func(*middleware.Stack) error {
	var buckets sync.Map
	wait := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		action, now := middleware.GetOperationName(ctx), clock.Now()
		burst, perSecond := defaultBucket(action)
		bucket, _ := buckets.LoadOrStore(action, rate.NewLimiter(rate.Limit(accountShare*perSecond), int(accountShare*burst)))
		if turn := bucket.(*rate.Limiter).ReserveN(now, 1); turn.DelayFrom(now) > 0 {
			select {
			case <-clock.After(turn.DelayFrom(now)):
			case <-ctx.Done():
				turn.CancelAt(clock.Now())
				return middleware.FinalizeOutput{}, middleware.Metadata{}, ctx.Err()
			}
		}
		return next.HandleFinalize(ctx, in)
	}
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("Pace", wait), "Signing", middleware.Before)
	}
}
