package clustermetrics

import (
	"context"
	"strconv"
	"time"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// catalogTimeout keeps a scrape from waiting for a catalog that is not in memory yet.
const catalogTimeout = 2 * time.Second

var (
	poolAllowed = describe("karpenter_nodepools_allowed_disruptions", "Nodes of a NodePool that its budgets let be disrupted at once.", "nodepool", "reason")
	poolAdopted = describe("stowage_adopted_nodes", "Nodes of a NodePool that Karpenter launched.", "nodepool")

	pendingPods = describe("stowage_pending_pods", "Pods for which kube-scheduler has found no node.")
	longestWait = describe("stowage_pending_pods_longest_wait_seconds", "Time since kube-scheduler first found no node for the pod that has waited longest.")

	typeCores         = describe("karpenter_cloudprovider_instance_type_cpu_cores", "vCPUs of an instance type.", "instance_type")
	typeMemory        = describe("karpenter_cloudprovider_instance_type_memory_bytes", "Nominal memory of an instance type.", "instance_type")
	offeringAvailable = describe("karpenter_cloudprovider_instance_type_offering_available", "1 if some EC2NodeClass can launch the offering now.", "instance_type", "capacity_type", "zone")
	offeringPrice     = describe("karpenter_cloudprovider_instance_type_offering_price_estimate", "Price of an offering, in dollars an hour.", "instance_type", "capacity_type", "zone")
)

func (o *Observer) collectPool(out *scrape, pool *karpv1.NodePool) {
	amounts{}.add(pool.Status.Resources, 1).send(out, poolUsage, pool.Name)
	amounts{}.add(pool.Spec.Limits, 1).send(out, poolLimit, pool.Name)
	claims := o.State.ClaimsOfPool(pool.Name)
	out.send(poolAdopted, float64(lo.CountBy(claims, drifthash.Adopted)), pool.Name)
	size := lo.CountBy(claims, func(claim *karpv1.NodeClaim) bool {
		return kube.Reached(claim, karpv1.ConditionInitialized) && !kube.Reached(claim, karpv1.ConditionInstanceTerminating)
	})
	for _, reason := range reasons.Budgeted() {
		out.send(poolAllowed, float64(budget.Allowed(pool.Spec.Disruption.Budgets, size, reason, o.Clock.Now())), pool.Name, reason)
	}
}

func (o *Observer) collectPending(out *scrape) {
	pods, longest := o.State.UnschedulablePods(), 0.0
	for _, pod := range pods {
		since := lo.CoalesceOrEmpty(kube.Rejection(pod).LastTransitionTime.Time, pod.CreationTimestamp.Time)
		longest = max(longest, metrics.Seconds(since, o.Clock.Now()))
	}
	out.send(pendingPods, float64(len(pods)))
	out.send(longestWait, longest)
}

// collectTypes reports each type and offering once, however many classes have it.
func (o *Observer) collectTypes(out *scrape) {
	ctx, cancel := context.WithTimeout(context.Background(), catalogTimeout)
	defer cancel()
	labels, offerings := map[string]map[string]string{}, map[[3]string]catalog.Offering{}
	// The provider's own metrics count a failure, and planning logs it.
	byClass, _ := o.UsableTypes(ctx)
	for _, types := range byClass {
		for _, kind := range types {
			labels[kind.Name] = kind.Labels
			for _, offering := range kind.Offerings {
				key := [3]string{kind.Name, offering.CapacityType, offering.Zone}
				if _, seen := offerings[key]; !seen || offering.Unavailable == "" {
					offerings[key] = offering
				}
			}
		}
	}
	for name, own := range labels {
		if cores, err := strconv.ParseFloat(own[o.State.Cloud.Labels.CPU], 64); err == nil {
			out.send(typeCores, cores, name)
		}
		if mebibytes, err := strconv.ParseFloat(own[o.State.Cloud.Labels.Memory], 64); err == nil {
			out.send(typeMemory, mebibytes*(1<<20), name)
		}
	}
	for key, offering := range offerings {
		out.send(offeringAvailable, lo.Ternary(offering.Unavailable == "", 1.0, 0), key[:]...)
		out.send(offeringPrice, offering.Price, key[:]...)
	}
}
