package cli

import (
	"cmp"
	"io"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/stowage-sh/stowage/pkg/internal/savings"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// zoneView is one row of the drawing.
type zoneView struct {
	Name          string
	Before, After sideView
}

// sideView is a zone's nodes at one time.
type sideView struct {
	Tiles   []tileView
	Monthly float64
}

type tileView struct {
	savings.Node
	// State is "removed", "new", "foreign" or empty.
	State string
	// Reason is why the node stays.
	Reason string
}

func writeSavingsPage(w io.Writer, result *savingsResult) error {
	return writeHTML(w, "savings.html", map[string]any{"Result": result, "Zones": zonesOf(result.Report), "Holds": byCause(result.Blocked)})
}

func zonesOf(report *savings.Report) []zoneView {
	reasons := lo.SliceToMap(report.Blocked, func(b plan.Blocked) (string, string) { return b.Node, b.Reason })
	sides := func(nodes, others []savings.Node, changed string) map[string]sideView {
		lasting := lo.KeyBy(others, func(node savings.Node) string { return node.Name })
		byZone := map[string]sideView{}
		for _, node := range slices.SortedFunc(slices.Values(nodes), inDrawingOrder) {
			side, tile := byZone[node.Zone], tileView{Node: node, Reason: reasons[node.Name]}
			if node.NodePool == "" {
				tile.State = "foreign"
			} else if side.Monthly += node.HourlyPrice * savings.HoursPerMonth; !lo.HasKey(lasting, node.Name) {
				tile.State = changed
			}
			side.Tiles = append(side.Tiles, tile)
			byZone[node.Zone] = side
		}
		return byZone
	}
	before, after := sides(report.Before, report.After, "removed"), sides(report.After, report.Before, "new")
	return lo.Map(slices.Sorted(slices.Values(lo.UniqKeys(before, after))), func(zone string, _ int) zoneView {
		return zoneView{cmp.Or(zone, "No zone"), before[zone], after[zone]}
	})
}

func inDrawingOrder(a, b savings.Node) int {
	return cmp.Or(cmp.Compare(a.NodePool, b.NodePool), cmp.Compare(b.HourlyPrice, a.HourlyPrice), cmp.Compare(a.Name, b.Name))
}

func dollars(amount float64) string {
	return lo.Ternary(amount < 0, "-", "") + message.NewPrinter(language.AmericanEnglish).Sprintf("$%.2f", max(amount, -amount))
}
