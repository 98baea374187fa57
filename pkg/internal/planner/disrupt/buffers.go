package disrupt

import (
	"context"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// settled returns those of nodes on which a pod would bind at once.
func settled(nodes []*model.Node) []*model.Node {
	return lo.Filter(nodes, func(node *model.Node, _ int) bool { return node.Settled() })
}

// headroomBeside returns the room that the buffers have on the ready nodes and on launches,
// up to the room that a move has to leave.
func (p *planner) headroomBeside(ctx context.Context, launches []*placement.Launch) (room provision.Headroom) {
	if len(p.snap.Buffers) > 0 {
		request := provision.HeadroomRequest{Open: append(settled(p.snap.Nodes), placement.Nodes(launches)...), Goal: p.headroom}
		room, _ = provision.FindHeadroom(ctx, p.Supply, request, placement.Options{NoLaunches: true})
	}
	return room
}

// keepHeadroom gives the buffers back the room that a simulated move takes from them. Only
// the move's own launches count beside the ready nodes, as it waits for no others.
func (p *planner) keepHeadroom(ctx context.Context, m *move, options placement.Options) *budget.Hold {
	if len(p.snap.Buffers) == 0 {
		return nil
	}
	if unknown, found := lo.Find(p.snap.Buffers, func(buffer *model.Buffer) bool { return buffer.Unknown }); found && reasons.Of(m.reason).Consolidates {
		return budget.Holdf(plan.HoldUnknown, "CapacityBuffer %s may need the node's room. %s", unknown.Name(), unknown.Problem)
	}
	var room provision.Headroom
	room, m.launches = provision.FindHeadroom(ctx, p.Supply, provision.HeadroomRequest{Open: append(settled(p.snap.Nodes), placement.Nodes(m.staticReplacements)...), Launches: m.launches, Goal: p.headroom}, options)
	if short := room.Short(p.headroom); short >= 0 {
		return bufferHold(p.snap.Buffers[short].Name())
	}
	return nil
}

func bufferHold(buffer string) *budget.Hold {
	return budget.Holdf(plan.HoldBuffer, "CapacityBuffer %s needs room that only this node gives", buffer).Fixf("shrink the buffer to let the node go")
}

// forHeadroom rewords a lack of saving, if the move had to buy a node for a buffer alone.
func (m *move) forHeadroom(hold *budget.Hold) *budget.Hold {
	launch, found := lo.Find(m.launches, func(launch *placement.Launch) bool { return len(launch.Pods()) == 0 && len(launch.Spare) > 0 })
	if found && hold != nil && hold.Cause == plan.HoldNoSaving {
		return bufferHold(launch.Spare[0].Name)
	}
	return hold
}
