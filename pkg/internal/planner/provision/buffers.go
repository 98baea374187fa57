package provision

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// fillBuffers gives the buffers what room the pods have left, and launches for the rest.
func (p *planner) fillBuffers(ctx context.Context) []plan.Buffer {
	if len(p.snap.Buffers) == 0 {
		return nil
	}
	open := slices.DeleteFunc(slices.Concat(p.open, placement.Nodes(p.launches)), func(node *model.Node) bool { return !node.Booting && !node.Ready() })
	room, launches := FindHeadroom(ctx, p.supply, HeadroomRequest{Open: open}, p.options)
	p.launches = append(p.launches, launches...)

	buffers := make([]plan.Buffer, len(room))
	for i, buffer := range p.snap.Buffers {
		b := plan.Buffer{Name: buffer.Name(), Replicas: buffer.Replicas, Nodes: []string{}, Reason: message.Message{Problem: buffer.Problem}.String()}
		for _, node := range room[i] {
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
		if b.Nodes = lo.Uniq(b.Nodes); len(room[i]) < buffer.Replicas {
			b.Reason = p.whyNoRoom(buffer, room[i])
		}
		buffers[i] = b
	}
	slices.SortFunc(buffers, func(a, b plan.Buffer) int { return cmp.Compare(a.Name, b.Name) })
	return buffers
}

// whyNoRoom explains the first pod of a buffer that comes after those that have room.
func (p *planner) whyNoRoom(buffer *model.Buffer, nodes []*model.Node) string {
	defer p.snap.Revert(p.snap.Fork())
	for i, node := range nodes {
		p.snap.Bind(buffer.Pods[i], node)
	}
	return explain.Unschedulable(p.supply, buffer.Class).String()
}
