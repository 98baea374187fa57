package profiles

import (
	"context"
	"time"

	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
)

// SweepInterval is longer than a launch can stay unlisted, and than a profile is
// remembered for a role.
const SweepInterval = 30 * time.Minute

type sweep struct {
	at         time.Time
	generation int64
	unused     []string
}

// prune deletes the profiles of a class's earlier roles once two sweeps in a row, of
// one version of the class, have found no instance with them. Calls between sweeps
// do nothing.
func (m *Manager) prune(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if m.IsolatedVPC && class.Spec.Role == "" {
		return nil
	}
	current := sweep{at: m.Clock.Now(), generation: class.Generation}
	stored, _ := m.sweeps.LoadOrStore(m.pathOf(class), current)
	previous, _ := stored.(sweep)
	if m.Clock.Since(previous.at) < SweepInterval {
		return nil
	}
	defer func() { m.sweeps.Store(m.pathOf(class), current) }()

	names, err := m.list(ctx, class)
	if names = lo.Without(names, class.Status.InstanceProfile); err != nil || len(names) == 0 {
		return err
	}
	running, err := m.instances.List(ctx)
	if err != nil {
		return err
	}
	current.unused = lo.Without(names, lo.Map(running, func(i *instances.Instance, _ int) string { return i.Profile })...)
	if previous.generation != current.generation {
		return nil
	}
	return m.deleteOwned(ctx, class, lo.Intersect(current.unused, previous.unused))
}
