package overlay

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

func TestOverlay(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Overlay")
}

var _ = DescribeTable("a list price of $2 becomes",
	func(spec karpv1alpha1.NodeOverlaySpec, want float64) {
		Expect(lo.Must(lo.Must(parseRepricing(&spec)).of(2))).To(BeNumerically("~", want, 1e-5))
	},
	Entry("a price", karpv1alpha1.NodeOverlaySpec{Price: new("0.25")}, 0.25),
	Entry("more by an amount", karpv1alpha1.NodeOverlaySpec{PriceAdjustment: new("+.5")}, 2.5),
	Entry("less by a percentage", karpv1alpha1.NodeOverlaySpec{PriceAdjustment: new("-12.5%")}, 1.75),
	Entry("no less than nothing", karpv1alpha1.NodeOverlaySpec{PriceAdjustment: new("-3")}, 0.0),
)

var _ = It("does not adjust a price that is unknown", func() {
	_, known := lo.Must(parseAdjustment("+1")).of(0)
	Expect(known).To(BeFalse())
})

func FuzzAdjustment(f *testing.F) {
	for _, seed := range []string{"+1", "-100%", "-.5", "+1e3", "+Inf", "-NaN%", "+0x10", "%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if change, err := parseAdjustment(text); err == nil {
			if price, _ := change.of(2); !(price > 0 && price <= catalog.MaxPrice) {
				t.Fatalf("%q gives the price %v", text, price)
			}
		}
	})
}
