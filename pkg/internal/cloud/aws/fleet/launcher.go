// Package fleet launches one instance for each claim with CreateFleet. Identical
// launches share a request; designs/launching.md says why that is safe.
//
// A launch is in doubt from the moment that a request may have been carried out
// without its answer being seen. While it is, the claim's instance is looked for
// by its tag, only the same token is ever sent, and no refusal counts as definite,
// since it says nothing of the earlier request. The doubt ends with the fleet's
// answer, with the instance, or with a search that finds nothing after SettleTime.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/batcher"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// SettleTime is how long EC2 may take to list a new instance.
const SettleTime = 5 * time.Minute

const mismatchCode = "IdempotentParameterMismatch"

// Launcher launches instances. It is safe for concurrent use.
type Launcher struct {
	*awsapi.Account
	// Classes says what can be launched, and its parts are told how launches went.
	*instancetypes.Classes
	Cluster   *lookup.Cluster
	Templates *templates.Store
	Instances *instances.Client

	batches batcher.Batcher[pendingLaunch, *batch]
	// retained holds the states of claims, and their batches.
	retained  *cache.Expiring
	retaining sync.Mutex
	// dryRuns holds the latest dry run of each class, by name.
	dryRuns *cache.Expiring
}

// NewLauncher returns a Launcher that knows of no launch yet.
func NewLauncher(account *awsapi.Account, cluster *lookup.Cluster, instanceTypes *instancetypes.Classes) *Launcher {
	l := &Launcher{
		Account: account, Classes: instanceTypes, Cluster: cluster, Templates: templates.NewStore(account), Instances: instances.New(account),
		retained: cache.NewExpiringWithClock(account.Clock), dryRuns: cache.NewExpiringWithClock(account.Clock),
	}
	form := func(ctx context.Context, launches []pendingLaunch) (*batch, error) {
		return l.formBatch(ctx, launches), nil
	}
	// The pace is below that of the client, so that launches wait where they can still be joined.
	l.batches = batcher.Batcher[pendingLaunch, *batch]{Name: "create_fleet", Run: form, Size: maxBatchSize, Window: batchWindow, MaxWindow: maxBatchWindow, Pace: rate.NewLimiter(3, 20)}
	return l
}

// Launch implements the method of cloud.Provider.
func (l *Launcher) Launch(ctx context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	if request.Token == "" {
		return nil, &cloud.LaunchError{Failure: cloud.Transient, Code: "MissingToken", Message: "The launch has no client token."}
	}
	s := retain(l, claimKey{request.Claim.Name, request.Claim.UID}, &claimState{})
	s.Lock()
	defer s.Unlock()
	if s.instance == nil {
		if err := l.start(ctx, request, s); err != nil {
			return nil, err
		}
	}
	return l.describe(ctx, classes.EC2(request.Class), s.instance)
}

// start sets s.instance, or returns an error.
func (l *Launcher) start(ctx context.Context, request cloud.LaunchRequest, s *claimState) error {
	if named := l.slotOf(request.Token); s.slot == nil {
		s.slot = named
	}
	if s.slot != nil {
		return l.takeSlot(ctx, request.Claim.Name, s)
	}
	if request.Replay && request.Token != s.token {
		// Another process may have sent the token, at any time up to now.
		s.mixed = s.inDoubt()
		s.token, s.unanswered, s.doubtedAt = request.Token, nil, l.Clock.Now()
	}
	if s.inDoubt() {
		if err := l.search(ctx, request.Claim, s); err != nil || s.instance != nil {
			return err
		}
	}
	if s.inDoubt() && (s.mixed || request.Token != s.token) {
		return l.unknown(s, "it was made with another token")
	}

	known := s.token == request.Token
	s.token = request.Token
	err := l.send(ctx, request, s)
	failure, refused := errors.AsType[*cloud.LaunchError](err)
	if refused && failure.Code == mismatchCode && !known {
		s.doubtedAt = l.Clock.Now()
		if err := l.search(ctx, request.Claim, s); err != nil || s.instance != nil {
			return err
		}
	}
	if refused && s.inDoubt() {
		return l.unknown(s, failure.Message)
	}
	return err
}

// search sets s.instance if EC2 lists one for the claim, and ends the doubt if
// EC2 would have listed it by now.
func (l *Launcher) search(ctx context.Context, claim *karpv1.NodeClaim, s *claimState) error {
	settled := l.Clock.Since(s.doubtedAt) >= SettleTime
	instance, err := l.Instances.OfClaim(ctx, claim)
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		return fmt.Errorf("looking for the instance of an earlier launch: %w", err)
	}
	if s.instance = instance; instance != nil || settled {
		s.settle()
	}
	return nil
}

// unknown takes the cause as text, so that the error is never a *cloud.LaunchError.
func (l *Launcher) unknown(s *claimState, cause string) error {
	left := max(0, SettleTime-l.Clock.Since(s.doubtedAt)).Round(time.Second)
	return fmt.Errorf("an earlier launch may have started an instance, which EC2 can take another %s to list, and cannot be repeated: %s", left, cause)
}

// send makes the request. It returns a *cloud.LaunchError if this call, whatever
// earlier ones did, started nothing.
func (l *Launcher) send(ctx context.Context, request cloud.LaunchRequest, s *claimState) (err error) {
	fr := s.unanswered
	if fr == nil {
		if fr, err = l.newRequest(ctx, request); err != nil {
			return err
		}
	}
	if request.Record != nil && !request.Replay && !s.inDoubt() {
		if failure := l.ensureTemplates(ctx, fr); failure != nil {
			return failure
		}
		if s.slot, err = l.share(ctx, request, fr); err != nil {
			return err
		}
		if s.slot != nil {
			return l.takeSlot(ctx, request.Claim.Name, s)
		}
	}

	sent := l.post(ctx, fr)
	if sent.unknown != nil {
		s.unanswered, s.doubtedAt = fr, l.Clock.Now()
		return sent.unknown
	}
	if sent.answered {
		s.settle()
	}
	if sent.failure != nil {
		return sent.failure
	}
	s.instance = sent.instances[0]
	return nil
}

// post calls CreateFleet, and does so again if a template has gone missing.
func (l *Launcher) post(ctx context.Context, fr *fleetRequest) outcome {
	for recreated := false; ; recreated = true {
		if failure := l.ensureTemplates(ctx, fr); failure != nil {
			return outcome{failure: failure}
		}
		watch := &attemptWatcher{}
		out, err := l.EC2.CreateFleet(ctx, fr.input(), func(options *ec2.Options) {
			watch.Retryer, options.Retryer = options.Retryer, watch
		})
		l.batches.Throttled(watch.throttled || awsapi.Throttled(awsapi.Code(err)) ||
			err == nil && slices.ContainsFunc(out.Errors, func(e types.CreateFleetError) bool { return awsapi.Throttled(aws.ToString(e.ErrorCode)) }))
		if err == nil {
			return l.read(fr, out)
		}
		if watch.uncertain || !awsapi.Refused(err) {
			return outcome{unknown: fmt.Errorf("launching, with an unknown outcome: %w", err)}
		}
		code := awsapi.Code(err)
		failure := l.failureAfter(fr, []refusal{{code: code, message: awsapi.Message(err)}})
		if recreated || !templates.Missing(code) {
			return outcome{failure: failure}
		}
	}
}

// attemptWatcher notices a failed attempt that may have been carried out. The SDK
// reports only the last error, and a refusal there can hide a lost answer.
type attemptWatcher struct {
	aws.Retryer
	uncertain, throttled bool
}

func (w *attemptWatcher) IsErrorRetryable(err error) bool {
	w.uncertain = w.uncertain || !awsapi.Refused(err)
	w.throttled = w.throttled || awsapi.Throttled(awsapi.Code(err))
	return w.Retryer.IsErrorRetryable(err)
}

// describe adds the labels and resources of the instance's type and offering.
func (l *Launcher) describe(ctx context.Context, class *awsv1.EC2NodeClass, launched *instances.Instance) (*cloud.Instance, error) {
	types, err := l.InstanceTypes(ctx, class)
	if err != nil {
		return nil, fmt.Errorf("describing the launched instance %s: %w", launched.ProviderID, err)
	}
	instance := launched.Instance
	offering := catalog.Offering{Zone: launched.Zone, ZoneID: nodeclass.ZoneID(class.Status.Subnets, launched.Zone), CapacityType: launched.CapacityType}
	instance.Labels = offering.Labels(nodeclass.Cloud)
	instance.Labels[corev1.LabelInstanceTypeStable] = launched.InstanceType
	// The class may have lost the type or the zone since an earlier launch.
	if t, ok := lo.Find(types, func(t *catalog.InstanceType) bool { return t.Name == launched.InstanceType }); ok {
		maps.Copy(instance.Labels, t.Labels)
		instance.Capacity, instance.Allocatable = t.Capacity.DeepCopy(), t.Allocatable.DeepCopy()
	}
	if launched.Tenancy != "" {
		instance.Labels[awsv1.InstanceTenancyLabelKey] = launched.Tenancy
	}
	if launched.Partition > 0 {
		instance.Labels[awsv1.PlacementGroupPartitionLabelKey] = strconv.Itoa(int(launched.Partition))
	}
	// With reservations off, EC2 may put an on-demand instance in an open one.
	if launched.ReservationID != "" && l.Reservations.Enabled {
		instance.Labels[karpv1.CapacityTypeLabelKey], instance.Labels[awsv1.CapacityReservationIDLabelKey] = catalog.Reserved, launched.ReservationID
		for _, reservation := range l.Reservations.Of(ctx, class) {
			if reservation.ID == launched.ReservationID {
				maps.Copy(instance.Labels, reservation.Labels(nodeclass.Cloud))
			}
		}
	}
	return &instance, nil
}
