package explain

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Starved says what a DaemonSet's pod lacks on its node.
func Starved(snap *model.Snapshot, node *model.Node, pod model.Starved) string {
	name := snap.Schema[pod.Short]
	fix := "lower its requests, drain the node, or have such nodes replaced with REPLACE_NODES_FOR_DAEMONSETS=true"
	if node.Pool == nil {
		fix = "the node is in no NodePool, so lower the requests or drain it"
	}
	return Shorten(fmt.Sprintf("Node %s lacks %s of %s for DaemonSet %s; %s", node.Name, Amount(name, pod.Lacks), name, pod.Set.Name, fix))
}

// Outgrown returns a sentence for each DaemonSet whose pod, as its template now is, has
// no room on some of nodes. A rollout will stall there, or has.
func Outgrown(snap *model.Snapshot, nodes []*model.Node) []string {
	full := map[*model.Pod][]string{}
	room := make(resources.Vector, len(snap.Schema))
	for _, node := range nodes {
		if node.Booting || node.Deleting || node.Leaving {
			continue
		}
		for _, set := range snap.DaemonSetsOn(node) {
			copy(room, node.Free)
			present := node.PodOf(set)
			if present != nil {
				room.Add(present.Class.Requests)
			}
			if (present == nil || !set.Class.Requests.Fits(present.Class.Requests)) && !set.Class.Requests.Fits(room) {
				full[set] = append(full[set], node.Name)
			}
		}
	}
	return lo.FilterMap(snap.DaemonSets, func(set *model.Pod, _ int) (string, bool) {
		return Shorten(fmt.Sprintf("DaemonSet %s has no room on %s; lower its requests, or have such nodes replaced with REPLACE_NODES_FOR_DAEMONSETS=true",
			set.Name, list(full[set]))), len(full[set]) > 0
	})
}

// DaemonWarnings returns a sentence for each DaemonSet that runs on no node, and
// would on none that a pool can launch.
func DaemonWarnings(stock *supply.Supply) []string {
	var warnings []string
	for _, set := range stock.Snapshot.DaemonSets {
		if why := homeless(stock, set); why != "" {
			warnings = append(warnings, Shorten(fmt.Sprintf("DaemonSet %s fits no node: %s", set.Name, why)))
		}
	}
	return warnings
}

func homeless(stock *supply.Supply, set *model.Pod) string {
	filter := set.Class.Filter
	for _, node := range stock.Snapshot.Existing {
		if node.PodOf(set) != nil {
			return ""
		}
	}
	var tooSmall *supply.Template
	var taint *corev1.Taint
	for _, template := range stock.Templates {
		switch {
		case !filter.Affinity.Accepts(template.Node):
		case !filter.Tolerations.Accepts(template.Node):
			taint = filter.Tolerations.Untolerated(template.Node)
		case len(template.Offers) > 0:
			return ""
		default:
			tooSmall = template
		}
	}
	switch {
	case len(stock.Templates) == 0:
		return ""
	case tooSmall != nil:
		return fmt.Sprintf("where it would run, NodePool %q %s; lower the requests or allow larger types", tooSmall.NodePool.Name, tooSmall.DaemonProblem)
	case taint != nil:
		return fmt.Sprintf("it does not tolerate the taint %s; add a toleration", taint.ToString())
	}
	failed := Unmet(filter.Affinity.Terms, stock.Templates[0].Node.Labels)
	// Add-ons ship a DaemonSet for each operating system, whether it is used or not.
	if len(failed) == 0 || slices.ContainsFunc(failed, func(r corev1.NodeSelectorRequirement) bool {
		return requirements.Normalize(r.Key) == corev1.LabelOSStable
	}) {
		return ""
	}
	return fmt.Sprintf("it selects %s; %s", describe(failed[0]), keyFix(stock, failed[0].Key, "correct the selector if it is meant to run"))
}
