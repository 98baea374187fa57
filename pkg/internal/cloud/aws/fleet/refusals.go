package fleet

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// refusal is an error of a whole request, or of the override that it names.
type refusal struct {
	code, message string
	echo          types.FleetLaunchTemplateOverrides
}

// cause is why EC2 refuses. Its remedy tells the user what happens next and what would
// help. A lack of capacity also has a reason, with which offerings are marked.
type cause struct {
	failure        cloud.LaunchFailure
	reason, remedy string
}

const tryAgain = "The launch will be tried again."

var (
	noCapacity      = &cause{cloud.NoCapacity, "no capacity", "Other offerings are used for 3 minutes; allow more instance types and zones to widen the choice."}
	notOffered      = &cause{cloud.NoCapacity, "not offered", "Other offerings are used for 3 minutes."}
	overQuota       = &cause{cloud.NoCapacity, "over the account's quota", "Smaller types and other families are used for 3 minutes; raise the quota in Service Quotas."}
	subnetFull      = &cause{cloud.NoCapacity, "no free addresses in the subnet", "Other subnets are used for 3 minutes; free addresses, or select more subnets."}
	noSpotRole      = &cause{cloud.NoCapacity, "no service-linked role for spot", "Spot is not used for 3 minutes; create the role with: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"}
	reservationFull = &cause{cloud.NoCapacity, "the reservation is full", "Other capacity is used until the reservation has room again."}
	groupRefuses    = &cause{cloud.NoCapacity, "refused by the placement group", "The class uses other offerings for 3 minutes."}
	groupFull       = &cause{cloud.NoCapacity, "the placement group is full", "The class uses other zones for 3 minutes; a spread group holds 7 instances in each."}

	denied  = &cause{failure: cloud.Misconfigured, remedy: "Check the controller's IAM policy and the account's service control policies."}
	invalid = &cause{failure: cloud.Misconfigured, remedy: "Correct the EC2NodeClass."}
	// New templates and profiles take a while to be seen.
	templateUnseen = &cause{failure: cloud.Transient, remedy: tryAgain}
	profileUnseen  = &cause{failure: cloud.Transient, remedy: tryAgain}
	otherCause     = &cause{failure: cloud.Transient, remedy: tryAgain}
)

// shortages are keyed by error code.
var shortages = map[string]*cause{
	"InsufficientInstanceCapacity":                      noCapacity,
	"UnfulfillableCapacity":                             noCapacity,
	"InsufficientCapacity":                              noCapacity,
	"SpotMaxPriceTooLow":                                noCapacity,
	"Unsupported":                                       notOffered,
	"InvalidFleetConfiguration":                         notOffered,
	"VcpuLimitExceeded":                                 overQuota,
	"InstanceLimitExceeded":                             overQuota,
	"MaxSpotInstanceCountExceeded":                      overQuota,
	"MaxFleetCountExceeded":                             overQuota,
	"InsufficientFreeAddressesInSubnet":                 subnetFull,
	"AuthFailure.ServiceLinkedRoleCreationNotPermitted": noSpotRole,
	"ReservationCapacityExceeded":                       reservationFull,
	"InvalidCapacityReservationId.NotFound":             reservationFull,
}

// cause reads the message too, since a placement group's limits have no codes of their own.
func (r refusal) cause() *cause {
	switch message := strings.ToLower(r.message); {
	case awsapi.Denied(r.code):
		return denied
	case r.code == "InvalidPlacementGroup.Unknown":
		return invalid
	case strings.Contains(message, "limit") && strings.Contains(message, "spread placement group"):
		return groupFull
	case strings.Contains(message, "placement group"):
		return groupRefuses
	case shortages[r.code] != nil:
		return shortages[r.code]
	case templates.Missing(r.code):
		return templateUnseen
	case strings.Contains(r.message, "Invalid IAM Instance Profile"):
		return profileUnseen
	case strings.HasPrefix(r.code, "Invalid"), strings.HasPrefix(r.code, "Missing"),
		r.code == "UnsupportedOperation", r.code == "TagLimitExceeded", r.code == "TagPolicyViolation":
		return invalid
	default:
		return otherCause
	}
}

// remember keeps later launches from meeting the same refusal.
func (l *Launcher) remember(fr *fleetRequest, refused refusal) {
	for _, zone := range lo.UniqMap(fr.matching(refused.echo), func(sent override, _ int) string { return sent.zone }) {
		metrics.LaunchFailures.WithLabelValues(zone, nodeclass.ZoneID(fr.subnets, zone), fr.capacityType, refused.code).Inc()
	}
	switch cause := refused.cause(); {
	case cause == templateUnseen:
		l.Templates.Forget(lo.Map(fr.groups, func(g *group, _ int) string { return g.template })...)
	case cause == denied:
		l.dryRuns.Delete(fr.class.Name) // The next dry run puts it in the class's conditions.
	case cause.failure == cloud.NoCapacity:
		for _, sent := range fr.matching(refused.echo) {
			l.avoid(fr, sent, cause)
		}
	}
}

// avoid marks as much as a shortage of one override says is unavailable.
func (l *Launcher) avoid(fr *fleetRequest, sent override, cause *cause) {
	key := unavailable.Key{InstanceType: sent.instanceType, Zone: sent.zone, CapacityType: fr.capacityType}
	switch {
	case cause == noSpotRole:
		key = unavailable.Key{CapacityType: catalog.Spot}
	case cause == subnetFull:
		key = unavailable.Key{Subnet: sent.subnet}
	case cause == groupFull:
		key = unavailable.Key{Zone: sent.zone, Class: fr.class.Name}
	case sent.reservationID != "" && (cause == reservationFull || cause == noCapacity):
		l.Reservations.Take(sent.reservationID, math.MaxInt) // Another of the same type and zone may have room.
		return
	case cause == overQuota:
		key = unavailable.Quota(sent.instanceType, sent.vcpus, fr.capacityType)
	case fr.placement != templates.Placement{}:
		key.Class = fr.class.Name // Other hardware may well have room.
	}
	l.Unavailable.Mark(key, cause.reason)
}

// failureAfter remembers the refusals of a request that started too little, and reduces
// them to the one that matters most.
func (l *Launcher) failureAfter(fr *fleetRequest, refusals []refusal) *cloud.LaunchError {
	if len(refusals) == 0 {
		return &cloud.LaunchError{Failure: cloud.Transient, Code: "EmptyFleet", Message: "EC2 launched nothing and gave no reason."}
	}
	for _, refused := range refusals {
		l.remember(fr, refused)
	}
	precedence := []cloud.LaunchFailure{cloud.Misconfigured, cloud.Transient, cloud.NoCapacity}
	worst := slices.MinFunc(refusals, func(a, b refusal) int {
		return cmp.Compare(slices.Index(precedence, a.cause().failure), slices.Index(precedence, b.cause().failure))
	})
	failure := &cloud.LaunchError{Failure: worst.cause().failure, Code: reasonOf(worst.code), Message: worst.sentence()}
	if failure.Failure != cloud.NoCapacity {
		return failure
	}

	view, subnets := l.Unavailable.View(), fr.subnets
	for _, sent := range fr.overrides() {
		switch {
		case view.Reason(fr.class.Name, sent.instanceType, sent.vcpus, sent.zone, fr.capacityType, subnets) != "":
		case view.SubnetIn(sent.zone, subnets) != sent.subnet:
			failure.Failure = cloud.Transient // The zone has another subnet to try.
		default:
			// EC2 need not name every override that it could not use.
			l.avoid(fr, sent, lo.Ternary(worst.cause() == notOffered, notOffered, noCapacity))
		}
	}
	return failure
}

func (r refusal) sentence() string {
	subject := "the launch"
	if r.echo.InstanceType != "" && r.echo.AvailabilityZone != nil {
		subject = fmt.Sprintf("%s in %s", r.echo.InstanceType, *r.echo.AvailabilityZone)
	}
	return fmt.Sprintf("EC2 refused %s (%s): %s. %s", subject, r.code, strings.TrimSuffix(awsapi.Shorten(r.message), "."), r.cause().remedy)
}

// failureOf describes the failure of a call that cannot have started an instance.
func failureOf(ctx context.Context, err error) *cloud.LaunchError {
	log.FromContext(ctx).Error(err, "Could not prepare a launch")
	refused := refusal{code: awsapi.Code(err)}
	failure := lo.Ternary(refused.cause().failure == cloud.Misconfigured, cloud.Misconfigured, cloud.Transient)
	return &cloud.LaunchError{Failure: failure, Code: reasonOf(refused.code), Message: "The launch could not be prepared: " + awsapi.Summary(err)}
}

func misconfigured(code string, class *awsv1.EC2NodeClass, cause string) *cloud.LaunchError {
	return &cloud.LaunchError{Failure: cloud.Misconfigured, Code: code, Message: fmt.Sprintf("EC2NodeClass %q: %s.", class.Name, cause)}
}

var unfitForReason = regexp.MustCompile(`^[^A-Za-z]+|[^A-Za-z0-9]`)

// reasonOf turns a code such as InvalidAMIID.NotFound into a condition's reason.
func reasonOf(code string) string {
	return cmp.Or(unfitForReason.ReplaceAllString(code, ""), "LaunchFailed")
}
