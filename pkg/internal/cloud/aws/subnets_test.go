package aws_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = It("counts the free addresses of a class's subnets, and believes a count for ten minutes", func() {
	w := newWorld()
	small := w.AddSubnet(fakeaws.Subnet{Zone: zoneA, Tags: discovery, Addresses: 30})
	w.AddSubnet(fakeaws.Subnet{Zone: zoneB, Tags: fakeaws.Tags{"kubernetes.io/role/cni": "1"}})
	class := newClass("")
	Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())

	counts := w.provider.Subnets(class)
	Expect(counts).To(HaveLen(4))
	Expect(counts[3]).To(And(HaveField("ID", small), HaveField("Free", 30), HaveField("CountedAt", w.clock.Now()), HaveField("CIDR.String()", "10.0.192.0/18")))
	Expect(lo.Filter(counts, func(s catalog.Subnet, _ int) bool { return s.Overflows })).To(ConsistOf(HaveField("Zone", zoneB)))

	Expect(w.newProvider(1).Subnets(class)).To(BeNil(), "a new process has counted nothing")
	w.clock.Step(11 * time.Minute)
	Expect(w.provider.Subnets(class)).To(BeNil())
})
