package executor

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = It("names a claim so that the name can be a taint's value", func() {
	Expect(claimName("web", "abcde")).To(Equal("web-abcde"))
	long := claimName(strings.Repeat("a", 56)+".bcdefg", "abcde")
	Expect(validation.IsValidLabelValue(long)).To(BeEmpty())
	Expect(validation.IsDNS1123Subdomain(long)).To(BeEmpty())
})

var _ = It("narrows a pool's requirements to the plan's choices", func() {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	Expect(yaml.Unmarshal([]byte(`
- {key: team, operator: In, values: [a, b]}
- {key: beta.kubernetes.io/instance-type, operator: Exists, minValues: 2}
- {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["2"]}
- {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["9"]}`), &pool.Spec.Template.Spec.Requirements)).To(Succeed())
	claim := newClaim(nodeclass.Cloud, "web-abcde", pool, plan.Launch{
		Offering:  plan.Offering{InstanceType: "m5.xlarge", Zone: "a", CapacityType: "spot"},
		Fallbacks: []plan.Offering{{InstanceType: "c5.xlarge", Zone: "a", CapacityType: "spot"}},
		Labels:    map[string]string{"team": "b"},
	}, nil)
	Expect(claim.Labels).To(HaveKeyWithValue("team", "b"))
	Expect(yaml.Marshal(claim.Spec.Requirements)).To(MatchYAML(`
- {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
- {key: karpenter.sh/nodepool, operator: In, values: [web]}
- {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m5.xlarge], minValues: 2}
- {key: team, operator: In, values: [b]}
- {key: topology.kubernetes.io/zone, operator: In, values: [a]}
- {key: karpenter.k8s.aws/instance-cpu, operator: Gte, values: ["3"]}
- {key: karpenter.k8s.aws/instance-cpu, operator: Lte, values: ["8"]}`))
})

func placing(claim string, pods ...string) plan.Plan {
	return plan.Plan{Place: []plan.Placement{{NodeClaim: claim, Pods: pods}}}
}

var _ = DescribeTable("the records that a plan rewrites",
	func(decided plan.Plan, want map[string][]string) {
		cluster := &model.Cluster{}
		for _, name := range []string{"booting", "reserved", "open"} {
			claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: karpv1.NodeClaimStatus{ProviderID: name}}
			node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: name}}
			if name == "booting" {
				annotations.SetPods(claim, []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "b"}}})
			} else {
				claim.Status.Conditions = []metav1.Condition{{Type: karpv1.ConditionInitialized, Status: metav1.ConditionTrue}}
			}
			nomination.SetStage(node, name, lo.Ternary(name == "open", nomination.Open, nomination.Tainted))
			cluster.NodeClaims, cluster.Nodes = append(cluster.NodeClaims, claim), append(cluster.Nodes, node)
		}
		Expect(lo.SliceToMap(amendments(cluster, &decided), func(a amendment) (string, []string) { return a.claim.Name, a.pods })).To(Equal(want))
	},
	Entry("are none if nothing changed", placing("booting", "ns/b", "ns/a"), map[string][]string{}),
	Entry("are none if a pod has only bound", placing("booting", "ns/a"), map[string][]string{}),
	Entry("are none for a node that is ready and open", placing("open", "ns/c"), map[string][]string{}),
	Entry("include one that gains a pod", placing("booting", "ns/a", "ns/c"), map[string][]string{"booting": {"ns/a", "ns/c"}}),
	Entry("include both ends of a move", placing("reserved", "ns/a"), map[string][]string{"booting": nil, "reserved": {"ns/a"}}),
	Entry("include one whose pod gets a new node", plan.Plan{Launch: []plan.Launch{{Pods: []string{"ns/a"}}}}, map[string][]string{"booting": nil}),
)

var _ = It("keeps the node and the fix in a stalled claim's message, however long the names", func() {
	taint := corev1.Taint{Key: strings.Repeat("r", 300), Effect: corev1.TaintEffectNoSchedule}
	node := plantest.Node(strings.Repeat("n", 253), nil, "m5.large", plantest.A, func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{taint} })
	claim := &karpv1.NodeClaim{Spec: karpv1.NodeClaimSpec{StartupTaints: node.Spec.Taints}, Status: karpv1.NodeClaimStatus{NodeName: node.Name, Conditions: []metav1.Condition{
		{Type: karpv1.ConditionRegistered, Status: metav1.ConditionTrue}, {Type: karpv1.ConditionInitialized, Status: metav1.ConditionUnknown},
	}}}
	overdue := claim.CreationTimestamp.Add(stallAge)
	Expect(stallMessage(claim, node, overdue.Add(-1))).To(BeEmpty())
	Expect(stallMessage(claim, node, overdue)).To(And(HaveLen(256), MatchRegexp(`node n+\.\.\.n+, .* taint r+\.\.\.r+:NoSchedule; check the agent that should remove it$`)))
	Expect(stallMessage(claim, nil, overdue)).To(HaveSuffix("it has not joined the cluster; see the conditions of its NodeClaim"))
	claim.Status.Conditions[1].Status = metav1.ConditionTrue
	Expect(stallMessage(claim, node, overdue)).To(BeEmpty())
})
