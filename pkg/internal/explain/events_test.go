package explain_test

import (
	"context"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var update = flag.Bool("update", false, "rewrite testdata/events.golden")

func TestExplain(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Explain")
}

func rejectionIn(cluster *model.Cluster) plan.Unschedulable {
	GinkgoHelper()
	result := provision.Plan(context.Background(), cluster, provision.Options{})
	Expect(result.Unschedulable).NotTo(BeEmpty())
	return result.Unschedulable[0]
}

// declaredCauses reads the constants of the type plan.Cause from their source.
func declaredCauses() (causes []string) {
	for _, path := range lo.Must(filepath.Glob("../../plan/*.go")) {
		ast.Inspect(lo.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0)), func(node ast.Node) bool {
			if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == "Cause" {
				causes = append(causes, lo.Must(strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)))
			}
			return true
		})
	}
	return causes
}

// fixOf returns what follows the cause, without the names that it quotes.
func fixOf(sentence string) string {
	fix, _, _ := strings.Cut(sentence[strings.LastIndex(sentence, "; ")+1:], `"`)
	return fix
}

var _ = Describe("the event of a pod without a place", func() {
	const golden = "testdata/events.golden"

	It("is as in the golden file", func() {
		var text strings.Builder
		for _, scene := range Rejections() {
			rejection := rejectionIn(scene.Cluster(Short))
			fmt.Fprintf(&text, "%s: %s\n  %s\n", rejection.Cause, scene.Name, rejection.Reason)
		}
		if *update {
			Expect(os.WriteFile(golden, []byte(text.String()), 0o644)).To(Succeed())
		}
		Expect(strings.Split(text.String(), "\n")).To(BeComparableTo(strings.Split(string(lo.Must(os.ReadFile(golden))), "\n")))
	})

	It("has a golden case for every cause", func() {
		text, causes := "\n"+string(lo.Must(os.ReadFile(golden))), declaredCauses()
		Expect(causes).To(ContainElement(string(plan.CauseTaint)))
		for _, cause := range causes {
			Expect(text).To(ContainSubstring("\n"+cause+": "), "add a scene with the cause %s to plantest.Rejections", cause)
		}
	})

	for _, scene := range Rejections() {
		It("keeps cause and fix within 256 characters, with 50 pools and long names: "+scene.Name, func() {
			usual, crowded := rejectionIn(scene.Cluster(Short)), scene.Cluster(Long)
			for i := 0; len(crowded.NodePools) > 0 && len(crowded.NodePools) < 50; i++ {
				twin := crowded.NodePools[i].DeepCopy()
				twin.Name = fmt.Sprintf("%s%02d", twin.Name[:len(twin.Name)-2], i)
				// A twin with room of its own would take the pod.
				for name := range twin.Spec.Limits {
					twin.Spec.Limits[name] = Resources("cpu", "1")["cpu"]
				}
				Add(crowded, twin)
			}
			rejection := rejectionIn(crowded)
			Expect(rejection.Cause).To(Equal(usual.Cause))
			Expect(len(rejection.Reason)).To(BeNumerically("<=", 256))
			Expect(usual.Reason).To(ContainSubstring("; "))
			Expect(fixOf(rejection.Reason)).To(Equal(fixOf(usual.Reason)))
			Expect(rejection.Reason).To(HavePrefix(usual.Reason[:7]))
		})
	}

	It("keeps the end of a back-off's sentence, however long the last failure's cause", func() {
		pool := Pool(Long("p"))
		cluster := Cluster(pool, Pod("web"))
		var failed poolbackoff.Record
		for _, name := range []string{"a", "b", "c"} {
			failed = failed.With(&karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}, strings.Repeat("did not join ", 20), cluster.Now)
		}
		failed.Store(pool)
		snap := model.New(cluster)
		snap.ApplyCaps(cluster, model.Caps{})
		why := explain.Unschedulable(supply.New(snap, snap.Classes, supply.Options{}), snap.Pods[0].Class)
		Expect(why.Prefixf("Pod default/web has nowhere to go. ").String()).To(And(ContainSubstring("...; from "), HaveSuffix("it tries one at a time")))
	})

	It("has one key while usage moves, and another once the limit does", func() {
		limited := func(limit, size string) plan.Unschedulable {
			pool := Pool("p", Limits("cpu", limit))
			return rejectionIn(Cluster(pool, Node("n", pool, size, A), Pod("web", Size("12", "1Gi"))))
		}
		Expect(limited("9", "m5.large").Reason).NotTo(Equal(limited("9", "m5.xlarge").Reason))
		Expect(limited("9", "m5.large").Key).To(Equal(limited("9", "m5.xlarge").Key))
		Expect(limited("9", "m5.large").Key).NotTo(Equal(limited("10", "m5.large").Key))

		inSubnet := func(id string, free int) plan.Unschedulable {
			cluster := Cluster(Pool("p", Allowing(Zone, A)), VPCCNI(), Pod("web"))
			AddSubnet(cluster, id, A, free)
			return rejectionIn(cluster)
		}
		Expect(inSubnet("subnet-1", 3).Reason).NotTo(Equal(inSubnet("subnet-1", 12).Reason))
		Expect(inSubnet("subnet-1", 3).Key).To(Equal(inSubnet("subnet-1", 12).Key))
		Expect(inSubnet("subnet-1", 3).Key).NotTo(Equal(inSubnet("subnet-2", 3).Key))
	})
})

var _ = Describe("warnings", func() {
	pool := Pool("general")

	DescribeTable("name a rule that cannot do what was meant",
		func(want string, objects ...any) {
			snap := model.New(Cluster(objects...))
			stock := supply.New(snap, snap.Classes, supply.Options{})
			_, cuts := supply.Narrowing(snap.Pools[0])
			all := lo.Flatten([][]string{explain.RuleWarnings(stock, snap.Pods), explain.DaemonWarnings(stock), explain.PoolWarnings(stock.NodePools[0], cuts)})
			Expect(strings.Join(all, "\n")).To(Equal(want))
		},
		Entry("none for sound rules", "", pool, DaemonSet("agent"), Pod("web", Spread(Zone), Avoiding("web", Host), HostPort(80, "", ""))),
		Entry("a spread that misses its own pods",
			"The topology spread of pod default/web selects app=web, which the pod itself lacks, so its replicas are not spread; select the pod's own labels",
			pool, Pod("web", Spread(Zone), Labelled("app", "shop"))),
		Entry("an unknown key",
			`The pod anti-affinity of pod default/web has the topologyKey kubernetes.io/zone, which no NodePool sets, so it does nothing on new nodes; did you mean "topology.kubernetes.io/zone"?`,
			pool, Pod("web", Avoiding("web", "kubernetes.io/zone"))),
		Entry("an unknown key that binds",
			"The topology spread of pod default/web has the topologyKey rack, which no NodePool sets, so no new node can take the pod; correct the key or add it to a pool",
			pool, Pod("web", Spread("rack"))),
		Entry("a deprecated key",
			"The topology spread of pod default/web has the deprecated topologyKey failure-domain.beta.kubernetes.io/zone, which nodes may cease to carry; use topology.kubernetes.io/zone",
			pool, Pod("web", Spread(corev1.LabelFailureDomainBetaZone))),
		Entry("a DaemonSet that is too large",
			`DaemonSet default/agent fits no node: where it would run, NodePool "general" has no instance type with enough cpu for DaemonSet default/agent; lower the requests or allow larger types`,
			pool, DaemonSet("agent", Size("64", "1Gi"), Selecting(Zone, A))),
		Entry("a DaemonSet that lacks a toleration", "DaemonSet default/agent fits no node: it does not tolerate the taint gpu:NoSchedule; add a toleration",
			pool, Pool("gpu", Tainted("gpu", corev1.TaintEffectNoSchedule)), DaemonSet("agent", Selecting("pool", "gpu"))),
		Entry("a DaemonSet with a misspelt selector", `DaemonSet default/agent fits no node: it selects pol=general; did you mean "pool"?`,
			pool, DaemonSet("agent", Selecting("pol", "general"))),
		Entry("none for a DaemonSet of another system", "", pool, DaemonSet("agent", Selecting(corev1.LabelOSStable, "windows"))),
		Entry("none for a DaemonSet of a node outside the pools", "",
			pool, Node("n", nil, "m5.large", A), DaemonSet("agent", Selecting(Host, "n"))),
		Entry("one misspelt family of two", `NodePool "general" allows c6ii for karpenter.k8s.aws/instance-family, which nothing on offer has; did you mean "c6i"?`,
			Pool("general", Allowing(awsv1.InstanceFamilyLabelKey, "m5", "c6ii"))),
	)
})
