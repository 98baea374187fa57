package explain

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Starved says what a DaemonSet's pod lacks on its node.
func Starved(snap *model.Snapshot, node *model.Node, pod model.Starved) message.Message {
	short := slices.IndexFunc(pod.Lacking, func(amount int64) bool { return amount > 0 })
	name := snap.Schema[short]
	lack := message.Newf("Node %s lacks %s of %s for DaemonSet %s", node.Name, Amount(name, pod.Lacking[short]), name, pod.Set.Name)
	if node.Pool == nil {
		return lack.Fixf("the node is in no NodePool, so lower the requests or drain it")
	}
	return lack.Fixf("pods are moved to make room, unless budgets or their protections keep them; if this lasts, drain the node")
}

// Outgrown returns a sentence for each DaemonSet whose pod, as its template now is, has
// no room on some of nodes. A rollout has to wait there.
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
		return message.Newf("DaemonSet %s has no room on %s", set.Name, list(full[set])).Fixf("its rollout will wait there for other pods to be moved").String(), len(full[set]) > 0
	})
}

// DaemonWarnings returns a sentence for each DaemonSet that runs on no node, and
// would on none that a pool can launch.
func DaemonWarnings(s *supply.Supply) []string {
	return lo.FilterMap(s.Snapshot.DaemonSets, func(set *model.Pod, _ int) (string, bool) {
		why := fitsNoNode(s, set)
		return why.Prefixf("DaemonSet %s fits no node: ", set.Name).String(), why.Problem != ""
	})
}

// fitsNoNode returns an empty message if there is nothing to warn of.
func fitsNoNode(s *supply.Supply, set *model.Pod) (why message.Message) {
	if len(s.Templates) == 0 || slices.ContainsFunc(s.Snapshot.Existing, func(node *model.Node) bool { return node.PodOf(set) != nil }) {
		return why
	}
	filter := set.Class.Filter
	var tooSmall *supply.Template
	var taint *corev1.Taint
	for _, template := range s.Templates {
		switch {
		case !filter.Affinity.Accepts(template.Node):
		case !filter.Tolerations.Accepts(template.Node):
			taint = filter.Tolerations.Untolerated(template.Node)
		case len(template.Offers) > 0:
			return why
		default:
			tooSmall = template
		}
	}
	// Add-ons ship a DaemonSet for each operating system, whether it is used or not.
	onOS := func(r corev1.NodeSelectorRequirement) bool {
		return requirements.Normalize(r.Key) == corev1.LabelOSStable
	}
	switch failed := Unmet(filter.Affinity.Terms, s.Templates[0].Node.Labels); {
	case tooSmall != nil:
		why = message.Newf("where it would run, NodePool %q %s", tooSmall.NodePool.Name, tooSmall.DaemonProblem).Fixf("lower the requests or allow larger types")
	case taint != nil:
		why = message.Newf("it does not tolerate the taint %s", taint.ToString()).Fixf("add a toleration")
	case len(failed) > 0 && !slices.ContainsFunc(failed, onOS):
		why = suggest(message.Newf("it selects %s", Selector(failed[0])).Fixf("correct the selector if it is meant to run"), NearKey(s, failed[0].Key))
	}
	return why
}
