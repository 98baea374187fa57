package wiring_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

var _ = DescribeTable("a snapshot has the cached kinds, and a gated one only with its gate",
	func(gate bool, overlays int) {
		DeferCleanup(api.Delete, ctx, create[karpv1alpha1.NodeOverlay](`{metadata: {name: dearer}, spec: {requirements: [], priceAdjustment: "+10%"}}`))
		pdb := guard(1)
		settings.FeatureGates.NodeOverlay, settings.FeatureGates.CapacityBuffer = gate, gate
		start()
		Expect([]bool{loop.State.Overlays.Watched(), loop.State.Buffers.Watched()}).To(HaveEach(gate))
		Eventually(func() (*model.Cluster, error) { return loop.State.Snapshot(ctx, ec2) }).Should(And(
			HaveField("PDBs", ConsistOf(HaveField("UID", pdb.UID))),
			HaveField("Namespaces", ContainElement(HaveField("Name", "default"))),
			HaveField("Overlays", HaveLen(overlays))))
	},
	Entry("on", true, 1),
	Entry("off", false, 0),
)
