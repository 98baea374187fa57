package explain

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func ruleBroken(s *supply.Supply, trial supply.Trial) message.Message {
	snap, rule, pool := s.Snapshot, trial.Rule, trial.Template.NodePool.Name
	if rule == nil {
		return message.Newf("The pod's volumes need more attachments than a node of NodePool %q has", pool).Fixf(fewerVolumes)
	}
	const ownClaim = "give each pod a claim of its own"
	switch key := rule.Key().Label; {
	case trial.Template.Node.Domains[rule.Key().ID] == model.NoDomain:
		return suggest(message.Newf("The pod's %s needs the node label %s, which NodePool %q does not set", RuleName(rule), key, pool).
			Fixf("add it to the pool or correct the topologyKey"), NearKey(s, key))
	case rule.Cause == plan.CauseHostPort:
		return message.Newf("Host port %s is taken by %s on every new node of NodePool %q", rule.Subject, blocker(snap, trial), pool).Fixf("change one of the two ports")
	case rule.Disk:
		return message.Newf("The pod's %s is in use by %s, and one node cannot mount it twice", rule.Subject, blocker(snap, trial)).Fixf("give each pod a disk of its own")
	case rule.Cause == plan.CauseVolume && rule.Kind == model.Repel:
		return message.Newf("PersistentVolumeClaim %s is ReadWriteOncePod and %s uses it", rule.Subject, blocker(snap, trial)).Fixf(ownClaim)
	case rule.Cause == plan.CauseVolume:
		return message.Newf("The pod shares PersistentVolumeClaim %s with pods in a zone where it can get no node", rule.Subject).Fixf(ownClaim)
	case rule.Kind == model.Spread:
		return skewed(snap, rule)
	case rule.Kind == model.Attract && rule.Counter.Total == 0:
		return message.Newf("The pod's affinity needs a pod with %s in its %s, and none has a node", rule.Subject, key).Fixf("start that pod or correct the selector")
	case rule.Kind == model.Attract:
		return message.Newf("The pod's affinity needs a pod with %s in its %s, and no room can be added beside one", rule.Subject, key).Fixf("make room there or widen the topologyKey")
	case rule.Mirror:
		return message.Newf("The anti-affinity of %s bars pods with %s from its %s, and no other can be opened", blocker(snap, trial), rule.Subject, key).
			Fixf("relax that rule or widen the NodePool")
	default:
		return message.Newf("The pod's anti-affinity to %s rules out every %s that it can use (%s is in one)", rule.Subject, key, blocker(snap, trial)).
			Fixf("make it preferred or widen the NodePool")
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

// Rule names a rule and its subject in a few words.
func Rule(rule *model.Rule) string {
	switch key := rule.Key().Label; {
	case rule.Cause == plan.CauseHostPort:
		return "host port " + rule.Subject
	case rule.Disk:
		return rule.Subject
	case rule.Cause == plan.CauseVolume:
		return "shared claim " + rule.Subject
	case rule.Kind == model.Spread:
		return fmt.Sprintf("spread over %s, maxSkew %d", key, rule.MaxSkew)
	case rule.Mirror:
		return fmt.Sprintf("others' anti-affinity to %s by %s", rule.Subject, key)
	case rule.Kind == model.Repel:
		return fmt.Sprintf("anti-affinity to %s by %s", rule.Subject, key)
	default:
		return fmt.Sprintf("affinity to %s by %s", rule.Subject, key)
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
func Counted(snap *model.Snapshot, rule *model.Rule, node *model.Node) []*model.Pod {
	key := rule.Key().ID
	return lo.Filter(snap.Pods, func(pod *model.Pod, _ int) bool {
		return pod.Node != nil && pod.Node.Domains[key] == node.Domains[key] && pod.Class.CountedBy(rule.Counter)
	})
}

func skewed(snap *model.Snapshot, rule *model.Rule) message.Message {
	counter, key := rule.Counter, rule.Key()
	if domains := len(counter.Domains()); domains < int(rule.MinDomains) {
		return message.Newf("The pod's spread needs minDomains %d of %s, but only %d can have a node", rule.MinDomains, key.Label, domains).
			Fixf("lower minDomains or widen the NodePool")
	}
	least := counter.Least(rule.MinDomains)
	behind := lo.FilterMap(snap.Nodes, func(node *model.Node, _ int) (string, bool) {
		return node.Labels[key.Label], counter.Sees(node) && counter.At(node) == least
	})
	why := message.Newf("needs its next pod in %s, where it can get no node", list(behind)).Fixf("let a NodePool launch there or raise maxSkew")
	if len(behind) == 0 || key.PerNode {
		why = message.Newf("is exceeded by DaemonSet pods that match %s", rule.Subject).Fixf("narrow its selector")
	}
	return why.Prefixf("The pod's spread over %s (maxSkew %d) ", key.Label, rule.MaxSkew)
}
