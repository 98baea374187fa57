package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stowage-sh/stowage/pkg/internal/savings"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// forPendingPods returns the launches and placements that belong to no move or eviction.
func forPendingPods(result *plan.Plan) (launches []plan.Launch, placements []plan.Placement) {
	replacements, moved := sets.New[string](), sets.New[string]()
	for _, move := range result.Moves {
		replacements.Insert(move.Launches...)
		for _, place := range move.Place {
			moved.Insert(place.Pods...)
		}
	}
	for _, eviction := range result.Evict {
		moved.Insert(eviction.Pod)
		replacements.Insert(eviction.To)
	}
	for _, place := range result.Place {
		if place.Pods = lo.Reject(place.Pods, func(pod string, _ int) bool { return moved.Has(pod) }); len(place.Pods) > 0 {
			placements = append(placements, place)
		}
	}
	return lo.Reject(result.Launch, func(l plan.Launch, _ int) bool { return replacements.Has(l.Name) }), placements
}

// evictions prints what the descheduler policy moves, and the nodes that this needs.
func (p *page) evictions(result *plan.Plan) {
	table(p, "Evict "+count(len(result.Evict), "pod")+":", row{"POD", "FROM", "TO", "STRATEGY", "WHY"}, result.Evict, func(e plan.Eviction) row {
		return row{e.Pod, e.From, cmp.Or(e.To, "-"), e.Reason, e.Detail}
	})
	p.surges(lo.FilterMap(result.Evict, func(e plan.Eviction, _ int) (string, bool) { return e.Pod, e.Surge }))
	destinations := lo.KeyBy(result.Evict, func(e plan.Eviction) string { return e.To })
	p.launches(lo.Filter(result.Launch, func(l plan.Launch, _ int) bool { return lo.HasKey(destinations, l.Name) }))
}

// moves prints a row for each move, and further rows where it has several nodes.
func (p *page) moves(result *plan.Plan) {
	if len(result.Moves) == 0 {
		p.section("No node is to be removed.")
		return
	}
	launchNamed := lo.KeyBy(result.Launch, func(l plan.Launch) string { return l.Name })
	var rows []row
	for _, move := range result.Moves {
		pods := podsIn(move.Place)
		var replacements []string
		for _, name := range move.Launches {
			launch := launchNamed[name]
			pods += len(launch.Pods)
			replacements = append(replacements, strings.Join([]string{launch.InstanceType, launch.Zone, launch.CapacityType}, " "))
		}
		rows = append(rows, row{
			move.Reason + lo.Ternary(move.Forced, " (forced)", ""), pods, fmt.Sprintf("%.4f", move.HourlySaving),
			lo.FirstOrEmpty(move.Nodes), lo.FirstOr(replacements, "-"),
		})
		for i := 1; i < max(len(move.Nodes), len(replacements)); i++ {
			rows = append(rows, row{"", "", "", lo.NthOrEmpty(move.Nodes, i), lo.NthOrEmpty(replacements, i)})
		}
	}
	p.section("Remove %s in %s:", count(len(result.Remove), "node"), count(len(result.Moves), "move"))
	p.columns(row{"REASON", "PODS", "SAVES $/HOUR", "NODES", "REPLACEMENTS"}, rows)
	p.surges(lo.FlatMap(result.Moves, func(move plan.Move, _ int) []string { return move.Surge }))
}

func (p *page) surges(pods []string) {
	if len(pods) > 0 {
		p.line("A successor starts first for %s.", someOf(pods))
	}
}

// blocked folds the nodes that stay by cause, the most common first, and gives
// the reason of one node for each.
func (p *page) blocked(nodes []plan.Blocked) {
	if len(nodes) == 0 {
		return
	}
	p.section("Keep %s:", count(len(nodes), "node"))
	for _, group := range byCause(nodes) {
		first := group[0]
		p.line("  %s: %s", first.Cause, someOf(lo.Map(group, func(b plan.Blocked, _ int) string { return b.Node })))
		if lo.EveryBy(group, func(b plan.Blocked) bool { return b.Reason == first.Reason }) {
			p.line("    %s", first.Reason)
		} else {
			p.line("    For example, %s: %s", first.Node, first.Reason)
		}
	}
}

// byCause puts the most common cause first.
func byCause(nodes []plan.Blocked) [][]plan.Blocked {
	groups := lo.PartitionBy(nodes, func(b plan.Blocked) plan.Hold { return b.Cause })
	slices.SortStableFunc(groups, func(a, b []plan.Blocked) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func (p *page) saving(moves []plan.Move) {
	if len(moves) == 0 {
		return
	}
	total := lo.SumBy(moves, func(move plan.Move) float64 { return move.HourlySaving })
	if math.Abs(total) < leastAmount {
		p.line("The moves leave the cost as it is.")
		return
	}
	p.line("The moves %s $%.4f an hour, or $%.2f a month.", lo.Ternary(total > 0, "save", "add"), math.Abs(total), math.Abs(total)*savings.HoursPerMonth)
}
