package fleet

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/apierror"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// refusal is an error of a whole request, or of the override that it names.
type refusal struct {
	code, message string
	override      types.FleetLaunchTemplateOverrides
}

// These are why an offering cannot be had for now.
const (
	noCapacity      = "no capacity"
	notOffered      = "not offered"
	overQuota       = "over the account's quota"
	subnetFull      = "no free addresses in the subnet"
	noSpotRole      = "no service-linked role for spot"
	reservationFull = "the reservation is full"
	groupRefuses    = "refused by the placement group"
	groupFull       = "the placement group is full"
)

// remedies tell the user, for each shortage, what happens next and what would help.
var remedies = map[string]string{
	noCapacity:      "Other offerings are used for 3 minutes; allow more instance types and zones to widen the choice.",
	notOffered:      "Other offerings are used for 3 minutes.",
	overQuota:       "Smaller types and other families are used for 3 minutes; raise the quota in Service Quotas.",
	subnetFull:      "Other subnets are used for 3 minutes; free addresses, or select more subnets.",
	noSpotRole:      "Spot is not used for 3 minutes; create the role with: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com",
	reservationFull: "Other capacity is used until the reservation has room again.",
	groupRefuses:    "The class uses other offerings for 3 minutes.",
	groupFull:       "The class uses other zones for 3 minutes; a spread group holds 7 instances in each.",
}

// shortages are keyed by error code.
var shortages = map[string]string{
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

// shortage says why the refused offerings cannot be had for now, or returns "" for
// a refusal of another kind. A placement group's limits have no codes of their own.
func (r refusal) shortage() string {
	switch message := strings.ToLower(r.message); {
	case apierror.Denied(r.code), r.code == "InvalidPlacementGroup.Unknown":
		return ""
	case strings.Contains(message, "limit") && strings.Contains(message, "spread placement group"):
		return groupFull
	case strings.Contains(message, "placement group"):
		return groupRefuses
	default:
		return shortages[r.code]
	}
}

func (r refusal) profileUnseen() bool {
	return strings.Contains(r.message, "Invalid IAM Instance Profile")
}

// remember keeps later launches from meeting the same refusal.
func (l *Launcher) remember(o *order, refused refusal) {
	for _, zone := range lo.UniqMap(o.matching(refused.override), func(sent option, _ int) string { return sent.zone }) {
		subnet, _ := lo.Find(o.subnets, func(subnet awsv1.Subnet) bool { return subnet.Zone == zone })
		metrics.LaunchFailures.WithLabelValues(zone, subnet.ZoneID, o.capacityType, refused.code).Inc()
	}
	switch reason := refused.shortage(); {
	case templates.Missing(refused.code):
		for _, g := range o.groups {
			l.Templates.Forget(g.template)
		}
	case apierror.Denied(refused.code):
		l.verdicts.Delete(o.class.Name) // The next dry run puts it in the class's conditions.
	case reason != "":
		for _, sent := range o.matching(refused.override) {
			l.avoid(o, sent, reason)
		}
	}
}

// avoid marks as much as a shortage of one option says is unavailable.
func (l *Launcher) avoid(o *order, sent option, reason string) {
	key := unavailable.Offering(sent.instanceType, sent.zone, o.capacityType)
	switch {
	case reason == noSpotRole:
		key = unavailable.CapacityType(catalog.Spot)
	case reason == subnetFull:
		key = unavailable.Subnet(sent.subnet)
	case reason == groupFull:
		key = unavailable.Zone(sent.zone).For(o.class.Name)
	case sent.reservationID != "" && (reason == reservationFull || reason == noCapacity):
		l.Reservations.Exhaust(sent.reservationID) // Another of the same type and zone may have room.
		return
	case reason == overQuota:
		key = unavailable.Quota(sent.instanceType, sent.vcpus, o.capacityType)
	case o.placement != templates.Placement{}:
		key = key.For(o.class.Name) // Other hardware may well have room.
	}
	l.Unavailable.Mark(key, reason)
}

// react remembers the refusals of a request that started too little, and reduces
// them to the one that matters most.
func (l *Launcher) react(o *order, refusals []refusal) *cloud.LaunchError {
	if len(refusals) == 0 {
		return &cloud.LaunchError{Failure: cloud.Transient, Code: "EmptyFleet", Message: "EC2 launched nothing and gave no reason."}
	}
	for _, refused := range refusals {
		l.remember(o, refused)
	}
	precedence := []cloud.LaunchFailure{cloud.Misconfigured, cloud.Transient, cloud.NoCapacity}
	worst := slices.MinFunc(refusals, func(a, b refusal) int {
		return cmp.Compare(slices.Index(precedence, a.failure()), slices.Index(precedence, b.failure()))
	})
	failure := &cloud.LaunchError{Failure: worst.failure(), Code: reasonOf(worst.code), Message: worst.sentence()}
	if failure.Failure != cloud.NoCapacity {
		return failure
	}

	view, subnets := l.Unavailable.View(), o.subnets
	for _, sent := range o.options() {
		switch {
		case view.Reason(o.class.Name, sent.instanceType, sent.vcpus, sent.zone, o.capacityType, subnets) != "":
		case view.SubnetIn(sent.zone, subnets) != sent.subnet:
			failure.Failure = cloud.Transient // The zone has another subnet to try.
		default:
			// EC2 need not name every override that it could not use.
			l.avoid(o, sent, lo.Ternary(worst.shortage() == notOffered, notOffered, noCapacity))
		}
	}
	return failure
}

func (r refusal) failure() cloud.LaunchFailure {
	switch {
	case r.shortage() != "":
		return cloud.NoCapacity
	case templates.Missing(r.code), r.profileUnseen():
		return cloud.Transient // New templates and profiles take a while to be seen.
	case apierror.Denied(r.code), strings.HasPrefix(r.code, "Invalid"), strings.HasPrefix(r.code, "Missing"),
		r.code == "UnsupportedOperation", r.code == "TagLimitExceeded", r.code == "TagPolicyViolation":
		return cloud.Misconfigured
	default:
		return cloud.Transient
	}
}

func (r refusal) sentence() string {
	subject := "the launch"
	if r.override.InstanceType != "" && r.override.AvailabilityZone != nil {
		subject = fmt.Sprintf("%s in %s", r.override.InstanceType, *r.override.AvailabilityZone)
	}
	return fmt.Sprintf("EC2 refused %s (%s): %s. %s", subject, r.code, strings.TrimSuffix(apierror.Shorten(r.message), "."), r.remedy())
}

func (r refusal) remedy() string {
	switch {
	case r.shortage() != "":
		return remedies[r.shortage()]
	case apierror.Denied(r.code):
		return "Check the controller's IAM policy and the account's service control policies."
	case r.failure() == cloud.Misconfigured:
		return "Correct the EC2NodeClass."
	default:
		return "The launch will be tried again."
	}
}

// failureOf describes the failure of a call that cannot have started an instance.
func failureOf(ctx context.Context, err error) *cloud.LaunchError {
	log.FromContext(ctx).Error(err, "Could not prepare a launch")
	refused := refusal{code: apierror.Code(err)}
	failure := cloud.Transient
	if refused.failure() == cloud.Misconfigured {
		failure = cloud.Misconfigured
	}
	return &cloud.LaunchError{Failure: failure, Code: reasonOf(refused.code), Message: "The launch could not be prepared: " + apierror.Summary(err)}
}

func misconfigured(code string, class *awsv1.EC2NodeClass, cause string) *cloud.LaunchError {
	return &cloud.LaunchError{Failure: cloud.Misconfigured, Code: code, Message: fmt.Sprintf("EC2NodeClass %q: %s.", class.Name, cause)}
}

var unfitForReason = regexp.MustCompile(`^[^A-Za-z]+|[^A-Za-z0-9]`)

// reasonOf turns a code such as InvalidAMIID.NotFound into a condition's reason.
func reasonOf(code string) string {
	return cmp.Or(unfitForReason.ReplaceAllString(code, ""), "LaunchFailed")
}
