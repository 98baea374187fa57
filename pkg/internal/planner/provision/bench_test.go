package provision_test

import (
	"fmt"
	"testing"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// BenchmarkPlan reports, besides time, the cost against the plan's own floor and
// how many owners with several pods have them all on one node or in one zone.
func BenchmarkPlan(b *testing.B) {
	for _, workload := range workloads {
		for _, pods := range []int{1000, 10000} {
			b.Run(fmt.Sprintf("%s-%d", workload.name, pods), func(b *testing.B) {
				cluster := workload.make(pods, seeded(1))
				var result *plan.Plan
				for b.Loop() {
					result = planOf(cluster)
				}
				if len(result.Unschedulable) > 0 {
					b.Fatal(result.Unschedulable[0])
				}
				owners, onOneNode, inOneZone := huddles(cluster, result)
				b.ReportMetric(result.HourlyCost/result.LowerBound, "x-floor")
				b.ReportMetric(float64(len(result.Launch)), "nodes")
				b.ReportMetric(owners, "owners")
				b.ReportMetric(onOneNode, "on-one-node")
				b.ReportMetric(inOneZone, "in-one-zone")
			})
		}
	}
}

func huddles(cluster *model.Cluster, result *plan.Plan) (owners, onOneNode, inOneZone float64) {
	type place struct{ node, zone string }
	placeOf := map[string]place{}
	for _, launch := range result.Launch {
		for _, pod := range launch.Pods {
			placeOf[pod] = place{launch.Name, launch.Zone}
		}
	}
	zoneOf := map[string]string{}
	for _, node := range cluster.Nodes {
		zoneOf[node.Name] = node.Labels["topology.kubernetes.io/zone"]
	}
	for _, placement := range result.Place {
		for _, pod := range placement.Pods {
			placeOf[pod] = place{placement.Node, zoneOf[placement.Node]}
		}
	}
	byOwner := map[string][]place{}
	for _, pod := range cluster.Pods {
		for _, owner := range pod.OwnerReferences {
			byOwner[owner.Name] = append(byOwner[owner.Name], placeOf[pod.Namespace+"/"+pod.Name])
		}
	}
	for _, places := range byOwner {
		nodes, zones := map[string]bool{}, map[string]bool{}
		for _, p := range places {
			nodes[p.node], zones[p.zone] = true, true
		}
		if len(places) > 1 {
			owners++
			if len(nodes) == 1 {
				onOneNode++
			}
			if len(zones) == 1 {
				inOneZone++
			}
		}
	}
	return owners, onOneNode, inOneZone
}
