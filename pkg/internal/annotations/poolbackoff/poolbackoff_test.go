package poolbackoff_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
)

func TestRunaway(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Runaway")
}

var noon = time.Date(2026, time.January, 15, 12, 0, 0, 0, time.UTC)

func claim(name, instanceType, zone string, born time.Time) *karpv1.NodeClaim {
	return &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(born), Labels: map[string]string{
		karpv1.NodePoolLabelKey: "general", corev1.LabelInstanceTypeStable: instanceType, corev1.LabelTopologyZone: zone,
	}}}
}

// failures has nodes fail at noon, each given as its instance type and zone.
func failures(nodes ...[2]string) (r poolbackoff.Record) {
	for i, node := range nodes {
		r = r.With(claim(fmt.Sprint("failed-", i), node[0], node[1], noon), "broke", noon)
	}
	return r
}

var _ = Describe("a record", func() {
	largeA, largeB, smallA := [2]string{"large", "a"}, [2]string{"large", "b"}, [2]string{"small", "a"}

	It("backs off from the third failure, and counts a claim once", func() {
		two := failures(largeA, largeA)
		Expect(two.With(claim("failed-1", "large", "a", noon), "broke", noon).BackingOff()).To(BeFalse())
		Expect(failures(largeA, largeA, largeA).BackingOff()).To(BeTrue())
	})

	DescribeTable("covers only what its failures have in common",
		func(third [2]string, covered ...[2]string) {
			r := failures(largeA, largeA, third)
			var found [][2]string
			for _, launch := range [][2]string{largeA, largeB, smallA, {"small", "b"}} {
				if r.Covers(launch[0], launch[1]) {
					found = append(found, launch)
				}
			}
			Expect(found).To(Equal(covered))
		},
		Entry("an offering", largeA, largeA),
		Entry("an instance type", largeB, largeA, largeB),
		Entry("a zone", smallA, largeA, smallA),
		Entry("the pool", [2]string{"small", "b"}, largeA, largeB, smallA, [2]string{"small", "b"}),
	)

	It("doubles the wait with each failed trial, and not with the rest of a batch", func() {
		r := failures(largeA, largeA, largeA, largeA, largeA)
		waits := []time.Duration{r.Until.Sub(noon) / time.Minute}
		for i := range 5 {
			r = r.With(claim(fmt.Sprint("trial-", i), "large", "a", r.Until), "broke", r.Until)
			waits = append(waits, r.Until.Sub(r.Last)/time.Minute)
		}
		Expect(waits).To(Equal([]time.Duration{1, 2, 4, 8, 16, 16}))
	})

	It("allows no node while it waits, and then one at a time", func() {
		r := failures(largeA, largeA, largeA)
		others := []*karpv1.NodeClaim{claim("older", "large", "a", noon), claim("elsewhere", "large", "b", r.Until)}
		Expect(r.Allowed("general", others, noon)).To(BeZero())
		Expect(r.Allowed("general", others, r.Until)).To(Equal(1))
		Expect(r.Allowed("general", append(others, claim("trial", "", "", r.Until)), r.Until)).To(BeZero())
	})

	It("is disproved only by a like node that is no older than those that failed", func() {
		r := failures(largeA, largeA, largeA)
		Expect(r.DisprovedBy(claim("new", "large", "a", noon))).To(BeTrue())
		Expect(r.DisprovedBy(claim("old", "large", "a", noon.Add(-time.Hour)))).To(BeFalse())
		Expect(r.DisprovedBy(claim("unlike", "large", "b", noon))).To(BeFalse())
	})

	DescribeTable("is dropped",
		func(change func(*karpv1.NodePool), age time.Duration) {
			pool := &karpv1.NodePool{}
			failures(largeA, largeA, largeA).Store(pool)
			Expect(poolbackoff.Of(pool, noon).BackingOff()).To(BeTrue())
			change(pool)
			Expect(poolbackoff.Of(pool, noon.Add(age))).To(BeZero())
		},
		Entry("when the pool is edited", func(pool *karpv1.NodePool) { pool.Generation++ }, time.Second),
		Entry("when its class is", func(pool *karpv1.NodePool) { pool.Status.NodeClassObservedGeneration++ }, time.Second),
		Entry("when it is damaged", func(pool *karpv1.NodePool) { pool.Annotations[stowage.FailedNodesAnnotation] = "{" }, time.Second),
		Entry("after an hour", func(*karpv1.NodePool) {}, 61*time.Minute),
	)
})
