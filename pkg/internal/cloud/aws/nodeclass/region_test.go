package nodeclass_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

var _ = Describe("BuiltIn", func() {
	It("has each region's own zones and prices", func() {
		tokyo, err := nodeclass.BuiltIn("ap-northeast-1")
		Expect(err).NotTo(HaveOccurred())
		Expect(tokyo).To(And(HaveField("SpotEstimated", true), HaveField("PricesDate", Not(BeEmpty()))))
		Expect(tokyo.Machines).To(ContainElement(And(HaveField("Name", "m5.large"), HaveField("Offerings", ContainElement(
			catalog.Offering{Zone: "ap-northeast-1d", ZoneID: "apne1-az2", CapacityType: catalog.OnDemand, Price: 0.124})))))
	})

	It("lists the regions when it lacks one", func() {
		Expect(nodeclass.BuiltIn("mars-1")).Error().To(MatchError(And(ContainSubstring(`"mars-1"`), ContainSubstring("us-west-2"))))
	})
})
