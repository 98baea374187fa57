package model_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

func TestSnapshot(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Snapshot")
}

var _ = DescribeTable("two pods share a class",
	func(share bool, first, second PodOption) {
		snap := model.New(Cluster(StorageClass(), Claim("one"), Claim("two"),
			Pod("a", first), Pod("b", second), Pod("watcher", Spread(Zone, func(c *corev1.TopologySpreadConstraint) {
				c.LabelSelector.MatchLabels = map[string]string{"read": "x"}
			}))))
		shared := snap.Pods[0].Class == snap.Pods[1].Class
		Expect(shared).To(Equal(share))
	},
	Entry("with one size written two ways", true, Size("1", "1Gi"), Size("1000m", "1024Mi")),
	Entry("with labels that no selector reads", true, Labelled("index", "0"), Labelled("index", "1")),
	Entry("with a reservation's toleration", true, Tolerating(stowage.ReservedTaintKey), Priority(0)),
	Entry("with like claims of their own", true, Mounting("one"), Mounting("two")),
	Entry("but not with a label that a selector reads", false, Labelled("read", "x"), Labelled("read", "y")),
	Entry("nor with other sizes", false, Size("1", "1Gi"), Size("1", "2Gi")),
	Entry("nor with other tolerations", false, Tolerating("x"), Tolerating("y")),
	Entry("nor with other priorities", false, Priority(1), Priority(2)),
	Entry("nor with other ports", false, HostPort(80, "TCP", ""), HostPort(80, "UDP", "")),
	Entry("nor in other namespaces", false, Namespace("a"), Namespace("b")),
)

var _ = Describe("Revert", func() {
	It("restores nodes, room, counts, domains and limits", func() {
		pool := Pool("general", Limits("cpu", "100"))
		snap := model.New(Cluster(pool, Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", B),
			Replicas("web", 2, On("a"), Spread(Zone)), Pod("x", Labelled("app", "web"), Spread(Zone))))
		counter := snap.Pods[0].Class.Rules[0].Counter
		describe := func() string {
			state := fmt.Sprint(snap.Pools[0].Limits[0].Used, counter.Total, counter.Domains(), snap.Pods[2].Node == nil)
			for _, node := range snap.Nodes {
				state += fmt.Sprint(node.Name, node.Free, len(node.Pods), counter.At(node))
			}
			return state
		}
		before, fork := describe(), snap.Fork()

		snap.Bind(snap.Pods[2], snap.Nodes[1])
		snap.RemoveNode(snap.Nodes[0])
		Expect(counter.Total).To(BeEquivalentTo(1))
		Expect(counter.Least(1)).To(BeEquivalentTo(1))
		Expect(snap.Pools[0].Limits[0].Used).To(BeEquivalentTo(2000))

		snap.Revert(fork)
		Expect(describe()).To(Equal(before))
	})
})
