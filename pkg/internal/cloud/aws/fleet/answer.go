package fleet

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// outcome is what one request came to.
type outcome struct {
	// unknown is set if the request may have been carried out unseen.
	unknown error
	// answered is set if the fleet itself answered, and not the API in front of it.
	answered bool
	// instances are sorted by ID. If there are too few, failure says why.
	instances []*instances.Instance
	failure   *cloud.LaunchError
}

// read takes in a fleet's answer, which holds for every request with its token.
func (l *Launcher) read(fr *fleetRequest, out *ec2.CreateFleetOutput) outcome {
	var started []*instances.Instance
	for _, launched := range out.Instances {
		echo := echoOf(launched.LaunchTemplateAndOverrides)
		echo.InstanceType = cmp.Or(launched.InstanceType, echo.InstanceType)
		echo.AvailabilityZone = cmp.Or(launched.AvailabilityZone, echo.AvailabilityZone)
		matches := fr.matching(echo)
		for _, id := range launched.InstanceIds {
			if len(matches) != 1 {
				return outcome{unknown: errors.New("EC2 started an instance without saying which offering it is of, and does not list it yet")}
			}
			started = append(started, l.instanceOf(fr, matches[0], id))
		}
	}
	slices.SortFunc(started, func(a, b *instances.Instance) int {
		return strings.Compare(path.Base(a.ProviderID), path.Base(b.ProviderID))
	})
	for _, instance := range started {
		l.Groups.Launched(fr.placementGroup, instance.Zone)
		l.Reservations.Take(instance.ReservationID, 1)
	}

	refusals := lo.Map(out.Errors, func(e types.CreateFleetError, _ int) refusal {
		return refusal{aws.ToString(e.ErrorCode), aws.ToString(e.ErrorMessage), echoOf(e.LaunchTemplateAndOverrides)}
	})
	if len(started) < fr.size {
		return outcome{answered: true, instances: started, failure: l.failureAfter(fr, refusals)}
	}
	for _, refused := range refusals {
		if refused.echo.InstanceType != "" { // Otherwise it would cover what has just worked.
			l.remember(fr, refused)
		}
	}
	return outcome{answered: true, instances: started}
}

func (l *Launcher) instanceOf(fr *fleetRequest, chosen override, id string) *instances.Instance {
	return &instances.Instance{
		InstanceType: chosen.instanceType, Zone: chosen.zone, CapacityType: fr.capacityType,
		Tenancy: fr.placement.Tenancy, Partition: fr.placement.Partition,
		Instance: cloud.Instance{
			ProviderID:    instances.ProviderID(chosen.zone, id),
			ImageID:       chosen.image,
			SubnetID:      chosen.subnet,
			LaunchedAt:    l.Clock.Now(),
			ClaimName:     fr.identity[tags.NodeClaim],
			SharedToken:   fr.identity[tags.Launch],
			ReservationID: chosen.reservationID,
		},
	}
}

func echoOf(echo *types.LaunchTemplateAndOverridesResponse) types.FleetLaunchTemplateOverrides {
	return lo.FromPtr(lo.FromPtr(echo).Overrides)
}

// matching returns the overrides that agree with as much as EC2 has echoed.
func (fr *fleetRequest) matching(echo types.FleetLaunchTemplateOverrides) []override {
	agrees := func(echoed, sent string) bool { return echoed == "" || echoed == sent }
	return slices.DeleteFunc(fr.overrides(), func(sent override) bool {
		return !agrees(string(echo.InstanceType), sent.instanceType) ||
			!agrees(aws.ToString(echo.AvailabilityZone), sent.zone) || !agrees(aws.ToString(echo.SubnetId), sent.subnet)
	})
}
