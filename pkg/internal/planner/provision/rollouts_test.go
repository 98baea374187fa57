package provision_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

type rollout struct {
	deployment *appsv1.Deployment
	node       *corev1.Node
	old, young []*corev1.Pod
}

var _ = DescribeTable("of a rollout's two new pods beside four old ones, nodes are launched for",
	func(want int, change func(rollout)) {
		pool := Pool("general")
		created := func(age time.Duration) PodOption {
			return func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(Now.Add(-age)) }
		}
		r := rollout{
			Deployment("web", 4), Node("node", pool, "m5.xlarge", A),
			Replicas("old", 4, OfDeployment("web"), Size("900m", "1Gi"), On("node"), created(time.Hour), func(pod *corev1.Pod) {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}),
			Replicas("new", 2, OfDeployment("web"), Size("900m", "1Gi"), OwnedBy("ReplicaSet", "web-next"), Labelled(appsv1.DefaultDeploymentUniqueLabelKey, "next"), created(time.Second)),
		}
		change(r)
		result := provision.Plan(context.Background(), Cluster(pool, r.deployment, r.node, r.old, r.young), provision.Options{RolloutWait: time.Minute})
		Expect(lo.SumBy(result.Launch, func(launch plan.Launch) int { return len(launch.Pods) })).To(Equal(want))
	},
	Entry("none, as old ones make room", 0, func(rollout) {}),
	Entry("one that is within the replicas", 1, func(r rollout) { r.deployment.Spec.Replicas = new(int32(5)) }),
	Entry("one that has waited", 1, func(r rollout) { r.young[0].CreationTimestamp.Time = Now.Add(-time.Minute) }),
	Entry("both if they are larger", 2, func(r rollout) {
		With(r.young[0], Size("1", "1Gi"))
		With(r.young[1], Size("1", "1Gi"))
	}),
	Entry("both if no old one may go first", 2, func(r rollout) {
		r.deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}
	}),
	Entry("both if too few are ready for another to go", 2, func(r rollout) { r.old[0].Status.Conditions, r.old[1].Status.Conditions = nil, nil }),
	Entry("both if the old ones' node is cordoned", 2, func(r rollout) { r.node.Spec.Unschedulable = true }),
	Entry("both if the others are of a later revision", 2, func(r rollout) {
		for _, pod := range r.old {
			pod.CreationTimestamp.Time = Now
		}
	}),
)
