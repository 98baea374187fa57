package savings_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/savings"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func TestSavings(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Savings")
}

// These are the on-demand prices of m5.large and m5.xlarge.
const large, xlarge, zone = 0.096, 0.192, "us-west-2a"

var options = disrupt.Options{MinSaving: disrupt.DefaultMinSaving, ExpiryGrace: disrupt.DefaultExpiryGrace}

func estimate(cluster *model.Cluster) *savings.Report {
	GinkgoHelper()
	before := lo.Must(json.Marshal([]any{cluster.Pods, cluster.Nodes, cluster.NodePools, cluster.NodeClaims}))
	report, err := savings.Estimate(context.Background(), cluster, options, func(int, float64) {})
	Expect(err).NotTo(HaveOccurred())
	Expect(json.Marshal([]any{cluster.Pods, cluster.Nodes, cluster.NodePools, cluster.NodeClaims})).To(Equal(before), "the cluster was changed")
	return report
}

func podsOn(nodes []savings.Node) int {
	return lo.SumBy(nodes, func(n savings.Node) int { return n.Pods })
}

func about(amount float64) OmegaMatcher { return BeNumerically("~", amount, 1e-6) }

var _ = Describe("an estimate", func() {
	var pool *karpv1.NodePool
	var cluster *model.Cluster
	// Three m5.xlarge hold a pod each, and one m5.large would hold all three.
	BeforeEach(func() {
		pool = Pool("general", OfTypes("m5.large", "m5.xlarge"), Allowing(karpv1.CapacityTypeLabelKey, "on-demand"), Budgets(karpv1.Budget{Nodes: "1"}))
		cluster = Cluster(pool)
		for _, name := range []string{"a", "b", "c"} {
			Add(cluster, Node(name, pool, "m5.xlarge", zone), Pod(name, Size("500m", "1Gi"), OwnedBy("ReplicaSet", "web"), On(name)))
		}
	})

	It("goes on, within the budget, until nothing is left to save", func() {
		report := estimate(cluster)
		Expect(report.Today).To(Equal(savings.Total{Nodes: 3, Cost: savings.Cost{Hourly: 0.576, Monthly: 420.48}}))
		Expect(report.Settled).To(Equal(savings.Total{Nodes: 1, Cost: savings.Cost{Hourly: large, Monthly: 70.08}}))
		Expect(report.Floor.Hourly).To(about(large))
		Expect(report.Pools).To(ConsistOf(savings.Pool{Name: "general", Costs: report.Costs}))
		Expect(report.Rounds).To(BeNumerically(">=", 3))
		Expect(report.Evictions).To(BeNumerically(">=", 3))
		Expect(report.After).To(ConsistOf(And(HaveField("Pods", 3), HaveField("CPU", BeNumerically("~", 0.78, 0.03)))))
		Expect(report.Blocked).To(ConsistOf(HaveField("Cause", plan.HoldNoSaving)))
		Expect(report.Warnings).To(BeEmpty())
	})

	It("says what keeps a node", func() {
		cluster.Pods[0].Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		report := estimate(cluster)
		Expect(report.Settled.Hourly).To(about(xlarge))
		Expect(report.Floor.Hourly).To(about(large))
		Expect(report.Blocked).To(ConsistOf(And(HaveField("Node", "a"), HaveField("Cause", plan.HoldDoNotDisrupt))))
	})

	DescribeTable("waits out consolidateAfter, unless it is Never", func(wait string, want float64) {
		pool.Spec.Disruption.ConsolidateAfter = karpv1.Duration(wait)
		for _, node := range cluster.Nodes {
			node.CreationTimestamp = metav1.NewTime(Now.Add(-time.Minute))
		}
		Expect(estimate(cluster).Settled.Hourly).To(about(want))
	}, Entry(nil, "1h", large), Entry(nil, "Never", 3*xlarge))

	It("leaves out pending pods, and says so", func() {
		Add(cluster, Pod("waiting", Size("3", "1Gi")))
		report := estimate(cluster)
		Expect(report.Settled.Hourly).To(about(large))
		Expect(report.Warnings).To(ConsistOf(ContainSubstring("Pending pods are left out")))
	})

	It("counts a node of no pool as room, but not as cost", func() {
		Add(cluster, Node("foreign", pool, "m5.xlarge", zone, func(node *corev1.Node) { delete(node.Labels, karpv1.NodePoolLabelKey) }))
		report := estimate(cluster)
		Expect(report.Today.Nodes).To(Equal(3))
		Expect(report.Settled).To(BeZero())
		Expect(report.After).To(ConsistOf(And(HaveField("Name", "foreign"), HaveField("Pods", 3))))
	})

	It("warns of a node without a price", func() {
		cluster.Nodes[0].Labels[corev1.LabelInstanceTypeStable] = "x99.large"
		Expect(estimate(cluster).Warnings).To(ConsistOf(ContainSubstring("no price for 1 of the pools' nodes, such as a (x99.large")))
	})

	Context("with a node that is being deleted", func() {
		BeforeEach(func() {
			pool.Spec.Disruption.ConsolidateAfter = karpv1.Never
			cluster.Nodes[0].DeletionTimestamp = &metav1.Time{Time: Now}
			With(cluster.Pods[0], Avoiding("b", corev1.LabelHostname), Avoiding("c", corev1.LabelHostname))
		})

		It("launches for its pods", func() {
			report := estimate(cluster)
			Expect(report.Settled.Hourly).To(about(2*xlarge + large))
			Expect(podsOn(report.After)).To(Equal(3))
		})

		It("uses a replacement that is on its way", func() {
			model := Node("coming", pool, "m5.xlarge", zone)
			delete(model.Labels, karpv1.InitializedLabelKey)
			cluster.NodeClaims = append(cluster.NodeClaims, &karpv1.NodeClaim{
				ObjectMeta: model.ObjectMeta, Spec: karpv1.NodeClaimSpec{NodeClassRef: pool.Spec.Template.Spec.NodeClassRef},
			})
			Expect(estimate(cluster).After).To(HaveExactElements(HaveField("Name", "b"), HaveField("Name", "c"), And(HaveField("Name", "coming"), HaveField("Pods", 1))))
		})

		It("does not pass off a stranded pod as a saving", func() {
			With(cluster.Pods[0], Selecting("no", "such"))
			Expect(estimate(cluster).Warnings).To(ConsistOf(ContainSubstring("find no other, 1 in all, such as default/a")))
		})
	})

	It("has a finite floor beside a pod that no new node could hold", func() {
		cluster.Nodes[0].Labels["pet"] = "yes"
		With(cluster.Pods[0], Selecting("pet", "yes"))
		report := estimate(cluster)
		Expect(report.Settled.Hourly).To(about(xlarge))
		Expect(report.Floor.Hourly).To(about(large))
	})

	It("uses a capacity reservation no more than it allows", func() {
		*pool = *Pool("general", OfTypes("m5.large", "m5.xlarge"), Allowing(karpv1.CapacityTypeLabelKey, "on-demand", "reserved"), Budgets(karpv1.Budget{Nodes: "1"}))
		Reserve(cluster, "cr-1", "m5.large", zone, 1)
		for _, pod := range cluster.Pods {
			With(pod, HostPort(80, corev1.ProtocolTCP, ""))
		}
		Expect(lo.CountValuesBy(estimate(cluster).After, func(n savings.Node) string { return n.CapacityType })).To(Equal(map[string]int{"reserved": 1, "on-demand": 2}))
	})

	It("gives a pool a floor of its own instance types", func() {
		dear := Pool("dear", OfTypes("m5.xlarge"), Allowing(karpv1.CapacityTypeLabelKey, "on-demand"), Allowing(awsv1.InstanceCPULabelKey, "4"))
		dear.Spec.Disruption.ConsolidateAfter = karpv1.Never
		cluster = Cluster(pool, dear, Node("a", dear, "m5.xlarge", zone), Pod("a", Size("500m", "1Gi"), On("a")))
		report := estimate(cluster)
		Expect(report.Pools).To(ConsistOf(HaveField("Floor.Hourly", about(xlarge))))
		Expect(report.Floor.Hourly).To(about(large))
	})

	It("refuses a cluster with no node of a pool", func(ctx SpecContext) {
		_, err := savings.Estimate(ctx, Cluster(pool, Pod("a")), options, func(int, float64) {})
		Expect(err).To(MatchError(ContainSubstring("no node belongs to a NodePool")))
	})
})

var _ = DescribeTable("a halved cluster keeps every pod, overfills no node, and ends between its floor and today's cost",
	func(ctx SpecContext, workload Workload, seed int) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		cluster := workload(100, random)
		Apply(cluster, provision.Plan(ctx, cluster, provision.Options{}), 0)
		cluster.Pods = slices.DeleteFunc(cluster.Pods, func(pod *corev1.Pod) bool {
			return metav1.GetControllerOf(pod).Kind != "DaemonSet" && random.IntN(2) == 0
		})
		report := estimate(cluster)
		Expect(report.Today.Hourly).To(BeNumerically("~", HourlyCost(cluster), 1e-4))
		Expect(report.Settled.Hourly).To(BeNumerically("<", report.Today.Hourly))
		Expect(report.Floor.Hourly).To(And(BeNumerically(">", 0), BeNumerically("<=", report.Settled.Hourly)))
		Expect(podsOn(report.After)).To(Equal(podsOn(report.Before)))
		Expect(report.After).To(HaveEach(And(HaveField("CPU", BeNumerically("<=", 1)), HaveField("Memory", BeNumerically("<=", 1)))))
		Expect(report.Blocked).To(HaveLen(report.Settled.Nodes))
	},
	Entry("of services", Services, 1), Entry("on spot", SpotServices, 2), Entry("of jobs", Jobs, 3), Entry("on GPUs", Training, 4),
)
