package ec2data_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/ec2data"
)

func TestEC2Data(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "ec2data")
}

func lookup(name string) *ec2data.Type {
	GinkgoHelper()
	t, ok := ec2data.LookupType(name)
	Expect(ok).To(BeTrue(), name)
	return t
}

var _ = Describe("the snapshot", func() {
	It("has a date", func() {
		Expect(time.Parse(time.DateOnly, ec2data.PricesDate())).Error().NotTo(HaveOccurred())
	})

	It("has only types that can be nodes, in order", func() {
		types := ec2data.Types()
		Expect(len(types)).To(BeNumerically(">", 800))
		Expect(slices.IsSortedFunc(types, func(a, b *ec2data.Type) int { return strings.Compare(a.Name, b.Name) })).To(BeTrue())
		for _, t := range types {
			Expect(t.Architecture).To(BeElementOf(ec2data.X86, ec2data.ARM), t.Name)
			Expect(min(t.VCPUs, t.MemoryMiB, t.ENIs, t.IPv4PerENI)).To(BeNumerically(">", 0), t.Name)
			bareMetal := t.Hypervisor == ""
			Expect(bareMetal).To(Equal(t.BareMetal()), t.Name)
		}
	})

	It("prices known types in every region, spot never above on-demand", func() {
		Expect(ec2data.Regions()).To(ContainElements("us-east-1", "eu-south-2", "us-gov-west-1"))
		for _, name := range ec2data.Regions() {
			region, _ := ec2data.LookupRegion(name)
			Expect(len(region.Zones)).To(BeNumerically(">=", 2), name)
			Expect(region.Offers["m6i.large"].OnDemand+region.Offers["m5.large"].Spot).To(BeNumerically(">", 0), name)
			for instanceType, offer := range region.Offers {
				if _, known := ec2data.LookupType(instanceType); !known || offer.OnDemand <= 0 || offer.Spot > offer.OnDemand+0.0001 {
					Fail("bad offer of " + instanceType + " in " + name)
				}
			}
		}
	})

	It("knows m5.large", func() {
		Expect(*lookup("m5.large")).To(Equal(ec2data.Type{
			Name: "m5.large", Architecture: ec2data.X86, VCPUs: 2, MemoryMiB: 8192, CPUManufacturer: "Intel", ClockMHz: 3100,
			Hypervisor: "nitro", EBSMbps: 4750, ENIs: 3, IPv4PerENI: 10,
		}))
		Expect(ec2data.BranchInterfaces("m5.large")).To(Equal(9))
		region, _ := ec2data.LookupRegion("us-west-2")
		Expect(region.Offers["m5.large"].OnDemand).To(Equal(0.096))
		Expect(region.Offers["m5.large"].Zones).To(HaveLen(4))
	})

	It("counts the interfaces of the default card alone", func() {
		Expect(lookup("p5.48xlarge").ENIs).To(Equal(2))
	})

	It("tells Neuron devices from GPUs", func() {
		Expect(lookup("inf2.24xlarge").GPUs).To(BeEmpty())
		Expect(lookup("inf2.24xlarge").Neuron).To(And(HaveField("Count", 6), HaveField("Cores", 2)))
		Expect(lookup("g5.12xlarge").GPUs).To(ConsistOf(And(HaveField("Name", "A10G"), HaveField("Count", 4))))
	})
})
