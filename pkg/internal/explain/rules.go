package explain

import (
	"fmt"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func ruleBroken(stock *supply.Supply, trial supply.Trial) string {
	snap, rule, pool := stock.Snapshot, trial.Rule, trial.Template.NodePool.Name
	if rule == nil {
		return fmt.Sprintf("The pod's volumes need more attachments than a node of NodePool %q has; use fewer volumes", pool)
	}
	key := rule.Key().Label
	if trial.Template.Node.Domains[rule.Key().ID] == model.NoDomain {
		return fmt.Sprintf("The pod's %s needs the node label %s, which NodePool %q does not set; %s",
			RuleName(rule), key, pool, keyFix(stock, key, "add it to the pool or correct the topologyKey"))
	}
	switch {
	case rule.Cause == plan.CauseHostPort:
		return fmt.Sprintf("Host port %s is taken by %s on every new node of NodePool %q; change one of the two ports", rule.Subject, blocker(snap, trial), pool)
	case rule.Disk:
		return fmt.Sprintf("The pod's %s is in use by %s, and one node cannot mount it twice; give each pod a disk of its own", rule.Subject, blocker(snap, trial))
	case rule.Cause == plan.CauseVolume && rule.Kind == model.Repel:
		return fmt.Sprintf("PersistentVolumeClaim %s is ReadWriteOncePod and %s uses it; give each pod a claim of its own", rule.Subject, blocker(snap, trial))
	case rule.Cause == plan.CauseVolume:
		return fmt.Sprintf("The pod shares PersistentVolumeClaim %s with pods in a zone where it can get no node; give each pod a claim of its own", rule.Subject)
	case rule.Kind == model.Spread:
		return skewed(snap, rule)
	case rule.Kind == model.Attract && rule.Counter.Total == 0:
		return fmt.Sprintf("The pod's affinity needs a pod with %s in its %s, and none has a node; start that pod or correct the selector", rule.Subject, key)
	case rule.Kind == model.Attract:
		return fmt.Sprintf("The pod's affinity needs a pod with %s in its %s, and no room can be added beside one; make room there or widen the topologyKey", rule.Subject, key)
	case rule.Mirror:
		return fmt.Sprintf("The anti-affinity of %s bars pods with %s from its %s, and no other can be opened; relax that rule or widen the NodePool",
			blocker(snap, trial), rule.Subject, key)
	default:
		return fmt.Sprintf("The pod's anti-affinity to %s rules out every %s that it can use (%s is in one); make it preferred or widen the NodePool",
			rule.Subject, key, blocker(snap, trial))
	}
}

// RuleName says what kind of topology rule a pod has.
func RuleName(rule *model.Rule) string {
	switch rule.Kind {
	case model.Spread:
		return "topology spread"
	case model.Attract:
		return "pod affinity"
	default:
		return "pod anti-affinity"
	}
}

// blocker names a pod that the trial's rule counts in the way.
func blocker(snap *model.Snapshot, trial supply.Trial) string {
	for _, set := range trial.Template.Daemons {
		if set.Class.CountedBy(trial.Rule.Counter) {
			return "DaemonSet " + set.Name
		}
	}
	if pods := Counted(snap, trial.Rule, trial.Template.Node); len(pods) > 0 {
		return "pod " + pods[0].Name
	}
	return "a DaemonSet pod"
}

// Counted returns, by name, the pods that a rule counts in the domain of node.
func Counted(snap *model.Snapshot, rule *model.Rule, node *model.Node) (pods []*model.Pod) {
	key := rule.Key().ID
	for _, pod := range snap.Pods {
		if pod.Node != nil && pod.Node.Domains[key] == node.Domains[key] && pod.Class.CountedBy(rule.Counter) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func skewed(snap *model.Snapshot, rule *model.Rule) string {
	counter, key := rule.Counter, rule.Key()
	if domains := len(counter.Domains()); domains < int(rule.MinDomains) {
		return fmt.Sprintf("The pod's spread needs minDomains %d of %s, but only %d can have a node; lower minDomains or widen the NodePool",
			rule.MinDomains, key.Label, domains)
	}
	least := counter.Least(rule.MinDomains)
	var behind []string
	for _, node := range snap.Nodes {
		if counter.Sees(node) && counter.At(node) == least {
			behind = append(behind, node.Labels[key.Label])
		}
	}
	if len(behind) == 0 || key.PerNode {
		return fmt.Sprintf("The pod's spread over %s (maxSkew %d) is exceeded by DaemonSet pods that match %s; narrow its selector", key.Label, rule.MaxSkew, rule.Subject)
	}
	return fmt.Sprintf("The pod's spread over %s (maxSkew %d) needs its next pod in %s, where it can get no node; let a NodePool launch there or raise maxSkew",
		key.Label, rule.MaxSkew, list(behind))
}
