package interruption

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/repair"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	// StatusInterval is the time between two readings of the status checks.
	StatusInterval = time.Minute
	// failureLimit is how long a check may fail.
	failureLimit = 2 * time.Minute
	// maintenanceLead is how long before scheduled maintenance a drain stops waiting for successors.
	maintenanceLead = 30 * time.Minute
)

// StatusChecker acts on the cloud's status checks. It runs on the leader.
type StatusChecker struct {
	controllers.Env
	Signals cloud.Signals
	// Shifted reports whether the nodes of a zone are to be left as they are.
	Shifted func(ctx context.Context, zone string) bool
}

// Register adds the checker to its runtime.
func (s *StatusChecker) Register() error { return s.Every(StatusInterval, s.check) }

func (s *StatusChecker) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, StatusInterval)
	defer cancel()
	if len(claimsByInstance(s.Env)) == 0 {
		return nil
	}
	troubles, unread := s.Signals.Troubles(ctx)
	errs, claims, health := []error{unread}, claimsByInstance(s.Env), s.health(troubles)
	for _, trouble := range troubles {
		claim := claims[trouble.InstanceID]
		switch {
		case claim == nil || s.Shifted(ctx, claim.Labels[corev1.LabelTopologyZone]):
		case trouble.Kind == cloud.MaintenanceScheduled:
			errs = append(errs, s.replace(ctx, trouble, claim, string(cloud.ScheduledChange), "EC2 has scheduled "+trouble.Event+" for the instance"))
		// A part of the failures could stay within the limit where all of them would not.
		case unread == nil && !trouble.Since.IsZero() && s.Clock.Since(trouble.Since) >= failureLimit:
			errs = append(errs, s.force(ctx, trouble, claim, health))
		}
	}
	return errors.Join(errs...)
}

// health counts an instance from the moment that a check of it fails.
func (s *StatusChecker) health(troubles []cloud.Trouble) *repair.Health {
	failing := map[string]bool{}
	for _, trouble := range troubles {
		if trouble.Kind != cloud.MaintenanceScheduled {
			failing[trouble.InstanceID] = true
		}
	}
	return repair.InstanceHealth(s.State.Nodes.List(), s.State.Claims.List(), func(providerID string) bool { return failing[path.Base(providerID)] })
}

// force deletes a claim and then ends its drain's grace. In the other order, a
// failure between the two would leave a deadline on a node that may recover.
func (s *StatusChecker) force(ctx context.Context, trouble cloud.Trouble, claim *karpv1.NodeClaim, health *repair.Health) error {
	symptom := fmt.Sprintf("EC2's %s check has failed since %s", trouble.Kind, trouble.Since.Format(time.RFC3339))
	if cause, obstacle := health.Obstacle(kube.PoolName(claim)); cause != "" {
		s.Tell(s.Events.Warning, claim, "NodeRepairBlocked", symptom+", but "+obstacle)
		return nil
	}
	if err := s.replace(ctx, trouble, claim, "instance_status_failure", symptom+"; pods are deleted without waiting for PDBs"); err != nil {
		return err
	}
	if drain.Expired(drain.Deadline(claim), s.Clock.Now()) {
		return nil
	}
	// The pods of an unreachable instance would never finish an eviction.
	return client.IgnoreNotFound(s.EndGrace(ctx, claim))
}

func (s *StatusChecker) replace(ctx context.Context, trouble cloud.Trouble, claim *karpv1.NodeClaim, reason, message string) error {
	s.Tell(s.Events.Warning, claim, "InstanceUnhealthy", message)
	urgent := trouble.Kind != cloud.MaintenanceScheduled || !trouble.Due.IsZero() && trouble.Due.Sub(s.Clock.Now()) <= maintenanceLead
	deleted, err := giveUp(ctx, s.Env, claim, reason, urgent)
	if deleted {
		log.FromContext(ctx).Info("gave up an instance", "NodeClaim", claim.Name, "cause", message)
		metrics.InstancesUnhealthy.WithLabelValues(string(trouble.Kind)).Inc()
	}
	return err
}
