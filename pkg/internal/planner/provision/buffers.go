package provision

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/headroom"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// fillBuffers gives the buffers what room the pods have left, and launches for the rest.
func (p *planner) fillBuffers(ctx context.Context) []plan.Buffer {
	if len(p.snap.Buffers) == 0 {
		return nil
	}
	open := slices.DeleteFunc(slices.Concat(p.open, placement.Nodes(p.launches)), func(node *model.Node) bool { return !node.Booting && !node.Ready() })
	seats, launches := headroom.Find(ctx, p.stock, headroom.Request{Open: open}, p.options)
	p.launches = append(p.launches, launches...)

	buffers := make([]plan.Buffer, len(seats))
	for i, buffer := range p.snap.Buffers {
		b := plan.Buffer{Name: buffer.Name(), Replicas: buffer.Replicas, Nodes: []string{}, Reason: explain.Shorten(buffer.Problem)}
		for _, node := range seats[i] {
			switch {
			case node.IsNew():
				b.Launching++
				continue
			case node.Settled():
				b.Ready++
			default:
				b.Starting++
			}
			b.Nodes = append(b.Nodes, node.Name)
		}
		if b.Nodes = lo.Uniq(b.Nodes); len(seats[i]) < buffer.Replicas {
			b.Reason = p.whyNoSeat(buffer, seats[i])
		}
		buffers[i] = b
	}
	slices.SortFunc(buffers, func(a, b plan.Buffer) int { return cmp.Compare(a.Name, b.Name) })
	return buffers
}

// whyNoSeat explains the first pod of a buffer that comes after those that have room.
func (p *planner) whyNoSeat(buffer *model.Buffer, seats []*model.Node) string {
	defer p.snap.Revert(p.snap.Fork())
	for i, node := range seats {
		p.snap.Bind(buffer.Pods[i], node)
	}
	_, why := explain.Unschedulable(p.stock, buffer.Class)
	return why
}
