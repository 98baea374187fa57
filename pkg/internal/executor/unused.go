package executor

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// bufferTrial is how long after its creation a claim for a buffer can count as failed.
const bufferTrial = 20 * time.Minute

// withoutBackedOff records the nodes that the plan gives up on, and drops the launches
// that this puts into back-off. The next plan sees the back-off for itself.
func (e *launcher) withoutBackedOff(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) ([]plan.Launch, error) {
	launches := slices.Clone(decided.Launch)
	var errs []error
	for claim, cause := range unusedNodes(cluster, decided) {
		failed, err := e.RecordFailure(ctx, claim, cause)
		errs = append(errs, err)
		launches = slices.DeleteFunc(launches, func(l plan.Launch) bool {
			return failed.Waiting(cluster.Now) && l.NodePool == kube.PoolName(claim) && failed.Covers(l.InstanceType, l.Zone)
		})
	}
	return launches, errors.Join(errs...)
}

// unusedNodes yields, with a cause, the claims whose node has come up and will take nothing
// of what it was launched for: it is empty, and the plan seeks room elsewhere.
func unusedNodes(cluster *model.Cluster, decided *plan.Plan) iter.Seq2[*karpv1.NodeClaim, string] {
	return func(yield func(*karpv1.NodeClaim, string) bool) {
		refused, roomless := refusedPods(cluster, decided), refusedBuffers(cluster, decided)
		if len(refused)+len(roomless) == 0 {
			return
		}
		placed := lo.Keyify(lo.FlatMap(decided.Place, func(p plan.Placement, _ int) []string { return []string{p.Node, p.NodeClaim} }))
		buffering := lo.Keyify(lo.FlatMap(decided.Buffers, func(b plan.Buffer, _ int) []string { return b.Nodes }))
		inUse := map[string]bool{}
		for _, pod := range cluster.Pods {
			inUse[pod.Spec.NodeName] = inUse[pod.Spec.NodeName] || kube.Workload(pod)
		}
		nodes := lo.KeyBy(cluster.Nodes, func(node *corev1.Node) string { return node.Spec.ProviderID })
		for _, claim := range cluster.NodeClaims {
			node := nodes[claim.Status.ProviderID]
			if claim.Status.ProviderID == "" || node == nil || inUse[node.Name] || lo.HasKey(placed, claim.Name) || lo.HasKey(placed, node.Name) ||
				cluster.Leaving[claim.Name] || claim.DeletionTimestamp != nil || node.DeletionTimestamp != nil {
				continue
			}
			pod := refused[claim.Name]
			if pod == nil && !lo.HasKey(buffering, node.Name) && !lo.HasKey(buffering, claim.Name) {
				pod = roomless[claim.Name]
			}
			if pod != nil && !yield(claim, whyRefused(claim, node, pod)) {
				return
			}
		}
	}
}

// refusedPods returns, by claim, a pod that had a place there and now needs a new node.
func refusedPods(cluster *model.Cluster, decided *plan.Plan) map[string]*corev1.Pod {
	homeless := append(lo.FlatMap(decided.Launch, func(l plan.Launch, _ int) []string { return l.Pods }),
		lo.Map(decided.Unschedulable, func(u plan.Unschedulable, _ int) string { return u.Pod })...)
	homeless = slices.DeleteFunc(homeless, func(key string) bool { return !lo.HasKey(cluster.Assignments, key) })
	if len(homeless) == 0 {
		return nil
	}
	return lo.KeyBy(plannedPods(cluster, decided).get(homeless), func(pod *corev1.Pod) string { return cluster.Assignments[kube.PodKey(pod)] })
}

// refusedBuffers returns, by claim, the pod of a buffer that it was launched for, and
// that is to get yet another node.
func refusedBuffers(cluster *model.Cluster, decided *plan.Plan) map[string]*corev1.Pod {
	refused := map[string]*corev1.Pod{}
	for _, b := range cluster.Buffers {
		if !slices.ContainsFunc(decided.Buffers, func(planned plan.Buffer) bool { return planned.Name == b.Name() && planned.Launching > 0 }) {
			continue
		}
		for _, claim := range cluster.NodeClaims {
			// An old node may have lost its room in many ways.
			if cluster.Now.Sub(claim.CreationTimestamp.Time) <= bufferTrial && annotations.MeantFor(claim, b.Pod) {
				refused[claim.Name] = b.Pod
			}
		}
	}
	return refused
}

func whyRefused(claim *karpv1.NodeClaim, node *corev1.Node, pod *corev1.Pod) string {
	for _, taint := range node.Spec.Taints {
		passing := kube.BootTaint(claim, taint) || taint.Key == stowage.ReservedTaintKey || taint.Key == corev1.TaintNodeUnschedulable
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerates(&pod.Spec, taint) {
			return "had the undeclared taint " + taint.Key
		}
	}
	return "took none of its pods"
}
