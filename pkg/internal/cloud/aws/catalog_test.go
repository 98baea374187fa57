package aws_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

// expectBuiltIn relies on the simulated account selling the built-in catalog.
func expectBuiltIn(w *world, class *awsv1.EC2NodeClass) {
	GinkgoHelper()
	want := lo.Must(nodeclass.FromFacts(class, lo.Must(nodeclass.BuiltIn(fakeaws.Region)), nodeclass.DefaultOptions()))
	types, err := w.provider.InstanceTypes(ctx, class)
	Expect(err).NotTo(HaveOccurred())
	Expect(types).To(HaveLen(len(want)))
	for i := range want {
		want[i].Choices = map[string][]string{awsv1.InstanceTenancyLabelKey: {"default", "dedicated"}}
		Expect(types[i]).To(Equal(want[i]))
	}
}

// start runs the provider's upkeep, and returns a function that lets time pass.
func start(w *world) (step func(time.Duration)) {
	running, stop := context.WithCancel(ctx)
	done := make(chan error)
	go func() { done <- w.provider.Start(running) }()
	DeferCleanup(func() {
		stop()
		Expect(<-done).To(Succeed())
	})
	wait := func() { Eventually(w.clock.HasWaiters).WithTimeout(2 * time.Minute).Should(BeTrue()) }
	wait()
	return func(d time.Duration) {
		w.clock.Step(d)
		wait()
	}
}

var _ = Describe("instance types", func() {
	It("reads every page once, then answers from memory", func() {
		w := newColdWorld()
		class := w.resolved("")
		expectBuiltIn(w, class)
		Expect(w.Calls("GetProducts")).To(And(Not(BeEmpty()), HaveEach(HaveField("ErrorCode", ""))))

		first, calls := lo.Must(w.provider.InstanceTypes(ctx, class)), len(w.Calls())
		class.Status.Subnets[0], class.Status.Subnets[1] = class.Status.Subnets[1], class.Status.Subnets[0]
		Expect(&lo.Must(w.provider.InstanceTypes(ctx, class))[0]).To(BeIdenticalTo(&first[0]))
		class.Spec.Kubelet = &awsv1.KubeletConfiguration{MaxPods: new(int32(7))}
		Expect(lo.Must(w.provider.InstanceTypes(ctx, class))[0].Capacity.Pods().Value()).To(BeEquivalentTo(7))
		Expect(w.Calls()).To(HaveLen(calls))
	})

	It("fails without a listing, but does without live prices in an isolated VPC", func() {
		w := newColdWorld(func(o *aws.Options) { o.IsolatedVPC = true })
		class := w.resolved("")
		w.FailCalls("DescribeInstanceTypeOfferings", 1, broken)
		Expect(w.provider.InstanceTypes(ctx, class)).Error().To(MatchError(ContainSubstring("listing instance type offerings")))

		w.FailCalls("DescribeSpotPriceHistory", fakeaws.Always, denied)
		expectBuiltIn(w, class)
		Expect(w.Calls("GetProducts")).To(BeEmpty())
	})

	It("tries failed prices again soon, and keeps its types through a failed refresh", func() {
		w := newColdWorld()
		class := w.resolved("")
		w.FailCalls("GetProducts", fakeaws.Always, broken)
		step := start(w)
		w.FailCalls("DescribeInstanceTypeOfferings", fakeaws.Always, broken)
		step(5 * time.Minute)
		Expect(w.Calls("GetProducts")).To(HaveLen(2))
		expectBuiltIn(w, class)
	})
})

var _ = Describe("launch templates", func() {
	It("are deleted when idle or released, but not after a failed listing or in another cluster", func() {
		w := newWorld()
		busy, idle, released := w.resolved(""), w.resolved(""), w.resolved("")
		for _, class := range []*awsv1.EC2NodeClass{busy, idle, released} {
			w.launch(onDemand(class, "m5.large/"+zoneA))
		}
		classes := func() []string {
			return lo.Map(w.LaunchTemplates(), func(t fakeaws.LaunchTemplate, _ int) string { return t.Tags[awsv1.NodeClassLabelKey] })
		}
		neighbor := w.newProvider(1, func(o *aws.Options) { o.ClusterName = "other" })
		Expect(neighbor.ReleaseClass(ctx, released)).To(Succeed())
		Expect(classes()).To(HaveLen(3))
		Expect(w.InstanceProfiles()).To(HaveLen(3))
		Expect(w.provider.ReleaseClass(ctx, released)).To(Succeed())
		Expect(classes()).To(ConsistOf(busy.Name, idle.Name))

		step := start(w)
		w.FailCalls("DescribeLaunchTemplates", 1, broken)
		step(10 * time.Minute)
		Expect(classes()).To(HaveLen(2))
		w.launch(onDemand(busy, "m5.large/"+zoneA))
		step(5 * time.Minute)
		Expect(classes()).To(ConsistOf(busy.Name))
	})
})
