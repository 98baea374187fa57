package lifecycle

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// maxTypes keeps a launch within the size of request that a cloud accepts.
const maxTypes = 60

// ownLabels returns the labels of a claim that no plan made: those it has, and
// an allowed value for each custom key that its requirements call for.
func ownLabels(provider *catalog.Cloud, claim *karpv1.NodeClaim) map[string]string {
	labels := lo.Assign(claim.Labels, map[string]string{provider.Labels.NodeClass: claim.Spec.NodeClassRef.Name})
	launched := slices.Concat(provider.Labels.OfType(), provider.Labels.OfOffering(), []string{corev1.LabelHostname})
	for key, rules := range lo.GroupBy(claim.Spec.Requirements, func(r karpv1.Requirement) string { return requirements.Normalize(r.Key) }) {
		if _, set := labels[key]; set || slices.Contains(launched, key) || requirements.Matches(rules, labels) {
			continue
		}
		if value, found := lo.Find(candidateValues(rules), func(value string) bool {
			return requirements.Matches(rules, map[string]string{key: value})
		}); found {
			labels[key] = value
		}
	}
	return labels
}

// candidateValues returns the values that rules name, and the numbers beside them.
func candidateValues(rules []karpv1.Requirement) []string {
	named := lo.FlatMap(rules, func(r karpv1.Requirement, _ int) []string { return r.Values })
	values := slices.Clone(named)
	for _, value := range named {
		if n, err := strconv.Atoi(value); err == nil && n >= 0 {
			values = append(values, strconv.Itoa(n+1), strconv.Itoa(max(0, n-1)))
		}
	}
	return append(values, "true")
}

// cheapestOfferings ranks the offerings that meet a claim's requirements and
// requests, in the capacity type of the cheapest. labels are the claim's own.
func cheapestOfferings(provider *catalog.Cloud, claim *karpv1.NodeClaim, labels map[string]string, types []*catalog.InstanceType) []plan.Offering {
	required := func(key string) bool {
		return slices.ContainsFunc(claim.Spec.Requirements, func(r karpv1.Requirement) bool { return r.Key == key })
	}
	var offerings []plan.Offering
	for _, instanceType := range types {
		for _, variant := range instanceType.Variants(required) {
			own := lo.Assign(labels, variant.Labels)
			for _, o := range variant.Offerings {
				onSale := o.Unavailable == "" && (o.Reservation.ID == "" || o.Reservation.Available > 0) && variant.Supports(provider, &o)
				if onSale && holds(instanceType.WithOverlays(&o).Allocatable, claim.Spec.Resources.Requests) && requirements.Matches(claim.Spec.Requirements, lo.Assign(own, o.Labels(provider))) {
					offerings = append(offerings, plan.Offering{InstanceType: variant.Name, Zone: o.Zone, CapacityType: o.CapacityType, HourlyPrice: o.Price})
				}
			}
		}
	}
	offerings = lo.Uniq(offerings)
	slices.SortFunc(offerings, func(a, b plan.Offering) int {
		return cmp.Or(cmp.Compare(a.HourlyPrice, b.HourlyPrice), cmp.Compare(a.InstanceType, b.InstanceType),
			cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.CapacityType, b.CapacityType))
	})
	listed := map[string]bool{}
	return lo.Filter(offerings, func(o plan.Offering, _ int) bool {
		if o.CapacityType != offerings[0].CapacityType || !listed[o.InstanceType] && len(listed) == maxTypes {
			return false
		}
		listed[o.InstanceType] = true
		return true
	})
}

func holds(allocatable, requests corev1.ResourceList) bool {
	for name, request := range requests {
		if request.Cmp(allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// plannedSubnets returns, by zone, those of the class's subnets that the claim's plan
// found addresses in. It is nil if the plan did not count addresses.
func plannedSubnets(claim *karpv1.NodeClaim, selected []cloud.Subnet) map[string][]string {
	listed := annotations.Subnets(claim)
	if listed == nil {
		return nil
	}
	byZone := map[string][]string{}
	for _, id := range listed {
		if subnet, found := lo.Find(selected, func(s cloud.Subnet) bool { return s.ID == id }); found {
			byZone[subnet.Zone] = append(byZone[subnet.Zone], id)
		}
	}
	return byZone
}
