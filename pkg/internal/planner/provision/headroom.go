package provision

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// headroomEffort is small, as a round may ask once for each move that it tries.
const headroomEffort packing.Effort = 0.08

// Headroom holds, for each of a snapshot's CapacityBuffers, the node of each pod that has
// room. Those pods are bound last and only for the moment, so they obey real pods' rules
// and no real pod's place depends on them. designs/buffers.md has the reasons.
type Headroom [][]*model.Node

// Short returns the position of a buffer that has less room than in other, or -1.
func (h Headroom) Short(other Headroom) int {
	for i := range h {
		if len(h[i]) < len(other[i]) {
			return i
		}
	}
	return -1
}

// HeadroomRequest is the room that the buffers may use.
type HeadroomRequest struct {
	// Open holds nodes that are none of Launches.
	Open []*model.Node
	// Launches have their Spare set, so that their fallbacks keep that room.
	Launches []*placement.Launch
	// Goal limits each buffer to the number of pods that it has there. Nil is no limit.
	Goal Headroom
}

// FindHeadroom puts the buffers' pods in room that there is, and then on new nodes if options
// allow. It adds those to the snapshot and to the request's launches, and leaves no pod bound.
func FindHeadroom(ctx context.Context, from *supply.Supply, request HeadroomRequest, options placement.Options) (Headroom, []*placement.Launch) {
	f := &headroomFinder{supply: from, snap: from.Snapshot, HeadroomRequest: request, launchOf: map[*model.Node]*placement.Launch{}}
	for i, buffer := range f.snap.Buffers {
		f.pods = append(f.pods, buffer.Pods)
		if request.Goal != nil {
			f.pods[i] = buffer.Pods[:len(request.Goal[i])]
		}
	}
	for _, launch := range f.Launches {
		launch.Spare, f.launchOf[launch.Node] = nil, launch
	}
	f.useRoom(ctx)
	if waiting := f.waiting(); len(waiting) > 0 && !options.NoLaunches {
		f.Launches = placement.Pods(ctx, from, placement.Request{Pods: waiting, Open: f.Open, Launches: f.Launches}, options).Launches
	}
	return f.release(), f.Launches
}

type headroomFinder struct {
	HeadroomRequest
	supply   *supply.Supply
	snap     *model.Snapshot
	launchOf map[*model.Node]*placement.Launch
	// pods is by buffer.
	pods [][]*model.Pod
}

func (f *headroomFinder) waiting() []*model.Pod {
	return placement.Placeable(slices.Concat(f.pods...))
}

// useRoom disregards preferences: room that is there is worth more than a better place.
// First fit is exact for one buffer without rules on other pods, and the packer gets
// a try where several compete.
func (f *headroomFinder) useRoom(ctx context.Context) {
	all, fork := f.waiting(), f.snap.Fork()
	f.firstFit()
	left := len(f.waiting())
	if left == 0 || len(f.pods) == 1 {
		return
	}
	f.snap.Revert(fork)
	classes := lo.Uniq(placement.Classes(all))
	// The launches go in as plain nodes, so that the packer leaves them as they are.
	roomy := lo.Filter(slices.Concat(f.Open, placement.Nodes(f.Launches)), func(node *model.Node, _ int) bool {
		if launch := f.launchOf[node]; launch != nil && launch.Offer.Template.HasMinValues() {
			return false
		}
		return slices.ContainsFunc(classes, func(class *model.PodClass) bool { return class.Requests.Fits(node.Free) })
	})
	placement.Pods(ctx, f.supply, placement.Request{Pods: all, Open: roomy}, placement.Options{IgnorePreferences: true, NoLaunches: true, Effort: headroomEffort})
	if len(f.waiting()) >= left {
		f.snap.Revert(fork)
		f.firstFit()
	}
}

// firstFit fills ready nodes before those that are starting.
func (f *headroomFinder) firstFit() {
	ready, starting := lo.FilterReject(f.Open, func(node *model.Node, _ int) bool { return !node.Booting })
	nodes := slices.Concat(ready, starting, placement.Nodes(f.Launches))
	for _, waiting := range f.pods {
		// A spread may open a node to a pod only once others have had theirs.
		for before := -1; len(waiting) > 0 && len(waiting) != before; {
			before = len(waiting)
			for _, node := range nodes {
				for len(waiting) > 0 && f.takes(node, waiting[0]) {
					f.snap.Bind(waiting[0], node)
					waiting = waiting[1:]
				}
			}
		}
	}
}

func (f *headroomFinder) takes(node *model.Node, pod *model.Pod) bool {
	class := pod.Class
	if !class.Requests.Fits(node.Free) || class.Obstacle != nil || !placement.Fits(class, node) {
		return false
	}
	launch := f.launchOf[node]
	return launch == nil || launch.Takes(f.supply, pod)
}

func (f *headroomFinder) release() Headroom {
	for _, launch := range f.Launches {
		f.launchOf[launch.Node] = launch
	}
	room := make(Headroom, len(f.pods))
	for i, pods := range f.pods {
		for _, pod := range pods {
			if pod.Node == nil {
				continue
			}
			if launch := f.launchOf[pod.Node]; launch != nil {
				launch.Spare = append(launch.Spare, pod)
			}
			room[i] = append(room[i], pod.Node)
			f.snap.Unbind(pod)
		}
	}
	return room
}
