package lookup

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// Resolve lists the reservations again, and sorts the active ones that the class can
// use by ID. It finds no problem in terms that match nothing, since reservations come
// and go while the class launches other capacity.
func (rs *Reservations) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if len(class.Spec.CapacityReservationSelectorTerms) == 0 {
		class.Status.CapacityReservations = nil
		return nil
	}
	if !rs.Enabled {
		class.Status.CapacityReservations = nil
		return &nodeclass.Problem{Harmless: true, Reason: classes.ReservationsDisabled,
			Message: "spec.capacityReservationSelectorTerms has no effect while the feature gate ReservedCapacity is off"}
	}
	group, err := rs.Groups.Of(ctx, class)
	if err != nil {
		return err
	}
	rs.listing.Lock()
	defer rs.listing.Unlock()
	all, err := rs.refresh(ctx)
	if err != nil {
		return err
	}
	var selected []awsv1.CapacityReservation
	var unusable []string
	for _, r := range all {
		if r.State != types.CapacityReservationStateActive ||
			!slices.ContainsFunc(class.Spec.CapacityReservationSelectorTerms, func(term awsv1.CapacityReservationSelectorTerm) bool { return matches(term, r) }) {
			continue
		}
		if reason := whyUnusable(r, class, group.ARN); reason != "" {
			unusable = append(unusable, aws.ToString(r.CapacityReservationId)+" "+reason)
			continue
		}
		status := statusOf(r)
		if nodeclass.BlockClosing(status, rs.Clock.Now()) {
			status.State = "expiring"
		}
		selected = append(selected, status)
	}
	slices.SortFunc(selected, func(a, b awsv1.CapacityReservation) int { return cmp.Compare(a.ID, b.ID) })
	class.Status.CapacityReservations = slices.CompactFunc(selected, func(a, b awsv1.CapacityReservation) bool { return a.ID == b.ID })
	if slices.Sort(unusable); len(unusable) > 0 {
		return &nodeclass.Problem{Harmless: true, Reason: "SomeUnusable", Message: "these reservations are not used: " + strings.Join(lo.Slice(unusable, 0, 10), "; ")}
	}
	return nil
}

func matches(term awsv1.CapacityReservationSelectorTerm, r types.CapacityReservation) bool {
	if term.ID == "" && term.InstanceMatchCriteria == "" && len(term.Tags) == 0 {
		return false // An empty term selects nothing, not the whole account.
	}
	own := tags.FromEC2(r.Tags)
	for key, pattern := range term.Tags {
		if value, tagged := own[key]; !tagged || !wildcard(pattern).MatchString(value) {
			return false
		}
	}
	agrees := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
	return agrees(term.ID, aws.ToString(r.CapacityReservationId)) && agrees(term.OwnerID, aws.ToString(r.OwnerId)) &&
		agrees(term.InstanceMatchCriteria, string(r.InstanceMatchCriteria))
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".?")

// wildcard reads * and ? as EC2's filters do in the class's other selectors.
func wildcard(pattern string) *regexp.Regexp {
	return regexp.MustCompile("(?s)^" + wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, ""))) + "$")
}

// whyUnusable says why EC2 would keep the class's instances out of a reservation, or returns "".
func whyUnusable(r types.CapacityReservation, class *awsv1.EC2NodeClass, groupARN string) string {
	family := nodeclass.Family(class)
	platform := types.CapacityReservationInstancePlatformLinuxUnix
	if strings.HasPrefix(string(family), "Windows") {
		platform = types.CapacityReservationInstancePlatformWindows
	}
	switch arn := aws.ToString(r.PlacementGroupArn); {
	case r.Tenancy == types.CapacityReservationTenancyDedicated:
		return "has dedicated tenancy, which is not supported"
	case arn != "" && arn != groupARN:
		return "is in a placement group that spec.placementGroupSelector does not select"
	case family != awsv1.AMIFamilyCustom && r.InstancePlatform != platform:
		return "is for the platform " + string(r.InstancePlatform)
	default:
		return ""
	}
}

func statusOf(r types.CapacityReservation) awsv1.CapacityReservation {
	status := awsv1.CapacityReservation{
		ID: aws.ToString(r.CapacityReservationId), OwnerID: aws.ToString(r.OwnerId),
		AvailabilityZone: aws.ToString(r.AvailabilityZone), InstanceType: aws.ToString(r.InstanceType),
		InstanceMatchCriteria: string(cmp.Or(r.InstanceMatchCriteria, types.InstanceMatchCriteriaTargeted)),
		ReservationType:       string(cmp.Or(r.ReservationType, types.CapacityReservationTypeDefault)),
		Interruptible:         aws.ToBool(r.Interruptible), State: "active",
	}
	if r.EndDate != nil {
		status.EndTime = new(metav1.NewTime(*r.EndDate).Rfc3339Copy())
	}
	return status
}
