package plantest

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Apply changes cluster as if the plan had been carried out exactly. New nodes are
// named after their launch and round.
func Apply(cluster *model.Cluster, result *plan.Plan, round int) {
	removed := lo.SliceToMap(result.Remove, func(removal plan.Removal) (string, bool) { return removal.Node, true })
	cluster.Nodes = slices.DeleteFunc(cluster.Nodes, func(node *corev1.Node) bool { return removed[node.Name] })
	cluster.Pods = slices.DeleteFunc(cluster.Pods, func(pod *corev1.Pod) bool { return removed[pod.Spec.NodeName] && isDaemon(pod) })

	places := slices.Clone(result.Place)
	for _, launch := range result.Launch {
		pool, _ := lo.Find(cluster.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == launch.NodePool })
		node := Node(fmt.Sprintf("%s-%d", launch.Name, round), pool, launch.InstanceType, launch.Zone)
		node.Labels[karpv1.CapacityTypeLabelKey] = launch.CapacityType
		Add(cluster, node)
		for _, set := range cluster.DaemonSets {
			pod := With(&corev1.Pod{Spec: set.Spec.Template.Spec}, OwnedBy("DaemonSet", set.Name), On(node.Name))
			pod.Namespace, pod.Name, pod.Labels = set.Namespace, set.Name+"-"+node.Name, set.Spec.Template.Labels
			if tolerates(pod, node) && wants(pod, node) {
				Add(cluster, pod)
			}
		}
		places = append(places, plan.Placement{Node: node.Name, Pods: launch.Pods})
	}
	nodeOf := map[string]string{}
	for _, place := range places {
		for _, pod := range place.Pods {
			nodeOf[pod] = place.Node
		}
	}
	for _, pod := range cluster.Pods {
		if node, moved := nodeOf[pod.Namespace+"/"+pod.Name]; moved {
			On(node)(pod)
		}
	}
}

// HourlyCost returns the price of the cluster's nodes.
func HourlyCost(cluster *model.Cluster) (cost float64) {
	for _, node := range cluster.Nodes {
		for _, offering := range Type(node.Labels[corev1.LabelInstanceTypeStable]).Offerings {
			if offering.Zone == node.Labels[Zone] && offering.CapacityType == node.Labels[karpv1.CapacityTypeLabelKey] {
				cost += offering.Price
			}
		}
	}
	return cost
}

// Budgets sets the pool's node budgets.
func Budgets(budgets ...karpv1.Budget) PoolOption {
	return func(pool *karpv1.NodePool) { pool.Spec.Disruption.Budgets = budgets }
}

// PDB returns a budget for an app that allows a number of disruptions.
func PDB(name, app string, allowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: App(app)},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
}
