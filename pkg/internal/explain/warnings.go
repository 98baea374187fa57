package explain

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Warnings returns RuleWarnings, and a sentence for each pool that can launch nothing
// and each overlay that is not applied.
func Warnings(stock *supply.Supply, pods []*model.Pod) []string {
	warnings := RuleWarnings(stock, pods)
	for _, source := range stock.NodePools {
		if source.Problem != "" && !source.Static {
			warnings = append(warnings, Idle(source))
		}
	}
	return append(warnings, OverlayWarnings(stock.Snapshot)...)
}

// OverlayWarnings returns a sentence for each NodeOverlay that is not applied.
func OverlayWarnings(snap *model.Snapshot) []string {
	return lo.Map(slices.Sorted(maps.Keys(snap.OverlayFaults)), func(name string, _ int) string {
		return Shorten(fmt.Sprintf("NodeOverlay %q is not applied: %s", name, snap.OverlayFaults[name].Message))
	})
}

// RuleWarnings returns a sentence for each rule of these pods that cannot do what it
// seems meant to do.
func RuleWarnings(stock *supply.Supply, pods []*model.Pod) []string {
	var warnings []string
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
			for _, warning := range []string{keyWarning(stock, pod, rule), selectorWarning(pod, rule)} {
				if warning != "" {
					said[rule.Counter] = true
					warnings = append(warnings, Shorten(warning))
				}
			}
		}
	}
	return warnings
}

func keyWarning(stock *supply.Supply, pod *model.Pod, rule *model.Rule) string {
	key := rule.Key()
	hasKey := func(t *supply.Template) bool { return t.Node.Domains[key.ID] != model.NoDomain }
	switch current := requirements.Normalize(key.Label); {
	case len(stock.Templates) > 0 && !slices.ContainsFunc(stock.Templates, hasKey):
		effect := "it does nothing on new nodes"
		if !rule.Soft && rule.Kind != model.Repel {
			effect = "no new node can take the pod"
		}
		return fmt.Sprintf("The %s of pod %s has the topologyKey %s, which no NodePool sets, so %s; %s",
			RuleName(rule), pod.Name, key.Label, effect, keyFix(stock, key.Label, "correct the key or add it to a pool"))
	case deprecated(key.Label) && current != key.Label:
		return fmt.Sprintf("The %s of pod %s has the deprecated topologyKey %s, which nodes may cease to carry; use %s", RuleName(rule), pod.Name, key.Label, current)
	default:
		return ""
	}
}

func selectorWarning(pod *model.Pod, rule *model.Rule) string {
	switch {
	case rule.Kind != model.Spread || rule.Self:
		return ""
	case rule.Subject == "":
		return fmt.Sprintf("The topology spread of pod %s has an empty labelSelector, so it spreads nothing; select the pod's own labels", pod.Name)
	default:
		return fmt.Sprintf("The topology spread of pod %s selects %s, which the pod itself lacks, so its replicas are not spread; select the pod's own labels", pod.Name, rule.Subject)
	}
}
