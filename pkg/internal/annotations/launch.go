package annotations

import (
	"fmt"
	"strconv"
	"strings"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// SetOfferings records what a claim may launch, best first.
func SetOfferings(claim *karpv1.NodeClaim, offerings []plan.Offering) {
	entries := make([]string, len(offerings))
	for i, o := range offerings {
		entries[i] = fmt.Sprintf("%s/%s/%s/%g", o.InstanceType, o.Zone, o.CapacityType, o.HourlyPrice)
	}
	set(&claim.ObjectMeta, stowage.OfferingsAnnotation, strings.Join(entries, ","))
}

// Offerings returns what SetOfferings recorded, or nil if the claim has no
// record or a damaged one.
func Offerings(claim *karpv1.NodeClaim) []plan.Offering {
	var offerings []plan.Offering
	for _, entry := range list(&claim.ObjectMeta, stowage.OfferingsAnnotation) {
		fields := strings.Split(entry, "/")
		if len(fields) != 4 {
			return nil
		}
		price, err := strconv.ParseFloat(fields[3], 64)
		if err != nil || !(price >= 0) {
			return nil
		}
		offerings = append(offerings, plan.Offering{InstanceType: fields[0], Zone: fields[1], CapacityType: fields[2], HourlyPrice: price})
	}
	return offerings
}

// SetSubnets records the IDs of the subnets in which a plan found addresses for a claim.
func SetSubnets(claim *karpv1.NodeClaim, ids []string) {
	set(&claim.ObjectMeta, stowage.SubnetsAnnotation, strings.Join(ids, ","))
}

// Subnets returns what SetSubnets recorded, or nil if the plan did not count addresses.
func Subnets(claim *karpv1.NodeClaim) []string {
	return list(&claim.ObjectMeta, stowage.SubnetsAnnotation)
}

// SetLaunchToken records a launch's token before it is sent. Only a definite answer
// may remove it, which "" does.
func SetLaunchToken(claim *karpv1.NodeClaim, token string) {
	set(&claim.ObjectMeta, stowage.LaunchTokenAnnotation, token)
}

// LaunchToken returns the token of a launch that may have reached the cloud, or "".
func LaunchToken(claim *karpv1.NodeClaim) string {
	return claim.Annotations[stowage.LaunchTokenAnnotation]
}
