package fidelity_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// rollout carries out plans under a running kube-scheduler. It takes the decisions of
// package reservation as the controller does, but on a clock of its own.
type rollout struct {
	*stage
	cluster *model.Cluster
	now     time.Time
	// claims is by the name of the node, and places by that of the pod.
	claims, places map[string]*karpv1.NodeClaim
}

func (r *rollout) refresh(ctx context.Context) error {
	var pods corev1.PodList
	var nodes corev1.NodeList
	if err := r.List(ctx, &nodes); err != nil {
		return err
	}
	err := r.List(ctx, &pods)
	r.cluster.Pods, r.cluster.Nodes = lo.ToSlicePtr(pods.Items), lo.ToSlicePtr(nodes.Items)
	return err
}

// settle waits until kube-scheduler has tried every pod, and has bound each one that
// the simulator finds a node for.
func (r *rollout) settle(ctx context.Context) error {
	var busy string
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		if err := r.refresh(ctx); err != nil {
			return false, err
		}
		simulated := simulate(asSchedulerSees(r.cluster))
		pod, found := lo.Find(r.cluster.Pods, func(pod *corev1.Pod) bool {
			return kube.Pending(pod) && (kube.Rejection(pod) == nil || len(simulated.accepted(kube.PodKey(pod))) > 0)
		})
		if found {
			busy = fmt.Sprintf("pod %s fits %v but has the conditions %v", pod.Name, simulated.accepted(kube.PodKey(pod)), pod.Status.Conditions)
		}
		return !found, nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", busy, err)
	}
	return nil
}

// asSchedulerSees makes ordinary taints of reservations, which the simulator looks past.
func asSchedulerSees(cluster *model.Cluster) *model.Cluster {
	seen := *cluster
	rename := func(key *string) { *key = lo.Ternary(*key == stowage.ReservedTaintKey, "reserved", *key) }
	seen.Nodes = edited(cluster.Nodes, func(node *corev1.Node) {
		for i := range node.Spec.Taints {
			rename(&node.Spec.Taints[i].Key)
		}
	})
	seen.Pods = edited(cluster.Pods, func(pod *corev1.Pod) {
		for i := range pod.Spec.Tolerations {
			rename(&pod.Spec.Tolerations[i].Key)
		}
	})
	return &seen
}

// carryOut gives the pods their tolerations, brings up the nodes one by one in the
// order given, and returns once every reservation has ended.
func (r *rollout) carryOut(ctx context.Context, launches []plan.Launch) error {
	for _, launch := range launches {
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: launch.Name}}
		r.claims[launch.Name] = claim
		for _, pod := range r.cluster.Pods {
			if key := kube.PodKey(pod); slices.Contains(launch.Pods, key) {
				r.places[key] = claim
				if err := r.tolerate(ctx, pod, claim.Name); err != nil {
					return err
				}
			}
		}
	}
	for _, launch := range launches {
		if err := r.boot(ctx, launch); err != nil {
			return err
		}
		if err := r.pass(ctx, time.Second); err != nil {
			return err
		}
	}
	for _, wait := range []time.Duration{nomination.StallWait, nomination.BindWait} {
		if err := r.pass(ctx, wait); err != nil {
			return err
		}
	}
	if reserved := r.view().Nominated; len(reserved) > 0 {
		return fmt.Errorf("node %s is still reserved", reserved[0].Name)
	}
	return nil
}

// boot registers a reserved node, which admission marks as not ready, gives it its
// DaemonSet pods, and makes it ready.
func (r *rollout) boot(ctx context.Context, launch plan.Launch) error {
	node := launchedNode(launch, r.cluster.NodePools)
	nomination.SetStage(node, launch.Name, nomination.Tainted)
	node.Status.Conditions[0].LastTransitionTime = metav1.NewTime(r.now)
	ready := slices.Clone(node.Spec.Taints)
	for _, set := range r.cluster.DaemonSets {
		// Pods reach kube-scheduler in order, so it knows of this one before those that it then binds.
		if err := r.Create(ctx, daemonPod(set, node.Name)); err != nil {
			return err
		}
	}
	if err := r.Create(ctx, node); err != nil {
		return err
	}
	claim := r.claims[launch.Name]
	conditions.Edit(claim, &claim.Status.Conditions, r.now).True(karpv1.ConditionInitialized)
	node.Spec.Taints = ready
	return r.Update(ctx, node)
}

// pass moves the clock, and then acts on reservations until nothing is due.
func (r *rollout) pass(ctx context.Context, wait time.Duration) error {
	for r.now = r.now.Add(wait); ; {
		if err := r.settle(ctx); err != nil {
			return err
		}
		view := r.view()
		guests, steps := nomination.ExtraTolerations(view, time.Minute), nomination.Steps(view)
		if len(guests)+len(steps) == 0 {
			return nil
		}
		for _, guest := range guests {
			if err := r.tolerate(ctx, guest.Pod, guest.Claims...); err != nil {
				return err
			}
		}
		for _, step := range steps {
			nomination.SetStage(step.Node.Node, step.Node.Claim.Name, step.To)
			if err := r.Update(ctx, step.Node.Node); err != nil {
				return err
			}
		}
	}
}

func (r *rollout) view() nomination.View {
	view := nomination.View{Now: r.now, DaemonSets: r.cluster.DaemonSets}
	bound := lo.GroupBy(r.cluster.Pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	for _, node := range r.cluster.Nodes {
		if nomination.StageOf(node) != nomination.Open {
			view.Nominated = append(view.Nominated, nomination.Node{Node: node, Claim: r.claims[node.Name], Pods: bound[node.Name]})
		}
	}
	view.Unschedulable = lo.Filter(r.cluster.Pods, func(pod *corev1.Pod, _ int) bool { return kube.WantsNode(pod) })
	for _, pod := range view.Unschedulable {
		if claim := r.places[kube.PodKey(pod)]; claim != nil {
			view.Planned = append(view.Planned, nomination.PlannedPod{Pod: pod, Class: model.OwnerOf(pod), Claim: claim})
		}
	}
	return view
}

func (r *rollout) tolerate(ctx context.Context, stale *corev1.Pod, claims ...string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod := &corev1.Pod{}
		if err := r.Get(ctx, client.ObjectKeyFromObject(stale), pod); err != nil {
			return err
		}
		for _, claim := range claims {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, nomination.Toleration(claim))
		}
		return r.Update(ctx, pod)
	})
}
