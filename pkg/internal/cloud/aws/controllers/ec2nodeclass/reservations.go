package ec2nodeclass

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
)

// followReservations deletes the claims of a capacity block that is about to end, and
// makes on-demand claims of those that have outlived their reservation.
func (c *Controller) followReservations(ctx context.Context, class *awsv1.EC2NodeClass) error {
	selected := lo.KeyBy(class.Status.CapacityReservations, func(r awsv1.CapacityReservation) string { return r.ID })
	var errs []error
	var demotable []*karpv1.NodeClaim
	for _, claim := range c.State.ClaimsOfClass(class.Name) {
		if claim.Labels[karpv1.CapacityTypeLabelKey] != karpv1.CapacityTypeReserved || claim.Status.ProviderID == "" || claim.DeletionTimestamp != nil {
			continue
		}
		if r := selected[claim.Labels[awsv1.CapacityReservationIDLabelKey]]; nodeclass.BlockClosing(r, c.Clock.Now()) {
			errs = append(errs, client.IgnoreNotFound(c.Discard(ctx, claim, "capacity_block_ending", "CapacityBlockEnding",
				fmt.Sprintf("Capacity block %s ends at %s, so the node is drained before EC2 terminates it", r.ID, r.EndTime.UTC().Format(time.RFC3339)))))
		} else if outlivesReservation(claim) {
			demotable = append(demotable, claim)
		}
	}
	if len(demotable) == 0 {
		return errors.Join(errs...)
	}
	instances, err := c.Cloud.List(ctx)
	if err != nil {
		return errors.Join(append(errs, fmt.Errorf("listing instances: %w", err))...)
	}
	listed := lo.KeyBy(instances, func(instance *cloud.Instance) string { return instance.ProviderID })
	for _, claim := range demotable {
		// A listing may show a new instance before it shows its reservation.
		_, known := selected[claim.Labels[awsv1.CapacityReservationIDLabelKey]]
		if instance := listed[claim.Status.ProviderID]; instance != nil && !instance.Terminating && instance.ReservationID == "" && (!known || !c.Fresh(claim)) {
			errs = append(errs, c.demote(ctx, claim))
		}
	}
	return errors.Join(errs...)
}

// outlivesReservation is false where EC2 ends the instance along with its reservation.
func outlivesReservation(claim *karpv1.NodeClaim) bool {
	return claim.Labels[awsv1.CapacityReservationTypeLabelKey] != nodeclass.CapacityBlock && claim.Labels[awsv1.CapacityReservationInterruptibleLabelKey] != "true"
}

// demote changes the claim last, since its labels are what brings another attempt.
func (c *Controller) demote(ctx context.Context, claim *karpv1.NodeClaim) error {
	for _, node := range c.State.NodesOf(claim) {
		if _, err := write.Patch(ctx, c.Client, node, func(node *corev1.Node) { node.Labels = onDemand(node.Labels) }); err != nil {
			return err
		}
	}
	if _, err := write.Patch(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) { claim.Labels = onDemand(claim.Labels) }); err != nil {
		return err
	}
	c.Events.Normal(claim, "CapacityReservationEnded",
		"The instance is no longer in capacity reservation "+claim.Labels[awsv1.CapacityReservationIDLabelKey]+", and now runs on demand")
	return nil
}

func onDemand(labels map[string]string) map[string]string {
	kept := lo.OmitByKeys(labels, []string{
		awsv1.CapacityReservationIDLabelKey, awsv1.CapacityReservationTypeLabelKey, awsv1.CapacityReservationInterruptibleLabelKey,
	})
	kept[karpv1.CapacityTypeLabelKey] = karpv1.CapacityTypeOnDemand
	return kept
}
