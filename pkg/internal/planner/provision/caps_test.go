package provision_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	pt "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("caps", func() {
	capped := func(caps model.Caps, objects ...any) *plan.Plan {
		return provision.Plan(context.Background(), pt.Cluster(objects...), provision.Options{Caps: caps})
	}
	one, two := pt.Pool("one", pt.OfTypes("m5.large")), pt.Pool("two", pt.OfTypes("m5.large"))
	large := pt.Size("1500m", "1Gi")
	full := []any{one, two, pt.Node("full", one, "m5.large", pt.A), pt.Pod("old", large, pt.On("full")), pt.Replicas("web", 5, large)}

	It("count the nodes of all pools together, and say so to the pods that wait", func() {
		result := capped(model.Caps{Nodes: 3}, full...)
		Expect(result.Launch).To(HaveLen(2))
		Expect(result.Unschedulable).To(And(HaveLen(3), HaveEach(HaveField("Reason", ContainSubstring("cap of 3 nodes")))))
	})

	It("count the price of the nodes that exist", func() {
		offering, _ := lo.Find(pt.Type("m5.large").Offerings, func(o catalog.Offering) bool { return o.CapacityType == karpv1.CapacityTypeOnDemand })
		result := capped(model.Caps{HourlyCost: 4 * offering.Price}, full...)
		Expect(result.Launch).To(HaveLen(3))
		Expect(result.Unschedulable).To(And(HaveLen(2), HaveEach(HaveField("Reason", ContainSubstring("MAX_HOURLY_COST")))))
	})

	It("hold for any pods, even if every launch takes its dearest fallback", func() {
		for seed := range uint64(20) {
			random := rand.New(rand.NewPCG(seed, 0))
			caps := model.Caps{Nodes: 1 + random.IntN(8), HourlyCost: .3 + 2*random.Float64()}
			objects := []any{pt.Pool("one"), pt.Pool("two")}
			for i := range 4 {
				name := fmt.Sprint("app", i)
				rule := []pt.PodOption{pt.Spread(pt.Zone), pt.Avoiding(name, pt.Host), pt.Near(name, pt.Zone)}[random.IntN(3)]
				objects = append(objects, pt.Replicas(name, 1+random.IntN(12), pt.Size(fmt.Sprint(1+random.IntN(3)), "2Gi"), rule))
			}
			launches := capped(caps, objects...).Launch
			Expect(len(launches)).To(And(BeNumerically(">", 0), BeNumerically("<=", caps.Nodes)), "seed %d", seed)
			Expect(lo.SumBy(launches, func(l plan.Launch) float64 {
				return lo.MaxBy(append(l.Fallbacks, l.Offering), func(a, b plan.Offering) bool { return a.HourlyPrice > b.HourlyPrice }).HourlyPrice
			})).To(BeNumerically("<=", caps.HourlyCost+1e-5), "seed %d", seed)
		}
	})
})

var _ = Describe("a pool that is backing off", func() {
	failing := func(ago time.Duration, zones ...string) *karpv1.NodePool {
		pool := pt.Pool("failing", pt.OfTypes("m5.large"), pt.Weight(10))
		var failed poolbackoff.Record
		for i, zone := range zones {
			labels := map[string]string{corev1.LabelInstanceTypeStable: "m5.large", pt.Zone: zone}
			failed = failed.With(&karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Labels: labels}}, "broke", pt.Now.Add(-ago))
		}
		failed.Store(pool)
		return pool
	}
	web := pt.Replicas("web", 3, pt.Size("1500m", "1Gi"))

	It("launches nothing, and tells the pods why", func() {
		result := planFor(failing(0, pt.A, pt.B, pt.C), web)
		Expect(result.Launch).To(BeEmpty())
		Expect(result.Unschedulable).To(And(HaveLen(3), HaveEach(HaveField("Reason", ContainSubstring("3 nodes failed, and the last broke")))))
	})

	It("leaves its pods to other pools, but for one trial once the wait is over", func() {
		other := pt.Pool("other", pt.OfTypes("m5.large"))
		Expect(pools(planFor(failing(0, pt.A, pt.B, pt.C), other, web))).To(Equal([]string{"other", "other", "other"}))
		Expect(pools(planFor(failing(time.Minute, pt.A, pt.B, pt.C), other, web))).To(Equal([]string{"failing", "other", "other"}))
	})

	It("goes on in the zones that have not failed, with no fallback into the one that has", func() {
		elsewhere := HaveField("Zone", Not(Equal(pt.A)))
		Expect(planFor(failing(0, pt.A, pt.A, pt.A), web).Launch).To(And(HaveLen(3), HaveEach(And(elsewhere, HaveField("Fallbacks", Or(BeEmpty(), HaveEach(elsewhere)))))))
	})
})
