package repair_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/repair"
)

// Each character is an instance, and an x is an unhealthy one.
var _ = DescribeTable("the limit on failed status checks",
	func(inPool, unclaimed, want string) {
		var nodes []*corev1.Node
		var claims []*karpv1.NodeClaim
		for i, mark := range inPool + unclaimed {
			id := fmt.Sprintf("%c%d", mark, i)
			nodes = append(nodes, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: id}})
			if i < len(inPool) {
				claim := &karpv1.NodeClaim{}
				claim.Labels, claim.Status.ProviderID = map[string]string{karpv1.NodePoolLabelKey: "web"}, id
				claims = append(claims, claim)
			}
		}
		_, obstacle := repair.InstanceHealth(nodes, claims, func(id string) bool { return strings.HasPrefix(id, "x") }).Obstacle("web")
		Expect(obstacle).To(Equal(want))
	},
	Entry("lets a lone node go", "x", "", ""),
	Entry("rounds a fifth up", "xx....", "", ""),
	Entry("holds a pool in a healthy cluster", "xx...", "..........", `more than 20% of the nodes of NodePool "web" are unhealthy`),
	Entry("counts others' nodes towards the cluster", "x....", "xx...", "more than 20% of the cluster's nodes are unhealthy"),
)
