package diagnose_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/diagnose"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var update = flag.Bool("update", false, "rewrite testdata/remedies.golden")

var price = regexp.MustCompile(`, \$\S+ an hour`)

func TestDiagnose(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Diagnose")
}

func podIn(cluster *model.Cluster, name string) *diagnose.PodReport {
	GinkgoHelper()
	report, err := diagnose.Pod(context.Background(), cluster, name, "", provision.Options{})
	Expect(err).NotTo(HaveOccurred())
	return report
}

// stranded reports on the last pod that has no place.
func stranded(cluster *model.Cluster) *diagnose.PodReport {
	GinkgoHelper()
	left := provision.Plan(context.Background(), cluster, provision.Options{}).Unschedulable
	Expect(left).NotTo(BeEmpty())
	report := podIn(cluster, left[len(left)-1].Pod)
	Expect(report).To(And(HaveField("State", diagnose.Unschedulable), HaveField("Reason", left[len(left)-1].Reason)))
	return report
}

func remedies(report *diagnose.PodReport) []string {
	return lo.Map(report.Remedies, func(remedy diagnose.Remedy, _ int) string {
		return strings.Join(lo.Map(remedy.Changes, func(c diagnose.Change, _ int) string { return c.Name + ": " + c.Action }), " + ")
	})
}

func steps(funnel diagnose.Funnel) []string {
	return lo.FilterMap(funnel.Steps, func(step diagnose.Step, _ int) (string, bool) {
		return fmt.Sprintf("%s: %d types, %d offerings", step.Rule, step.TypesLeft, step.OfferingsLeft), step.OfferingsRemoved > 0
	})
}

func objectsOf(cluster *model.Cluster) string {
	return string(lo.Must(json.Marshal([]any{cluster.Pods, cluster.NodePools, cluster.Subnets})))
}

var _ = Describe("a pod", func() {
	pool := Pool("general")

	It("has the golden remedies for every kind of rejection, and the cluster is left as it was", func() {
		const golden = "testdata/remedies.golden"
		var text strings.Builder
		for _, scene := range Rejections() {
			cluster := scene.Cluster(Short)
			before := objectsOf(cluster)
			report := stranded(cluster)
			Expect(objectsOf(cluster)).To(Equal(before), scene.Name)
			fmt.Fprintln(&text, scene.Name)
			for _, funnel := range report.Pools {
				if report.Cause != plan.CausePreemption {
					Expect(funnel.Cheapest).To(BeNil(), "%s: the rules must agree with the planner", scene.Name)
					fmt.Fprintf(&text, "  %s ends at: %s\n", funnel.NodePool, lo.LastOr(funnel.Steps, diagnose.Step{Rule: "its class"}).Rule)
				}
			}
			for i, remedy := range remedies(report) {
				fmt.Fprintf(&text, "  - %s => %s\n", remedy, price.ReplaceAllString(report.Remedies[i].Result, ""))
			}
		}
		if *update {
			Expect(os.WriteFile(golden, []byte(text.String()), 0o644)).To(Succeed())
		}
		Expect(strings.Split(text.String(), "\n")).To(BeComparableTo(strings.Split(string(lo.Must(os.ReadFile(golden))), "\n")))
	})

	It("sees each rule remove its share", func() {
		report := podIn(Cluster(Pool("general", Limits("cpu", "10")), Pod("web", Size("3", "1Gi"), Selecting(Zone, B))), "web")
		Expect(report.State).To(Equal(diagnose.Placed))
		Expect(steps(report.Pools[0])).To(Equal([]string{
			"requirement node.kubernetes.io/instance-type In [m5.large, m5.xlarge, m5.2xlarge, ...]: 4 types, 24 offerings",
			"requirement karpenter.sh/capacity-type=on-demand: 4 types, 12 offerings",
			"selector topology.kubernetes.io/zone=us-west-2b: 4 types, 4 offerings",
			"request of 3 cpu: 3 types, 3 offerings",
			"limit of 10 cpu, 0 in use: 2 types, 2 offerings",
		}))
		Expect(report.Pools[0].Steps[1].TypesRemoved).To(Equal(report.Pools[0].Steps[0].TypesLeft - 4))
		Expect(report.Pools[0].Cheapest).To(And(HaveField("InstanceType", "m5.xlarge"), HaveField("Zone", B)))
		Expect(report.Remedies).To(BeEmpty())
	})

	It("hears why each node refuses it", func() {
		data := Pool("data", Tainted("data", corev1.TaintEffectNoSchedule))
		cluster := Cluster(pool, data,
			Node("tainted", data, "m5.2xlarge", A), Node("far", pool, "m5.2xlarge", B), Node("roomy", pool, "m5.2xlarge", A),
			Node("small-1", pool, "m5.large", A), Node("small-2", pool, "m5.large", A), Pod("filler", On("small-1")),
			Node("taken", pool, "m5.2xlarge", A), Pod("db", On("taken")),
			Node("going", pool, "m5.2xlarge", A, func(node *corev1.Node) { node.DeletionTimestamp = new(node.CreationTimestamp) }),
			Pod("web", Size("3", "1Gi"), Selecting(Zone, A), Avoiding("db", Host)))
		report := podIn(cluster, "web")
		Expect(report.Reason).To(Equal("The pod gets room on node roomy"))
		Expect(report.Nodes).To(Equal([]diagnose.Verdict{
			{Fits: true, Reason: "fits", Nodes: []string{"roomy"}},
			{Reason: "no room for 3 cpu (small-2 has most, 1930m)", Nodes: []string{"small-1", "small-2"}},
			{Reason: "not selected by topology.kubernetes.io/zone=us-west-2a", Nodes: []string{"far"}},
			{Reason: "being removed", Nodes: []string{"going"}},
			{Reason: "untolerated taint data:NoSchedule", Nodes: []string{"tainted"}},
			{Reason: "anti-affinity to app=db by kubernetes.io/hostname (pod default/db on taken)", Nodes: []string{"taken"}},
		}))
	})

	It("gets two changes where neither is enough", func() {
		tainted := Pool("data", Tainted("data", corev1.TaintEffectNoSchedule))
		Expect(remedies(stranded(Cluster(tainted, Pod("web", Selecting("pol", "data")))))[0]).To(Equal(
			"default/web: tolerate the taint data:NoSchedule + default/web: change the selector pol=data to pool=data"))
	})

	It("gets a limit that holds the pods ahead of it too", func() {
		limited := Pool("general", OfTypes("m5.large"), Limits("cpu", "2"))
		Expect(remedies(stranded(Cluster(limited, Replicas("web", 5, Size("1500m", "1Gi")))))).To(ConsistOf("general: raise spec.limits.cpu from 2 to 10"))
	})

	It("gets no change that would cost another pod its place", func() {
		limited := Pool("general", OfTypes("m5.large"), Limits("cpu", "2"), Tainted("x", corev1.TaintEffectNoSchedule))
		cluster := Cluster(limited, Pod("other", Size("1500m", "1Gi"), Tolerating("x")), Pod("web", Size("1500m", "1Gi"), Priority(9)))
		Expect(remedies(stranded(cluster))).To(ConsistOf("default/web: tolerate the taint x:NoSchedule + general: raise spec.limits.cpu from 2 to 4"))
	})

	It("gets a bound moved only as far as it needs", func() {
		small := Pool("general", OfTypes(), Allowing(awsv1.InstanceFamilyLabelKey, "m5"),
			Require(karpv1.Requirement{Key: awsv1.Group + "/instance-cpu", Operator: corev1.NodeSelectorOpLt, Values: []string{"9"}}))
		Expect(remedies(stranded(Cluster(small, Pod("web", Size("20", "1Gi")))))).To(ContainElement(
			"general: change the requirement karpenter.k8s.aws/instance-cpu Lt [9] to Lt 33"))
	})

	It("gets the nearest of several affinity terms mended", func() {
		both := Term("pool", "In", "other")
		both.MatchExpressions = append(both.MatchExpressions, Term("unit", "Exists").MatchExpressions...)
		Expect(remedies(stranded(Cluster(pool, Pod("web", Requiring(both, Term("pool", "In", "generl"))))))[0]).To(Equal(
			"default/web: change the selector pool=generl to pool=general"))
	})

	DescribeTable("that needs no node says why",
		func(state diagnose.State, words string, option PodOption) {
			report := podIn(Cluster(pool, Node("node", pool, "m5.large", A), Pod("web", option)), "default/web")
			Expect(report).To(And(HaveField("State", state), HaveField("Reason", ContainSubstring(words))))
		},
		Entry("running", diagnose.Bound, "on node node", On("node")),
		Entry("on an unknown node", diagnose.Ignored, "node gone, which does not exist", On("gone")),
		Entry("of a DaemonSet", diagnose.Ignored, "DaemonSet", OwnedBy("DaemonSet", "agent")),
		Entry("deleted", diagnose.Ignored, "being deleted", PodOption(Terminating)),
		Entry("gated", diagnose.Ignored, "gate quota", PodOption(func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} })),
	)

	It("is found by name alone, unless that is ambiguous", func(ctx SpecContext) {
		cluster := Cluster(pool, Pod("web", Namespace("a")), Pod("web", Namespace("b")), Replicas("api", 2))
		find := func(name, namespace string) (*diagnose.PodReport, error) {
			return diagnose.Pod(ctx, cluster, name, namespace, provision.Options{})
		}
		Expect(find("web", "b")).To(HaveField("Pod", "b/web"))
		Expect(find("api-1", "b")).To(HaveField("Pod", "default/api-1"))
		Expect(find("web", "")).Error().To(MatchError(ContainSubstring("give the namespace too, as in a/web")))
		Expect(find("api", "")).Error().To(MatchError(`there is no pod "api"; did you mean "default/api-0"?`))
	})
})

var _ = Describe("a node", func() {
	pool := Pool("general")
	nodeOne := func(objects ...any) *diagnose.NodeReport {
		GinkgoHelper()
		report, err := diagnose.Node(context.Background(), Cluster(objects...), "one", disrupt.Options{MinSaving: disrupt.DefaultMinSaving})
		Expect(err).NotTo(HaveOccurred())
		return report
	}

	It("names what keeps it, and where its pods could go", func() {
		report := nodeOne(pool, Node("one", pool, "m5.4xlarge", A), Node("two", nil, "m5.large", A),
			Pod("bare", On("one")), Pod("big", On("one"), Size("4", "1Gi"), OwnedBy("ReplicaSet", "big")))
		Expect(report).To(And(HaveField("State", diagnose.Stays), HaveField("Cause", plan.HoldUnknown), HaveField("Reason", HavePrefix("Pod default/bare has no controller"))))
		Expect(report.Requested.Cpu().String()).To(Equal("4100m"))
		Expect(report.Pods).To(Equal([]diagnose.NodePod{
			{Pod: "default/bare", Elsewhere: []diagnose.Verdict{{Fits: true, Reason: "fits", Nodes: []string{"two"}}}},
			{Pod: "default/big", Elsewhere: []diagnose.Verdict{{Reason: "no room for 4 cpu (two has most, 1930m)", Nodes: []string{"two"}}}},
		}))
	})

	It("names its replacement and the saving", func() {
		report := nodeOne(pool, Node("one", pool, "m5.4xlarge", A), Replicas("web", 1, On("one")))
		Expect(report.State).To(Equal(diagnose.Removed))
		Expect(report.Reason).To(MatchRegexp(`as Underutilized, and launches m5.large .*; that saves \$0.6720 an hour$`))
	})

	It("is not Stowage's without a pool", func() {
		Expect(nodeOne(pool, Node("one", nil, "m5.large", A)).State).To(Equal(diagnose.Ignored))
		Expect(nodeOne(Node("one", pool, "m5.large", A)).Reason).To(ContainSubstring(`NodePool "general", which does not exist`))
	})
})

var _ = Describe("a pool", func() {
	poolIn := func(objects ...any) *diagnose.PoolReport {
		GinkgoHelper()
		report, err := diagnose.Pool(Cluster(objects...), "general", provision.Options{})
		Expect(err).NotTo(HaveOccurred())
		return report
	}

	It("lists what is left beside its DaemonSets", func() {
		report := poolIn(Pool("general", Allowing(Zone, A, B, "us-west-2x")), DaemonSet("agent", Size("3", "1Gi")))
		Expect(report.State).To(Equal(diagnose.Launchable))
		Expect(steps(report.Funnel)[2:]).To(Equal([]string{
			"requirement topology.kubernetes.io/zone In [us-west-2a, us-west-2b, us-west-2x]: 4 types, 8 offerings", "room for DaemonSets: 3 types, 6 offerings",
		}))
		Expect(report.InstanceTypes).To(ConsistOf("m5.xlarge", "m5.2xlarge", "m5.4xlarge"))
		Expect(report.Zones).To(ConsistOf(A, B))
		Expect(report.MostRoom.Cpu().String()).To(Equal("12890m"))
		Expect(report.Warnings).To(ConsistOf(ContainSubstring("allows us-west-2x")))
	})

	It("is exhausted at its limit", func() {
		limited := Pool("general", Limits("cpu", "3"))
		Expect(poolIn(limited, Node("one", limited, "m5.large", A))).To(And(
			HaveField("State", diagnose.Exhausted), HaveField("Reason", HaveSuffix("limit of 3 cpu, 2 in use"))))
	})

	It("is idle with a misspelt family", func() {
		Expect(poolIn(Pool("general", Allowing(awsv1.InstanceFamilyLabelKey, "M5")))).To(And(
			HaveField("State", diagnose.Idle), HaveField("Reason", HaveSuffix(`did you mean "m5"?`))))
	})
})
