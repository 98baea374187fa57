package explain

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// counterparts maps the labels of managed node groups and of early Karpenter
// releases to those that say the same of a pool's node.
var counterparts = map[string]string{
	"eks.amazonaws.com/capacityType": karpv1.CapacityTypeLabelKey,
	"eks.amazonaws.com/nodegroup":    karpv1.NodePoolLabelKey,
	"alpha.eksctl.io/nodegroup-name": karpv1.NodePoolLabelKey,
	"karpenter.sh/provisioner-name":  karpv1.NodePoolLabelKey,
}

// Near returns the other word among known that word may be a typo of, or "". Of
// equally near ones it takes the first.
func Near(word string, known []string) string {
	best, bestDistance := "", min(len(word)/3, 4)+1
	for _, other := range known {
		if other == word || max(len(word)-len(other), len(other)-len(word)) >= bestDistance {
			continue
		}
		if distance := editDistance(plain(word), plain(other)); distance < bestDistance {
			best, bestDistance = other, distance
		}
	}
	return best
}

// suggest makes a near word the fix of a message, if there is one.
func suggest(m message.Message, near string) message.Message {
	return lo.Ternary(near == "", m, m.Fixf("did you mean %q?", near))
}

// Misspelt reports whether a selector may have been meant to name value.
func Misspelt(r corev1.NodeSelectorRequirement, value string) bool {
	return r.Operator == corev1.NodeSelectorOpIn && slices.ContainsFunc(r.Values, func(wanted string) bool {
		// Zones, types and numbers that differ in one character are different things.
		return plain(wanted) == plain(value) || !strings.ContainsAny(wanted, "0123456789") && Near(wanted, []string{value}) != ""
	})
}

func plain(word string) string { return strings.ReplaceAll(strings.ToLower(word), "_", "-") }

// NearKey returns a label that new nodes can get and that key may be a typo of. It
// returns "" if key is itself such a label.
func NearKey(s *supply.Supply, key string) string {
	keys := labelKeys(s)
	if slices.Contains(keys, key) {
		return ""
	}
	if near := counterparts[key]; near != "" {
		return near
	}
	// Nobody should be sent to a deprecated label.
	keys = slices.DeleteFunc(keys, deprecated)
	// The prefix may be wrong or missing. Of several, the shortest is the well-known one.
	slices.SortStableFunc(keys, func(a, b string) int { return len(a) - len(b) })
	name := path.Base(key)
	if at := slices.IndexFunc(keys, func(other string) bool { return plain(path.Base(other)) == plain(name) }); at >= 0 {
		return keys[at]
	}
	// A long prefix in common does not make two names alike.
	return Near(key, slices.DeleteFunc(keys, func(other string) bool { return Near(name, []string{path.Base(other)}) == "" }))
}

// labelKeys returns, sorted, the labels that pools set or their classes' types have.
func labelKeys(s *supply.Supply) []string {
	keys := map[string]string{}
	for _, template := range s.Templates {
		maps.Copy(keys, template.Node.Labels)
	}
	classes := map[string]bool{}
	for _, pool := range s.NodePools {
		spec := &pool.Object.Spec.Template.Spec
		for _, requirement := range spec.Requirements {
			if len(pool.Offers) > 0 {
				keys[requirement.Key] = ""
			}
		}
		if !classes[spec.NodeClassRef.Name] {
			classes[spec.NodeClassRef.Name] = true
			for _, kind := range pool.Types {
				maps.Copy(keys, kind.Labels)
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

func deprecated(key string) bool { return strings.Contains(key, "beta.kubernetes.io/") }

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, above, row = above, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := above[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, row[j]+1, above[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
