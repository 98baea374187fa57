package aws

import (
	"context"
	"errors"
	"strings"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/placement"
)

func (p *Provider) resolvePlacementGroup(ctx context.Context, class *awsv1.EC2NodeClass) error {
	_, err := p.groups.Resolve(ctx, class)
	if errors.Is(err, placement.ErrNotFound) {
		return &problem{"PlacementGroupNotFound", err.Error()}
	}
	return err
}

// resolveReservations finds no problem in terms that match nothing, since
// reservations come and go while the class launches other capacity.
func (p *Provider) resolveReservations(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if len(class.Spec.CapacityReservationSelectorTerms) == 0 {
		class.Status.CapacityReservations = nil
		return nil
	}
	if p.reservations == nil {
		class.Status.CapacityReservations = nil
		return &remark{classes.ReservationsDisabled, "spec.capacityReservationSelectorTerms has no effect while the feature gate ReservedCapacity is off"}
	}
	group, err := p.groups.Of(ctx, class)
	if err != nil {
		return err
	}
	selected, passedOver, err := p.reservations.Select(ctx, class, group.ARN)
	if err != nil {
		return err
	}
	if class.Status.CapacityReservations = selected; len(passedOver) > 0 {
		return &remark{"SomeUnusable", "these reservations are not used: " + strings.Join(passedOver[:min(len(passedOver), 10)], "; ")}
	}
	return nil
}
