package disrupt_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("what a move does to workloads", func() {
	var pool *karpv1.NodePool
	BeforeEach(func() { pool = Pool("general", OfTypes("m5.large"), Budgets(karpv1.Budget{Nodes: "100%"})) })

	// The pods of "small" would fit on "kept".
	saving := func(objects ...any) *plan.Plan {
		kept := Node("kept", pool, "m5.large", A, func(node *corev1.Node) {
			node.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		})
		return roundOf(Cluster(pool, kept, Node("small", pool, "m5.large", A), objects))
	}
	drifting := func(since time.Duration, objects ...any) *plan.Plan {
		node := Node("small", pool, "m5.large", A)
		claim := claimOf(node, karpv1.ConditionDrifted)
		claim.Spec.TerminationGracePeriod = pool.Spec.Template.Spec.TerminationGracePeriod
		claim.Status.Conditions[0].LastTransitionTime = metav1.NewTime(Now.Add(-since))
		return roundOf(Cluster(pool, node, claim, objects))
	}
	goes := HaveField("Remove", ConsistOf(HaveField("Node", "small")))
	restarting := func(policy corev1.RestartPolicy) PodOption {
		return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = policy }
	}
	recreated := func() *appsv1.Deployment {
		deployment := Deployment("web", 1)
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		return deployment
	}
	needingOne := func() *policyv1.PodDisruptionBudget {
		pdb := PDB("web", "web", 0)
		pdb.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: 1, CurrentHealthy: 1, DesiredHealthy: 1}
		return pdb
	}
	starting := func(age time.Duration) *corev1.Pod {
		pod := running("web", "other", OfDeployment("web"))
		pod.CreationTimestamp, pod.Status.Conditions = metav1.NewTime(Now.Add(-age)), []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		return pod
	}

	DescribeTable("unfinished work keeps a node from a saving, and from drift until the grace is over", func(option PodOption) {
		pod := running("work", "small", option)
		Expect(saving(pod)).To(keeps("small", plan.HoldUnfinished, "default/work-small"))
		Expect(drifting(71*time.Hour, pod)).To(keeps("small", plan.HoldUnfinished, "Drifted, but stays"))
		Expect(drifting(73*time.Hour, pod)).To(goes)
		Expect(saving(With(pod, annotated(kube.SafeToEvictAnnotation, "true")))).To(goes)
	},
		Entry("Never", restarting(corev1.RestartPolicyNever)), Entry("OnFailure", restarting(corev1.RestartPolicyOnFailure)),
		Entry("safe-to-evict: false", annotated(kube.SafeToEvictAnnotation, "false")))

	It("starts a lone replica's successor first, even under a budget that needs it", func() {
		surges := HaveField("Moves", ConsistOf(HaveField("Surge", ConsistOf("default/web-small"))))
		pod := running("web", "small", OfDeployment("web"))
		Expect(saving(pod, Deployment("web", 1))).To(surges)
		Expect(drifting(0, pod, Deployment("web", 1), needingOne())).To(surges)
		Expect(drifting(0, pod, recreated(), needingOne())).To(keeps("small", plan.HoldPDB, "default/web"))
	})

	DescribeTable("a last pod that cannot do that goes for drift, but for a saving only if it is allowed to", func(owner PodOption, others ...any) {
		pod := running("web", "small", owner)
		Expect(saving(pod, others)).To(keeps("small", plan.HoldLastPod, "default/web-small"))
		Expect(drifting(0, pod, others)).To(goes)
		Expect(saving(pod, others, PDB("web", "web", 1))).To(goes)
		Expect(saving(With(pod, annotated(kube.SafeToEvictAnnotation, "true")), others)).To(goes)
	},
		Entry("a StatefulSet's", OwnedBy("StatefulSet", "web")), Entry("under Recreate", OfDeployment("web"), recreated()),
		Entry("of a Deployment that is not known", OfDeployment("web")))

	It("keeps for a saving the node of a pod that no eviction can move", func() {
		pod := running("web", "small", OfDeployment("web"), Tolerating(karpv1.DisruptedTaintKey))
		Expect(saving(pod, Deployment("web", 1))).To(keeps("small", plan.HoldUnknown, "tolerates the taint"))
	})

	It("begins no saving while a successor starts, and no move at all once it has failed", func() {
		await := func(age time.Duration) []any {
			annotations.SetAwaited(pool, annotations.Awaited{"Deployment default/web": {Ready: 2, At: Now.Add(-age)}})
			return []any{Deployment("web", 2), running("web", "small", OfDeployment("web")), starting(age)}
		}
		Expect(saving(await(time.Minute))).To(keeps("small", plan.HoldSuccessor, "default/web-other is not ready yet"))
		Expect(drifting(0, await(time.Minute))).To(goes)
		Expect(drifting(0, await(time.Hour))).To(keeps("small", plan.HoldSuccessor, "default/web-other has not got ready"))
	})

	It("lets a terminationGracePeriod override a budget that is stuck, but not one that waits for a successor", func() {
		pool.Spec.Template.Spec.TerminationGracePeriod = "10m"
		objects := []any{running("web", "small", OfDeployment("web")), PDB("web", "web", 0)}
		Expect(drifting(0, objects, starting(time.Minute))).To(keeps("small", plan.HoldSuccessor, "waits for a pod to get ready"))
		Expect(drifting(0, objects, starting(time.Hour))).To(goes)
	})

	It("forces the expiry of a fifth of a pool at a time, the oldest first", func() {
		pool.Spec.Disruption.Budgets, pool.Spec.Template.Spec.ExpireAfter = []karpv1.Budget{{Nodes: "0"}}, "1h"
		cluster := Cluster(pool)
		for i := range 10 {
			name := fmt.Sprint("node-", i)
			Add(cluster, Node(name, pool, "m5.large", A, aged(time.Duration(10+i)*time.Hour)), running("web", name, Size("1500m", "1Gi")))
		}
		Expect(removals(roundOf(cluster))).To(ConsistOf("node-9 Expired", "node-8 Expired"))
		cluster.Nodes[9].DeletionTimestamp = &metav1.Time{Time: Now}
		Expect(removals(roundOf(cluster))).To(ConsistOf("node-8 Expired"))
	})
})
