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
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/apierror"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/batch"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/placement"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/reservations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// SettleTime is how long EC2 may take to list a new instance.
const SettleTime = 5 * time.Minute

const mismatchCode = "IdempotentParameterMismatch"

// Parts are what a Launcher works with.
type Parts struct {
	EC2         *ec2.Client
	Clock       clock.Clock
	Cluster     *cluster.Describer
	Classes     *instancetypes.Classes
	Templates   *templates.Store
	Instances   *instances.Client
	Unavailable *unavailable.Ledger
	Groups      *placement.Groups
	// Reservations is nil if they are turned off.
	Reservations *reservations.Book
}

// Launcher launches instances. It is safe for concurrent use.
type Launcher struct {
	Parts

	records records
	parties batch.Batcher[applicant, *seat]
	// verdicts holds the latest dry run of each class, by name.
	verdicts *cache.Expiring
}

// NewLauncher returns a Launcher that knows of no launch yet.
func NewLauncher(parts Parts) *Launcher {
	l := &Launcher{Parts: parts, verdicts: cache.NewExpiringWithClock(parts.Clock)}
	// The pace is below that of the client, so that launches wait where they can still be joined.
	l.parties = batch.Batcher[applicant, *seat]{Name: "create_fleet", Run: l.formParty, Size: maxParty, Window: partyWindow, MaxWindow: maxPartyWindow, Pace: rate.NewLimiter(3, 20)}
	return l
}

// Launch implements the method of cloud.Provider.
func (l *Launcher) Launch(ctx context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	if request.Token == "" {
		return nil, &cloud.LaunchError{Failure: cloud.Transient, Code: "MissingToken", Message: "The launch has no client token."}
	}
	r := l.records.of(request.Claim, l.Clock.Now())
	r.Lock()
	defer r.Unlock()
	if r.instance == nil {
		if err := l.start(ctx, request, r); err != nil {
			return nil, err
		}
	}
	return l.describe(ctx, classes.EC2(request.Class), r.instance)
}

// start sets r.instance, or returns an error.
func (l *Launcher) start(ctx context.Context, request cloud.LaunchRequest, r *record) error {
	if named := l.seatOf(request.Token); r.seat == nil {
		r.seat = named
	}
	if r.seat != nil {
		return l.takeSeat(ctx, request.Claim.Name, r)
	}
	if request.Replay && request.Token != r.token {
		// Another process may have sent the token, at any time up to now.
		r.mixed = r.inDoubt()
		r.token, r.unanswered = request.Token, nil
		r.doubt(l.Clock.Now())
	}
	if r.inDoubt() {
		if err := l.search(ctx, request.Claim, r); err != nil || r.instance != nil {
			return err
		}
	}
	if r.inDoubt() && (r.mixed || request.Token != r.token) {
		return l.unknown(r, "it was made with another token")
	}

	known := r.token == request.Token
	r.token = request.Token
	err := l.send(ctx, request, r)
	failure, refused := errors.AsType[*cloud.LaunchError](err)
	if refused && failure.Code == mismatchCode && !known {
		r.doubt(l.Clock.Now())
		if err := l.search(ctx, request.Claim, r); err != nil || r.instance != nil {
			return err
		}
	}
	if refused && r.inDoubt() {
		return l.unknown(r, failure.Message)
	}
	return err
}

// search sets r.instance if EC2 lists one for the claim, and ends the doubt if
// EC2 would have listed it by now.
func (l *Launcher) search(ctx context.Context, claim *karpv1.NodeClaim, r *record) error {
	settled := l.Clock.Since(r.doubtedAt) >= SettleTime
	instance, err := l.Instances.OfClaim(ctx, claim)
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		return fmt.Errorf("looking for the instance of an earlier launch: %w", err)
	}
	if r.instance = instance; instance != nil || settled {
		r.settle()
	}
	return nil
}

// unknown takes the cause as text, so that the error is never a *cloud.LaunchError.
func (l *Launcher) unknown(r *record, cause string) error {
	left := max(0, SettleTime-l.Clock.Since(r.doubtedAt)).Round(time.Second)
	return fmt.Errorf("an earlier launch may have started an instance, which EC2 can take another %s to list, and cannot be repeated: %s", left, cause)
}

// send makes the request. It returns a *cloud.LaunchError if this call, whatever
// earlier ones did, started nothing.
func (l *Launcher) send(ctx context.Context, request cloud.LaunchRequest, r *record) (err error) {
	o := r.unanswered
	if o == nil {
		if o, err = l.newOrder(ctx, request); err != nil {
			return err
		}
	}
	if request.Record != nil && !request.Replay && !r.inDoubt() {
		if failure := l.ensureTemplates(ctx, o); failure != nil {
			return failure
		}
		if r.seat, err = l.share(ctx, request, o); err != nil {
			return err
		}
		if r.seat != nil {
			return l.takeSeat(ctx, request.Claim.Name, r)
		}
	}

	sent := l.post(ctx, o)
	if sent.unknown != nil {
		r.doubt(l.Clock.Now())
		r.unanswered = o
		return sent.unknown
	}
	if sent.answered {
		r.settle()
	}
	if sent.failure != nil {
		return sent.failure
	}
	r.instance = sent.instances[0]
	return nil
}

// post calls CreateFleet, and does so again if a template has gone missing.
func (l *Launcher) post(ctx context.Context, o *order) outcome {
	for recreated := false; ; recreated = true {
		if failure := l.ensureTemplates(ctx, o); failure != nil {
			return outcome{failure: failure}
		}
		watch := &attemptWatcher{}
		out, err := l.EC2.CreateFleet(ctx, o.input(), func(options *ec2.Options) {
			watch.Retryer, options.Retryer = options.Retryer, watch
		})
		l.parties.Throttled(watch.throttled || apierror.Throttled(apierror.Code(err)) ||
			err == nil && slices.ContainsFunc(out.Errors, func(e types.CreateFleetError) bool { return apierror.Throttled(aws.ToString(e.ErrorCode)) }))
		if err == nil {
			return l.read(o, out)
		}
		if watch.uncertain || !apierror.Refused(err) {
			return outcome{unknown: fmt.Errorf("launching, with an unknown outcome: %w", err)}
		}
		code := apierror.Code(err)
		failure := l.react(o, []refusal{{code: code, message: apierror.Message(err)}})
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
	w.uncertain = w.uncertain || !apierror.Refused(err)
	w.throttled = w.throttled || apierror.Throttled(apierror.Code(err))
	return w.Retryer.IsErrorRetryable(err)
}

// describe adds the labels and resources of the instance's type and offering.
func (l *Launcher) describe(ctx context.Context, class *awsv1.EC2NodeClass, launched *instances.Instance) (*cloud.Instance, error) {
	types, err := l.Classes.InstanceTypes(ctx, class)
	if err != nil {
		return nil, fmt.Errorf("describing the launched instance %s: %w", launched.ProviderID, err)
	}
	instance := launched.Instance
	instance.Labels = map[string]string{
		corev1.LabelInstanceTypeStable: launched.InstanceType,
		corev1.LabelTopologyZone:       launched.Zone,
		karpv1.CapacityTypeLabelKey:    launched.CapacityType,
	}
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
	if launched.ReservationID != "" && l.Reservations != nil {
		instance.Labels[karpv1.CapacityTypeLabelKey], instance.Labels[awsv1.CapacityReservationIDLabelKey] = catalog.Reserved, launched.ReservationID
		for _, offer := range l.Reservations.Offers(ctx, class) {
			if offer.ID == launched.ReservationID {
				maps.Copy(instance.Labels, offer.Labels(nodeclass.Cloud))
			}
		}
	}
	for _, subnet := range class.Status.Subnets {
		if subnet.Zone == launched.Zone && subnet.ZoneID != "" {
			instance.Labels[awsv1.ZoneIDLabelKey] = subnet.ZoneID
		}
	}
	return &instance, nil
}
