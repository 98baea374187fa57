package executor

import (
	"maps"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = DescribeTable("a new node whose pod is launched for again",
	func(change func(*model.Cluster, *plan.Plan), causes ...string) {
		cluster := &model.Cluster{
			NodeClaims:  []*karpv1.NodeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "claim"}, Status: karpv1.NodeClaimStatus{ProviderID: "i-1"}}},
			Nodes:       []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{ProviderID: "i-1"}}},
			Pods:        []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}},
			Assignments: map[string]string{"default/web": "claim"},
		}
		decided := &plan.Plan{Launch: []plan.Launch{{Pods: []string{"default/web"}}}}
		change(cluster, decided)
		Expect(lo.Values(maps.Collect(unusedNodes(cluster, decided)))).To(ConsistOf(causes))
	},
	Entry("has failed", func(*model.Cluster, *plan.Plan) {}, "took none of its pods"),
	Entry("has failed for a taint, and not for one that passes", func(c *model.Cluster, _ *plan.Plan) {
		c.Nodes[0].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: "NoSchedule"}, {Key: "stray", Effect: "NoSchedule"}}
	}, "had the undeclared taint stray"),
	Entry("has not if it runs another pod", func(c *model.Cluster, _ *plan.Plan) {
		c.Pods = append(c.Pods, &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}})
	}),
	Entry("has not if it is about to", func(_ *model.Cluster, p *plan.Plan) { p.Place = []plan.Placement{{NodeClaim: "claim"}} }),
	Entry("has not if it has yet to come up", func(c *model.Cluster, _ *plan.Plan) { c.Nodes = nil }),
	Entry("has not if it is being deleted", func(c *model.Cluster, _ *plan.Plan) { c.NodeClaims[0].DeletionTimestamp = new(metav1.Now()) }),
)
