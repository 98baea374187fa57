package manifests_test

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

var _ = Describe("a DeschedulerPolicy", func() {
	const taints = `{apiVersion: descheduler/v1alpha1, kind: DeschedulerPolicy, max-no-of-pods-to-evict-per-node: 1,
  strategies: {RemovePodsViolatingNodeTaints: {enabled: true, params: {thresholdPriorityClassName: high}}}}`
	high := object("scheduling.k8s.io/v1", "PriorityClass", "high", "value: 100")
	held := func(text string) string {
		return object("v1", "ConfigMap", "rules", "data: {policy.yaml: "+strconv.Quote(text)+"}")
	}

	DescribeTable("is read with its PriorityClass and its warnings", func(document string) {
		input := read(document, high)
		Expect(input.Policy.Rules).To(ConsistOf(HaveField("Strategy", descheduler.NodeTaints)))
		Expect(input.Warnings).To(ConsistOf(And(ContainSubstring(`"max-no-of-pods-to-evict-per-node"`), ContainSubstring(`"maxNoOfPodsToEvictPerNode"`))))
	}, Entry("bare", taints), Entry("in a ConfigMap", held(taints)))

	It("is not looked for in another program's ConfigMap", func() {
		Expect(read(held("kind: Policy\nrules: []"))).To(And(HaveField("Policy", BeNil()), HaveField("Warnings", BeEmpty())))
	})
	It("is an error if invalid, or not the only one", func() {
		Expect(tryRead(held(taints))).Error().To(MatchError(And(ContainSubstring(`ConfigMap "rules"`), ContainSubstring("no such PriorityClass"))))
		Expect(tryRead(held("kind: DeschedulerPolicy\nprofiles: ["))).Error().To(MatchError(ContainSubstring("invalid YAML")))
		Expect(tryRead(taints, held(taints), high)).Error().To(MatchError(ContainSubstring("already a DeschedulerPolicy")))
	})
	It("gets the finished pods that have a node", func() {
		input := read(withStatus(pod("failed", "nodeName: a, "+oneContainer), "phase: Failed"),
			withStatus(pod("unbound", oneContainer), "phase: Failed"), pod("running", "nodeName: a, "+oneContainer))
		Expect(namesIn(input.Cluster.Finished)).To(ConsistOf("failed"))
	})
})
