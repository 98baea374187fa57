// Package explain turns rejections into sentences: the cause first, then the fix.
package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// maxLength is the longest sentence, in bytes.
const maxLength = 256

const ellipsis = "..."

// Unschedulable says why no node can be launched for a pod of class. It names
// only the nearest miss, however many pools there are.
func Unschedulable(stock *supply.Supply, class *model.PodClass) (plan.Cause, string) {
	if class.Obstacle != nil {
		return class.Obstacle.Cause, Shorten(class.Obstacle.Sentence)
	}
	var nearest []supply.Trial
	for _, template := range stock.Templates {
		if template.NodePool.Problem != "" {
			continue
		}
		trial := stock.Try(class, template)
		if len(nearest) > 0 && trial.Stage > nearest[0].Stage {
			nearest = nearest[:0]
		}
		if len(nearest) == 0 || trial.Stage == nearest[0].Stage {
			nearest = append(nearest, trial)
		}
	}
	if len(nearest) == 0 || nearest[0].Cause == plan.CauseNodeAffinity || nearest[0].Cause == plan.CauseTaint {
		if source := idleSourceFor(stock, class, len(nearest) == 0); source != nil {
			return plan.CauseNoNodePool, Idle(source)
		}
	}
	if len(nearest) == 0 {
		return plan.CauseNoNodePool, "No NodePool exists, so no node can be launched; create a NodePool and its EC2NodeClass"
	}
	cause := nearest[0].Cause
	if nearest[0].Stage == supply.Launchable {
		cause = plan.CauseTopologySpread
	}
	return cause, Shorten(sentence(stock, class, nearest))
}

// Preempting says why a pod that kube-scheduler has nominated still waits.
func Preempting(node string) string {
	return Shorten(fmt.Sprintf("The pod waits for the pods that it preempted on node %s to end; it needs no new node", node))
}

func sentence(stock *supply.Supply, class *model.PodClass, nearest []supply.Trial) string {
	trial := nearest[0]
	pool := trial.Template.NodePool.Name
	switch trial.Stage {
	case supply.Unrelated, supply.Unselected:
		return unselected(stock, class, nearest)
	case supply.Untolerated, supply.OnlyUntolerated:
		return untolerated(class, trial)
	case supply.VolumeOutOfReach:
		return volumeOutOfReach(trial)
	case supply.TooSmall:
		return tooSmall(stock.Snapshot, class, nearest)
	case supply.RuleBroken:
		return ruleBroken(stock, trial)
	case supply.TooNarrow:
		return fmt.Sprintf("NodePool %q sets minValues %d on %s, but the instance types that hold the pod span %d; allow more types or lower minValues",
			pool, trial.Shortfall.Want, trial.Shortfall.Key, trial.Shortfall.Have)
	case supply.SoldOut:
		return soldOut(nearest)
	case supply.OverLimit:
		return overLimit(nearest)
	case supply.NoAddresses:
		return noAddresses(class, nearest)
	default:
		return "The pod's topology spread cannot be met together with the other nodes of this plan; raise maxSkew or let its NodePool launch in every zone"
	}
}

// Shorten cuts a sentence to maxLength. Long words go first, as they are names,
// so that the fix at the end survives.
func Shorten(sentence string) string {
	const shortest = 24
	words := strings.Split(sentence, " ")
	for excess := len(sentence) - maxLength; excess > 0; {
		longest := slices.Index(words, slices.MaxFunc(words, func(a, b string) int { return len(a) - len(b) }))
		word := words[longest]
		if len(word) <= shortest {
			return cutCause(strings.Join(words, " "))
		}
		keep := max(shortest, len(word)-excess, len(word)/2) - len(ellipsis)
		tail := strings.ToValidUTF8(word[len(word)-keep/2:], "")
		words[longest] = cut(word, keep-keep/2) + ellipsis + tail
		excess -= len(word) - len(words[longest])
	}
	return strings.Join(words, " ")
}

// cutCause cuts the part of a long sentence that comes before its fix.
func cutCause(sentence string) string {
	var fix string
	if at := strings.LastIndex(sentence, "; "); at >= 0 && len(sentence)-at <= maxLength/2 {
		fix = sentence[at:]
	}
	return cut(sentence, maxLength-len(ellipsis)-len(fix)) + ellipsis + fix
}

// drifting matches the figures that move while a pod's cause stays the same.
var drifting = regexp.MustCompile(`uses \S+ of its limit|has \d+ addresses left`)

// Gist is equal for sentences that give the same cause and fix, and differ only in
// what is used at the moment.
func Gist(sentence string) string { return drifting.ReplaceAllString(sentence, "") }

// cut returns at most size bytes of text, without splitting a character.
func cut(text string, size int) string {
	for size < len(text) && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:min(size, len(text))]
}

// list joins a few distinct values in sorted order.
func list(values []string) string {
	const shown = 4
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if len(values) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(values[:shown-1], ", "), len(values)-shown+1)
	}
	return strings.Join(values, ", ")
}
