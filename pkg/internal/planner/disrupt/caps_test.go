package disrupt_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("a cap on nodes", func() {
	It("lets a drifted node be replaced only by as many as fit under it", func() {
		pool := Pool("general", OfTypes("m5.large"))
		under := func(nodes int) *plan.Plan {
			cluster := Cluster(pool, Node("old", pool, "m5.xlarge", A), running("a", "old", Size("1500m", "1Gi")), running("b", "old", Size("1500m", "1Gi")))
			return disrupt.Plan(context.Background(), cluster, disrupt.Options{Options: provision.Options{Caps: model.Caps{Nodes: nodes}}})
		}
		Expect(under(2).Launch).To(HaveLen(2))
		Expect(under(1)).To(And(HaveField("Launch", BeEmpty()), blocks("old", plan.HoldNoPlace, "cap of 1")))
	})
})
