package world

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/replay/memory"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
)

// softTaintPenalty is what kube-scheduler takes off a node with a PreferNoSchedule taint,
// in the unit of scheduling.Choice.
const softTaintPenalty = 3

// reschedule has kube-scheduler try the pods that wait.
func (w *World) reschedule() {
	if len(w.queued) > 0 {
		w.timers.In(0, "cluster scheduler", w.schedule)
	}
}

// schedule binds the waiting pods that fit a node, by priority and then by age, and marks the others.
func (w *World) schedule() {
	queue := slices.SortedFunc(maps.Values(w.queued), func(a, b *pod) int {
		return cmp.Or(cmp.Compare(lo.FromPtr(b.Spec.Priority), lo.FromPtr(a.Spec.Priority)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	snap := model.ForDemand(w.seenByScheduler())
	nodes := lo.KeyBy(snap.Nodes, func(node *model.Node) string { return node.Name })
	waiting := map[*corev1.Pod]*model.Pod{}
	for _, pod := range snap.Pods {
		if pod.Node == nil {
			waiting[pod.Object] = pod
		}
	}
	// A pod that binds can open a node to one that was tried before it.
	for before := -1; len(queue) != before; {
		before = len(queue)
		queue = slices.DeleteFunc(queue, func(p *pod) bool {
			node := nodes[kube.TargetNode(p.Pod)]
			if kube.Daemon(p.Pod) && node != nil {
				need := snap.Schema.Vector(resourcehelper.PodRequests(p.Pod, resourcehelper.PodResourcesOptions{}))
				if need[resources.Pods] = 1; !need.Fits(node.Free) || !tolerates(p.Pod, node.Object.Spec.Taints) {
					return false
				}
				node.Free.Sub(need)
			} else if node = w.choose(p, waiting[p.Pod], snap, nodes); node != nil {
				snap.Bind(waiting[p.Pod], node)
			} else {
				return false
			}
			w.bind(p, node.Object)
			return true
		})
	}
	for _, p := range queue {
		if kube.Rejection(p.Pod) == nil && len(p.Spec.SchedulingGates) == 0 {
			w.update(p, func(pod *corev1.Pod) {
				pod.Status.Conditions = []corev1.PodCondition{{
					Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(w.timers.Now()),
				}}
			})
		}
	}
}

// seenByScheduler leaves out all that only Stowage knows.
func (w *World) seenByScheduler() *model.Cluster {
	return &model.Cluster{
		Now: w.timers.Now(), Cloud: w.State.Cloud, Pods: w.State.Pods.List(), Nodes: w.State.Nodes.List(), Memo: &w.memo,
		Namespaces: memory.List(w.store, &corev1.Namespace{}), PVCs: w.State.PVCs.List(), PVs: memory.List(w.store, &corev1.PersistentVolume{}),
		StorageClasses: memory.List(w.store, &storagev1.StorageClass{}), CSINodes: memory.List(w.store, &storagev1.CSINode{}),
	}
}

// choose returns the node with the highest score, or nil. A snapshot hides Stowage's own
// taints and cordons, so they are judged here.
func (w *World) choose(p *pod, simulated *model.Pod, snap *model.Snapshot, nodes map[string]*model.Node) *model.Node {
	if simulated == nil || simulated.Class.Obstacle != nil {
		return nil
	}
	open := lo.Filter(snap.Nodes, func(node *model.Node, _ int) bool {
		return simulated.Class.Requests.Fits(node.Free) && node.Ready() && !node.Object.Spec.Unschedulable && tolerates(p.Pod, node.Object.Spec.Taints)
	})
	if len(open) == 0 {
		return nil
	}
	var siblings []*model.Pod
	for _, other := range p.workload.pods {
		if other.revision == p.revision && kube.Alive(other.Pod) && p.workload.Kind != jobKind {
			siblings = append(siblings, &model.Pod{Node: nodes[other.Spec.NodeName]})
		}
	}
	var best []*model.Node
	highest := math.Inf(-1)
	for _, choice := range scheduling.Rank(simulated.Class, siblings, open) {
		if kube.HasTaint(choice.Node.Object.Spec.Taints, kube.AvoidedTaint) && !kube.Tolerates(&p.Spec, kube.AvoidedTaint) {
			choice.Score -= softTaintPenalty
		}
		// kube-scheduler counts in whole points, and draws lots among equals.
		if points := math.Floor(100 * choice.Score); points > highest {
			highest, best = points, []*model.Node{choice.Node}
		} else if points == highest {
			best = append(best, choice.Node)
		}
	}
	return lo.SampleBy(best, w.random.IntN)
}

func tolerates(pod *corev1.Pod, taints []corev1.Taint) bool {
	return lo.EveryBy(taints, func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectPreferNoSchedule || kube.Tolerates(&pod.Spec, taint)
	})
}

func (w *World) bind(p *pod, node *corev1.Node) {
	w.provisionVolumes(p.Pod, node)
	w.update(p, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.StartTime, pod.Status.Conditions = node.Name, new(metav1.NewTime(w.timers.Now())), w.readiness(corev1.ConditionFalse)
	})
}

// nodeChanged is where kube-scheduler, the DaemonSet controller and the collector of pods learn of a write.
func (w *World) nodeChanged(old, node *corev1.Node) {
	if node == nil {
		w.timers.In(0, "cluster collector "+old.Name, func() { w.clear(old.Name) })
		return
	}
	if old != nil && maps.Equal(old.Labels, node.Labels) && equality.Semantic.DeepEqual(old.Spec, node.Spec) {
		return
	}
	w.reschedule()
	for _, set := range w.State.DaemonSets.List() {
		if set := w.workloads[refOf(set)]; set.pods[set.Name+"-"+node.Name] == nil {
			w.resync(set)
		}
	}
}

// clear removes the pods of a node that has ended.
func (w *World) clear(node string) {
	waiting := lo.Filter(w.State.UnboundDaemonPods(), func(pod *corev1.Pod, _ int) bool { return kube.TargetNode(pod) == node })
	for _, stored := range append(w.State.PodsOn(node), waiting...) {
		p := w.pods[kube.PodKey(stored)]
		// A node of the timeline's own is not Stowage's to end.
		if w.State.Nodes.Get(node) == nil {
			p.cause = cmp.Or(p.cause, Interrupted)
		}
		w.store.Remove(stored)
	}
}
