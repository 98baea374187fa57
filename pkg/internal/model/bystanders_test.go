package model_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

// prospects lists what each pod that may need a place would meet on each node.
func prospects(snap *model.Snapshot) (lines []string) {
	counts := func(counter *model.Counter) string {
		return fmt.Sprint(counter.Key.Label, counter.Total, lo.Map(snap.Nodes, func(node *model.Node, _ int) int32 { return counter.At(node) }))
	}
	for _, pod := range slices.Concat(snap.Pods, snap.DaemonSets) {
		if pod.Node != nil && !pod.Node.Deleting {
			continue
		}
		// A count is read only through a rule, so of the other counters only the key matters.
		met := lo.Map(pod.Class.Counters, func(counter *model.Counter, _ int) string { return counter.Key.Label })
		for _, rule := range pod.Class.Rules {
			met = append(met, fmt.Sprint(rule.Cause, rule.Subject, rule.Self, rule.Mirror, counts(rule.Counter)))
		}
		slices.Sort(met)
		lines = append(lines, fmt.Sprint(pod.Name, pod.Class.Requests, met))
	}
	for _, node := range snap.Nodes {
		_, due := node.Subnet()
		lines = append(lines, fmt.Sprint(node.Name, snap.Schema, node.Free, due))
	}
	return lines
}

func crowdedCluster(random *rand.Rand) *model.Cluster {
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	app := func() string { return fmt.Sprint("app", random.IntN(6)) }
	selector := func() *metav1.LabelSelector {
		by := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
			return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: values}}}
		}
		return []*metav1.LabelSelector{
			App(app()), App(app()), {MatchLabels: map[string]string{"tier": "front", "app": app()}}, {MatchLabels: map[string]string{"tier": "front"}},
			by("In", app(), app()), by("NotIn", app()), by("Exists"), {}, nil,
		}[random.IntN(9)]
	}
	term := func(t *corev1.PodAffinityTerm) {
		t.LabelSelector = selector()
		switch random.IntN(4) {
		case 0:
			t.Namespaces = []string{pick("default", "other", "third")}
		case 1:
			t.NamespaceSelector = &metav1.LabelSelector{}
		}
	}
	traits := func() []PodOption {
		options := []PodOption{Labelled("app", app()), Namespace(pick("default", "other", "third")), Size(pick("100m", "300m"), "128Mi")}
		for range random.IntN(3) {
			choices := []PodOption{
				Labelled("tier", "front"), HostNetwork, HostPort(80, "TCP", ""), Size("100m", "1Gi", "example.com/device", "1"), Mounting("one"),
				Avoiding("", pick(Zone, Host), term), Near("", Zone, term), RatherAvoiding(app(), Zone),
				Spread(pick(Zone, Host), func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = selector() }),
			}
			options = append(options, choices[random.IntN(len(choices))])
		}
		return options
	}

	pool := Pool("general")
	cluster := Cluster(pool, StorageClass(), Claim("one"), Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", A), Node("c", pool, "m5.large", B))
	AddSubnet(cluster, "subnet-a", A, 100)
	if random.IntN(4) == 0 {
		cluster.Nodes[0].DeletionTimestamp = &metav1.Time{Time: Now}
	}
	if random.IntN(3) == 0 {
		Add(cluster, DaemonSet("agent", traits()...))
	}
	Add(cluster, Replicas("waiting", 1+random.IntN(2), traits()...))
	for set := range 10 {
		for _, pod := range Replicas(fmt.Sprint("set", set), 1+random.IntN(3), traits()...) {
			Add(cluster, With(pod, On(pick("a", "b", "b", "c", "c", "gone"))))
			pod.Status.StartTime = &metav1.Time{Time: Now.Add(time.Duration(random.IntN(3)-1) * time.Hour)}
			if random.IntN(12) == 0 {
				Terminating(pod)
			}
		}
	}
	return cluster
}

var _ = Describe("A snapshot for the demand", func() {
	It("shows the pods that need a place all that a whole one does, with fewer pods", func() {
		listed, all := 0, 0
		for seed := range uint64(1500) {
			cluster := crowdedCluster(rand.New(rand.NewPCG(seed, 0)))
			brief, whole := model.ForDemand(cluster), model.New(cluster)
			Expect(prospects(brief)).To(Equal(prospects(whole)), "seed %d", seed)
			listed, all = listed+len(brief.Pods), all+len(whole.Pods)
		}
		Expect(listed).To(BeNumerically("<", all*3/4))
	})

	It("lists the pods of a node that a move is emptying", func() {
		pool := Pool("general")
		node := Node("a", pool, "m5.large", A)
		cluster := Cluster(pool, node, Pod("web", On("a")))
		Expect(model.ForDemand(cluster).Pods).To(BeEmpty())

		node.Spec.ProviderID = "aws:///i-1"
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "claim"}, Status: karpv1.NodeClaimStatus{ProviderID: node.Spec.ProviderID}}
		cluster.NodeClaims, cluster.Leaving = []*karpv1.NodeClaim{claim}, map[string]bool{"claim": true}
		Expect(model.ForDemand(cluster).Pods).To(HaveLen(1))
	})
})
