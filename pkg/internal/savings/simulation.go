package savings

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// simulation is a cluster on which plans are carried out exactly. It replaces an object
// to change it, because the objects are the caller's.
type simulation struct {
	*model.Cluster
	// claimOf holds the claim's name by the name of its node.
	claimOf map[string]string
	// pools is by name, and has the types as overlaid.
	pools map[string]*model.Pool
	// usedNames holds every name that a node has had.
	usedNames map[string]bool
	launched  int
}

// newSimulation leaves out the pending pods, ends the removals that have begun, and lets
// each pool's consolidateAfter pass.
func newSimulation(cluster *model.Cluster, today *model.Snapshot) *simulation {
	s := &simulation{Cluster: new(*cluster), claimOf: map[string]string{}, usedNames: map[string]bool{}}
	s.Pods = lo.FilterMap(today.Pods, func(pod *model.Pod, _ int) (*corev1.Pod, bool) { return pod.Object, pod.Node != nil })
	s.InstanceTypes, s.Leaving = maps.Clone(s.InstanceTypes), nil
	s.NodePools = lo.Map(s.NodePools, func(pool *karpv1.NodePool, _ int) *karpv1.NodePool {
		pool = pool.DeepCopy()
		if pool.Spec.Disruption.ConsolidateAfter != karpv1.Never {
			pool.Spec.Disruption.ConsolidateAfter = "0s"
		}
		return pool
	})
	s.pools = lo.KeyBy(today.Pools, func(pool *model.Pool) string { return pool.Name })
	leaving := map[string]bool{}
	for _, node := range today.Nodes {
		s.usedNames[node.Name], leaving[node.Name] = true, node.Deleting || node.Leaving
		if node.Claim != nil {
			s.claimOf[node.Name] = node.Claim.Name
		}
	}
	s.remove(leaving)
	return s
}

// apply returns how many pods it moved.
func (s *simulation) apply(round *plan.Plan) int {
	nodeOf := map[string]string{}
	places := slices.Clone(round.Place)
	for _, launch := range round.Launch {
		places = append(places, plan.Placement{Node: s.launch(launch), Pods: launch.Pods})
	}
	for _, place := range places {
		s.ensureNode(place.Node)
		for _, pod := range place.Pods {
			nodeOf[pod] = place.Node
		}
	}
	for i, pod := range s.Pods {
		if node, moved := nodeOf[kube.PodKey(pod)]; moved {
			s.Pods[i] = successor(pod, node)
		}
	}
	s.remove(lo.SliceToMap(round.Remove, func(r plan.Removal) (string, bool) { return r.Node, true }))
	return len(nodeOf)
}

// remove deletes nodes. Those of their pods that would come back become pending.
func (s *simulation) remove(nodes map[string]bool) {
	claims := map[string]bool{}
	for node, removed := range nodes {
		claims[s.claimOf[node]] = removed
	}
	s.Nodes = lo.Reject(s.Nodes, func(node *corev1.Node, _ int) bool { return nodes[node.Name] })
	s.NodeClaims = lo.Reject(s.NodeClaims, func(claim *karpv1.NodeClaim, _ int) bool { return claims[claim.Name] })
	s.Pods = lo.FilterMap(s.Pods, func(pod *corev1.Pod, _ int) (*corev1.Pod, bool) {
		if !nodes[pod.Spec.NodeName] {
			return pod, true
		}
		removed := model.Pod{Object: pod, Owner: model.OwnerOf(pod), Daemon: kube.OfNode(pod)}
		return successor(pod, ""), removed.Recreated()
	})
}

func successor(pod *corev1.Pod, node string) *corev1.Pod {
	next := *pod
	next.Spec.NodeName, next.DeletionTimestamp, next.Status.NominatedNodeName = node, nil, ""
	return &next
}

// ensureNode registers the Node of a claim that is on its way, since a pod can only
// be bound to a Node. It takes its labels and room from the claim.
func (s *simulation) ensureNode(name string) {
	if s.claimOf[name] != name || slices.ContainsFunc(s.Nodes, func(node *corev1.Node) bool { return node.Name == name }) {
		return
	}
	booting, _ := lo.Find(model.New(s.Cluster).Nodes, func(node *model.Node) bool { return node.Name == name })
	claim := booting.Claim.DeepCopy()
	if claim.Status.ProviderID == "" {
		claim.Status.ProviderID = "simulated://" + name
	}
	s.NodeClaims[slices.Index(s.NodeClaims, booting.Claim)] = claim
	s.Nodes = append(s.Nodes, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: booting.Labels}, Spec: corev1.NodeSpec{ProviderID: claim.Status.ProviderID},
	})
}

// launch adds a node that is ready, quiet and never expires, and returns its name.
// A snapshot keeps room on it for its DaemonSets.
func (s *simulation) launch(launch plan.Launch) string {
	name := ""
	for name == "" || s.usedNames[name] {
		s.launched++
		name = fmt.Sprintf("new-%d", s.launched)
	}
	s.usedNames[name] = true

	pool := s.pools[launch.NodePool]
	template, kind := &pool.Object.Spec.Template, pool.Type(launch.InstanceType)
	offering, _ := lo.Find(kind.Offerings, func(o catalog.Offering) bool {
		return o.Zone == launch.Zone && o.CapacityType == launch.CapacityType && o.Reservation.ID == launch.Labels[s.Cloud.Labels.ReservationID]
	})
	if kind = kind.WithOverlays(&offering); offering.Reservation.ID != "" {
		s.useReservation(offering.Reservation.ID)
	}
	labels := lo.Assign(template.Labels, kind.Labels, offering.Labels(s.Cloud), launch.Labels, map[string]string{
		karpv1.NodePoolLabelKey: pool.Name, s.Cloud.Labels.NodeClass: template.Spec.NodeClassRef.Name, corev1.LabelHostname: name,
		karpv1.RegisteredLabelKey: "true", karpv1.InitializedLabelKey: "true",
	})
	requirements.AddAliases(labels)
	s.Nodes = append(s.Nodes, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: template.Spec.Taints},
		Status: corev1.NodeStatus{
			Capacity: kind.Capacity, Allocatable: kind.Allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
	return name
}

// useReservation takes one instance from a capacity reservation, in every class.
func (s *simulation) useReservation(id string) {
	for class, types := range s.InstanceTypes {
		s.InstanceTypes[class] = lo.Map(types, func(kind *catalog.InstanceType, _ int) *catalog.InstanceType {
			at := slices.IndexFunc(kind.Offerings, func(o catalog.Offering) bool { return o.Reservation.ID == id })
			if at < 0 {
				return kind
			}
			used := *kind
			used.Offerings = slices.Clone(kind.Offerings)
			used.Offerings[at].Reservation.Available--
			return &used
		})
	}
}
