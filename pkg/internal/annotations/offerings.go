// Package annotations keeps a plan's decisions in NodeClaim annotations, from which a
// new leader carries on.
package annotations

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, stowage.OfferingsAnnotation, strings.Join(entries, ","))
}

// Offerings returns what SetOfferings recorded, or nil if the claim has no
// record or a damaged one.
func Offerings(claim *karpv1.NodeClaim) []plan.Offering {
	var offerings []plan.Offering
	for entry := range strings.SplitSeq(claim.Annotations[stowage.OfferingsAnnotation], ",") {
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
