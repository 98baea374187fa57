package fidelity_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

const (
	rack    = "rack"
	ebsZone = "topology.ebs.csi.aws.com/zone"
)

var zones = []string{A, B, C}

// generator builds a scene for comparing accepted nodes. Names and values come from
// small sets, so that pods often meet each other's rules.
type generator struct {
	dice
	objects scene
	nodes   []string
	// claims holds, by namespace, the claims that pods may share.
	claims map[string][]claim
}

func probedScene(d dice) scene {
	g := &generator{dice: d, claims: map[string][]claim{}}
	for i := range d.between(8, 20) {
		g.addNode(fmt.Sprint("node-", i))
	}
	g.addStorage()
	for i := range d.between(2, 3) * len(g.nodes) {
		g.objects = append(g.objects, g.tenant(fmt.Sprint("tenant-", i)))
	}
	for i := range probesPerCluster {
		g.objects = append(g.objects, g.probe(fmt.Sprint("probe-", i)))
	}
	return g.objects
}

func (g *generator) addNode(name string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	label := func(chance int, key, value string) {
		if g.percent(chance) {
			node.Labels[key] = value
		}
	}
	if zone := one(g.dice, zones...); g.percent(90) {
		node.Labels[Zone] = zone
		label(90, ebsZone, zone)
		label(50, corev1.LabelFailureDomainBetaZone, zone)
	}
	// Two nodes can have one hostname label.
	label(95, Host, one(g.dice, name, name, name, name, name, name, "twin"))
	label(75, rack, one(g.dice, "1", "2", "3", "10", ""))
	label(70, "disk", one(g.dice, "ssd", "hdd"))

	for _, key := range []string{"dedicated", "flaky"} {
		if g.percent(13) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: one(g.dice, "", "x", "y"), Effect: g.effect()})
		}
	}
	if g.percent(6) {
		cordon(node)
	}
	node.Status.Allocatable = Resources("cpu", one(g.dice, "2", "3500m", "4", "8"), "memory", one(g.dice, "4Gi", "8Gi", "16G"),
		"pods", one(g.dice, "3", "8", "110", "110", "110", "110", "110", "110", "110", "110"), "ephemeral-storage", "20Gi")
	if g.percent(40) {
		node.Status.Allocatable[GPU] = Resources(GPU, one(g.dice, "1", "2"))[GPU]
	}
	node.Status.Capacity = node.Status.Allocatable
	g.objects, g.nodes = append(g.objects, node, g.csiNode(name)), append(g.nodes, name)
}

// cordon also adds the taint that the node controller does at once. The simulator counts
// on that taint before it is there, which only nodeTaintsPolicy Honor can tell.
func cordon(node *corev1.Node) {
	node.Spec.Unschedulable = true
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

func (d dice) effect() corev1.TaintEffect {
	return one(d, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
}

func (d dice) toleration() corev1.Toleration {
	toleration := corev1.Toleration{Key: one(d, "dedicated", "dedicated", "flaky", "flaky", corev1.TaintNodeUnschedulable, "")}
	if toleration.Key == "" || d.percent(50) {
		toleration.Operator = corev1.TolerationOpExists
	} else {
		toleration.Operator, toleration.Value = one(d, "", corev1.TolerationOpEqual), one(d, "", "x", "y")
	}
	if d.percent(50) {
		toleration.Effect = d.effect()
	}
	return toleration
}

func (g *generator) nodeTerm() corev1.NodeSelectorTerm {
	var term corev1.NodeSelectorTerm
	for range one(g.dice, 0, 1, 1, 1, 1, 1, 1, 2, 2) {
		if g.percent(12) {
			term.MatchFields = append(term.MatchFields, Term(metav1.ObjectNameField, one[corev1.NodeSelectorOperator](g.dice, "In", "NotIn"), one(g.dice, g.nodes...)).MatchExpressions...)
			continue
		}
		term.MatchExpressions = append(term.MatchExpressions, one(g.dice,
			Term(Zone, "In", one(g.dice, zones...), one(g.dice, zones...)), Term(Zone, "NotIn", one(g.dice, zones...)),
			Term("disk", "In", "ssd"), Term("disk", "NotIn", "hdd"), Term("disk", "Exists"), Term(rack, "DoesNotExist"),
			Term(rack, "Gt", "1"), Term(rack, "Lt", "10"), Term(corev1.LabelFailureDomainBetaZone, "NotIn", A),
		).MatchExpressions...)
	}
	return term
}
