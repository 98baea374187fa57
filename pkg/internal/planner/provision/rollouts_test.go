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

var _ = DescribeTable("of a rollout's two new pods beside four old ones, nodes are launched for",
	func(want int, change func(*appsv1.Deployment, []*corev1.Pod)) {
		pool, deployment := Pool("general"), Deployment("web", 4)
		old := Replicas("old", 4, OfDeployment("web"), Size("900m", "1Gi"), On("node"))
		young := Replicas("new", 2, OfDeployment("web"), Size("900m", "1Gi"), OwnedBy("ReplicaSet", "web-next"), Labelled(appsv1.DefaultDeploymentUniqueLabelKey, "next"),
			func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(Now) })
		change(deployment, young)
		result := provision.Plan(context.Background(), Cluster(pool, deployment, Node("node", pool, "m5.xlarge", A), old, young), provision.Options{RolloutWait: time.Minute})
		Expect(lo.SumBy(result.Launch, func(launch plan.Launch) int { return len(launch.Pods) })).To(Equal(want))
	},
	Entry("none, as old ones make room", 0, func(*appsv1.Deployment, []*corev1.Pod) {}),
	Entry("one that is within the replicas", 1, func(d *appsv1.Deployment, _ []*corev1.Pod) { d.Spec.Replicas = new(int32(5)) }),
	Entry("one that has waited", 1, func(_ *appsv1.Deployment, young []*corev1.Pod) {
		young[0].CreationTimestamp.Time = Now.Add(-time.Minute)
	}),
	Entry("both if they are larger", 2, func(_ *appsv1.Deployment, young []*corev1.Pod) {
		With(young[0], Size("1", "1Gi"))
		With(young[1], Size("1", "1Gi"))
	}),
	Entry("both if no old one may go first", 2, func(d *appsv1.Deployment, _ []*corev1.Pod) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}
	}),
)
