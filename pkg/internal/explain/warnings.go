package explain

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Warnings returns RuleWarnings, and a sentence for each pool that can launch nothing
// and each overlay that is not applied.
func Warnings(s *supply.Supply, pods []*model.Pod) []string {
	warnings := RuleWarnings(s, pods)
	for _, pool := range s.NodePools {
		if pool.Fault != supply.NoFault && !pool.Static {
			warnings = append(warnings, Idle(pool).String())
		}
	}
	return append(warnings, OverlayWarnings(s.Snapshot)...)
}

// OverlayWarnings returns a sentence for each NodeOverlay that is not applied.
func OverlayWarnings(snap *model.Snapshot) []string {
	return lo.Map(slices.Sorted(maps.Keys(snap.OverlayFaults)), func(name string, _ int) string {
		return message.Newf("NodeOverlay %q is not applied: %s", name, snap.OverlayFaults[name].Message).String()
	})
}

// RuleWarnings returns a sentence for each rule of these pods that cannot do what it
// seems meant to do.
func RuleWarnings(s *supply.Supply, pods []*model.Pod) (warnings []string) {
	seen, said := map[*model.PodClass]bool{}, map[*model.Counter]bool{}
	for _, pod := range pods {
		if seen[pod.Class] {
			continue
		}
		seen[pod.Class] = true
		for i := range pod.Class.Rules {
			rule := &pod.Class.Rules[i]
			if rule.Mirror || said[rule.Counter] {
				continue
			}
			for _, mistake := range mistakesIn(s, rule) {
				said[rule.Counter] = true
				warnings = append(warnings, mistake.Prefixf("The %s of pod %s ", RuleName(rule), pod.Name).String())
			}
		}
	}
	return warnings
}

// mistakesIn returns what is wrong with a rule's topologyKey and with its selector.
func mistakesIn(s *supply.Supply, rule *model.Rule) (mistakes []message.Message) {
	key := rule.Key()
	hasKey := func(t *supply.Template) bool { return t.Node.Domains[key.ID] != model.NoDomain }
	if len(s.Templates) > 0 && !slices.ContainsFunc(s.Templates, hasKey) {
		effect := lo.Ternary(rule.Soft || rule.Kind == model.Repel, "it does nothing on new nodes", "no new node can take the pod")
		unset := message.Newf("has the topologyKey %s, which no NodePool sets, so %s", key.Label, effect).Fixf("correct the key or add it to a pool")
		mistakes = append(mistakes, suggest(unset, NearKey(s, key.Label)))
	} else if current := requirements.Normalize(key.Label); deprecated(key.Label) && current != key.Label {
		mistakes = append(mistakes, message.Newf("has the deprecated topologyKey %s, which nodes may cease to carry", key.Label).Fixf("use %s", current))
	}
	if rule.Kind == model.Spread && !rule.Self {
		missed := message.Newf("selects %s, which the pod itself lacks, so its replicas are not spread", rule.Subject)
		if rule.Subject == "" {
			missed = message.Newf("has an empty labelSelector, so it spreads nothing")
		}
		mistakes = append(mistakes, missed.Fixf("select the pod's own labels"))
	}
	return mistakes
}
