package model

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

// Buffer is a CapacityBuffer with its pods. They are not among the snapshot's, and a
// planner that binds them unbinds them again, since no real pod can see them.
type Buffer struct {
	buffer.Buffer
	// Class is nil if there is a Problem.
	Class *PodClass
	Pods  []*Pod
}

func (b *builder) addBuffers() {
	for _, resolved := range slices.SortedFunc(slices.Values(b.cluster.Buffers), func(x, y buffer.Buffer) int { return cmp.Compare(x.Name(), y.Name()) }) {
		own := &Buffer{Buffer: resolved}
		if own.Pod != nil {
			own.Class = b.classOfTemplate(own.Pod)
			pod := Pod{Name: own.Name(), Object: own.Pod, Class: own.Class, Owner: ownerName(autoscalingv1beta1.CapacityBufferKind, own.Object.Name)}
			own.Pods = lo.ToSlicePtr(slices.Repeat([]Pod{pod}, own.Replicas))
		}
		b.Buffers = append(b.Buffers, own)
	}
}

// rankBuffers needs the classes to be measured.
func (b *builder) rankBuffers() {
	size := func(own *Buffer) int64 {
		if own.Class == nil {
			return 0
		}
		return own.Class.Requests.Size()
	}
	slices.SortStableFunc(b.Buffers, func(x, y *Buffer) int { return cmp.Compare(size(y), size(x)) })
}
