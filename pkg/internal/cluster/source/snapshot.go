package source

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/samber/lo"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
)

// saved is a snapshot in the making.
type saved struct {
	header manifests.SnapshotHeader
	items  []json.RawMessage
	// buffers holds the items that are CapacityBuffers.
	buffers []json.RawMessage
}

func newSaved(live bool) *saved {
	return &saved{header: manifests.SnapshotHeader{
		TypeMeta: manifests.SnapshotType, TakenAt: time.Now().UTC().Truncate(time.Second), WrittenBy: version.Version, Live: live,
	}}
}

// Snapshot returns the text of a file from which Load gives the same cluster. It
// holds only the fields that fields.yaml lists. The warnings are about files.
func Snapshot(ctx context.Context, options Options) (text []byte, warnings []string, err error) {
	if options.Live != nil {
		s, _, err := options.readLive(ctx)
		if err != nil {
			return nil, nil, err
		}
		return s.encode(), nil, nil
	}
	read, _, err := options.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	s := newSaved(false)
	if earlier := read.Snapshot; earlier != nil {
		s.header = *earlier
		s.header.WrittenBy = version.Version
	}
	for _, object := range read.Objects {
		if err := s.add(object); err != nil {
			return nil, nil, err
		}
	}
	return s.encode(), read.Warnings, nil
}

func (s *saved) add(object manifests.Object) (err error) {
	if object.Kind == descheduler.Kind {
		if object.Text, err = strict.YAMLToJSON(object.Text, 1, new(atomic.Int64)); err != nil {
			return fmt.Errorf("the %s: %w", descheduler.Kind, err)
		}
	}
	item, err := reduce(object.TypeMeta, object.Text)
	if s.items = append(s.items, item); object.Kind == autoscalingv1beta1.CapacityBufferKind {
		s.buffers = append(s.buffers, item)
	}
	return err
}

// encode puts each item on a line of its own, for grep and diff.
func (s *saved) encode() []byte {
	// The header has only text, a flag and a time that was itself read or taken now.
	text := lo.Must(json.Marshal(s.header))
	text = append(text[:len(text)-len("}")], `,"items":[`...)
	for i, item := range s.items {
		text = append(append(text, lo.Ternary(i == 0, "\n", ",\n")...), item...)
	}
	return append(text, "\n]}\n"...)
}
