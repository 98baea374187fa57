// Package repair deletes the NodeClaims of nodes that stay unhealthy.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/repair"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	// Interval is the time between passes.
	Interval    = 10 * time.Second
	passTimeout = time.Minute
)

// Controller runs on the leader.
type Controller struct {
	controllers.Env
	// Triggers are the user's own.
	Triggers repair.Triggers
	// Shifted reports whether the nodes of a zone are to be left as they are.
	Shifted func(ctx context.Context, zone string) bool
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error { return c.Every(Interval, c.pass) }

func (c *Controller) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	verdicts := c.plan(ctx, c.State.Nodes.List())
	if slices.ContainsFunc(verdicts, func(v repair.Verdict) bool { return v.Cause == "" }) {
		// The cache may have missed the node's recovery, or the others' failure.
		var live corev1.NodeList
		if err := c.Live.List(ctx, &live); err != nil {
			return fmt.Errorf("confirming the health of nodes: %w", err)
		}
		verdicts = c.plan(ctx, lo.ToSlicePtr(live.Items))
	}
	metrics.UnrepairedNodes.Reset()
	var errs []error
	for _, v := range verdicts {
		if v.Cause != "" {
			metrics.UnrepairedNodes.WithLabelValues(kube.PoolName(v.Claim), string(v.Cause)).Inc()
			c.Events.Warning(v.Node, "NodeRepairBlocked", v.Symptom+", but "+v.Obstacle)
		} else {
			errs = append(errs, controllers.IgnoreStale(c.replace(ctx, v)))
		}
	}
	return errors.Join(errs...)
}

func (c *Controller) plan(ctx context.Context, nodes []*corev1.Node) []repair.Verdict {
	return repair.Plan(c.State.Cloud, c.Clock.Now(), c.Triggers, nodes, c.State.Claims.List(), func(zone string) bool { return c.Shifted(ctx, zone) })
}

// replace deletes a claim and then ends its drain's grace. In the other order, a
// failure between the two would leave a deadline on a node that may recover.
func (c *Controller) replace(ctx context.Context, v repair.Verdict) error {
	message := "Replacing the node, because " + v.Symptom
	if v.Claim.DeletionTimestamp == nil {
		if err := c.Discard(ctx, v.Claim, "unhealthy", "NodeUnhealthy", message); err != nil {
			return err
		}
	}
	c.Events.Warning(v.Node, "NodeUnhealthy", message)
	return c.EndGrace(ctx, v.Claim)
}
