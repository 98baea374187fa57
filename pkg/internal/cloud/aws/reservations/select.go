package reservations

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// Select lists the reservations again, and returns the active ones that the class's
// terms match, sorted by ID. groupARN is that of the class's placement group.
// passedOver has a phrase for each match that the class's nodes cannot run in.
func (b *Book) Select(ctx context.Context, class *awsv1.EC2NodeClass, groupARN string) (selected []awsv1.CapacityReservation, passedOver []string, err error) {
	b.listing.Lock()
	defer b.listing.Unlock()
	all, err := b.refresh(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, r := range all {
		if r.State != types.CapacityReservationStateActive ||
			!slices.ContainsFunc(class.Spec.CapacityReservationSelectorTerms, func(term awsv1.CapacityReservationSelectorTerm) bool { return matches(term, r) }) {
			continue
		}
		if reason := misfit(r, class, groupARN); reason != "" {
			passedOver = append(passedOver, aws.ToString(r.CapacityReservationId)+" "+reason)
			continue
		}
		status := statusOf(r)
		if BlockClosing(status, b.clock.Now()) {
			status.State = "expiring"
		}
		selected = append(selected, status)
	}
	slices.SortFunc(selected, func(a, b awsv1.CapacityReservation) int { return cmp.Compare(a.ID, b.ID) })
	slices.Sort(passedOver)
	return slices.CompactFunc(selected, func(a, b awsv1.CapacityReservation) bool { return a.ID == b.ID }), passedOver, nil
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

// misfit says why EC2 would keep the class's instances out of a reservation, or returns "".
func misfit(r types.CapacityReservation, class *awsv1.EC2NodeClass, groupARN string) string {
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
