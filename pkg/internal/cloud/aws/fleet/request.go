package fleet

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	// maxTypes keeps a request inside EC2's limit on its size.
	maxTypes = 60
	// maxGroups is EC2's limit on a fleet's launch template configs.
	maxGroups = 50
)

// fleetRequest is one CreateFleet request. Offerings that EC2 has refused stay in it, so
// that a process that has lost those marks builds the same request.
type fleetRequest struct {
	class        *awsv1.EC2NodeClass
	token        string
	capacityType string
	size         int
	// repriced is set if an overlay has made the ranking differ from what EC2's own prices give.
	repriced bool
	// unreserved keeps an on-demand instance from the room of an open reservation that a plan counts on.
	unreserved bool
	// tags are those that a pool's launches share, and identity is how this one is found.
	tags, identity tags.Set
	placementGroup lookup.PlacementGroup
	placement      templates.Placement
	groups         []*group
	// subnets are those that the launch may use, best first within each zone.
	subnets []awsv1.Subnet
}

// group is the overrides that share a launch template.
type group struct {
	key       groupKey
	spec      templates.Spec
	template  string
	overrides []override
}

type groupKey struct {
	maxPods     int64
	reserved    nodeclass.Reserved
	efas        int32
	reservation catalog.Reservation
}

// override is one type and subnet that the fleet may choose.
type override struct {
	instanceType, zone, subnet, image string
	vcpus                             int64
	rank                              int
	reservationID                     string
}

func (fr *fleetRequest) overrides() []override {
	return lo.FlatMap(fr.groups, func(g *group, _ int) []override { return g.overrides })
}

// Validate reports settings of a class that a launch could not honour.
func Validate(class *awsv1.EC2NodeClass) error {
	return cmp.Or(nodeclass.Validate(class), tags.Validate(class))
}

// newRequest fails only with a *cloud.LaunchError.
func (l *Launcher) newRequest(ctx context.Context, request cloud.LaunchRequest) (*fleetRequest, error) {
	class, claim := classes.EC2(request.Class).DeepCopy(), request.Claim
	if status := class.Status; len(status.Subnets) == 0 || len(status.SecurityGroups) == 0 || len(status.AMIs) == 0 || status.InstanceProfile == "" {
		return nil, misconfigured("NodeClassNotReady", class, "its status lacks subnets, security groups, images or an instance profile; see its conditions")
	}
	if err := Validate(class); err != nil {
		return nil, misconfigured("NodeClassInvalid", class, err.Error())
	}
	info, err := l.Cluster.Info(ctx)
	if err != nil {
		return nil, failureOf(ctx, err)
	}
	instanceTypes, err := l.InstanceTypes(ctx, class)
	if err != nil {
		return nil, failureOf(ctx, err)
	}

	fr := &fleetRequest{class: class, token: request.Token, size: 1, subnets: allowedSubnets(request)}
	fr.repriced = claim.Annotations[karpv1alpha1.PriceOverlayAppliedAnnotationKey] == "true"
	if fr.placementGroup, err = l.Groups.Of(ctx, class); err != nil {
		return nil, failureOf(ctx, err)
	}
	var unmet string
	if fr.placement, unmet = placementOf(claim, fr.placementGroup); unmet != "" {
		return nil, misconfigured("PlacementUnmet", class, "it offers no value of "+unmet+" that the NodeClaim allows")
	}
	l.addOverrides(fr, request, instanceTypes)
	if len(fr.groups) == 0 {
		return nil, &cloud.LaunchError{Failure: cloud.NoCapacity, Code: "NoOfferings",
			Message: fmt.Sprintf("EC2NodeClass %q can no longer launch any of the planned offerings.", class.Name)}
	}

	fr.unreserved = fr.capacityType == catalog.OnDemand && l.Reservations.Enabled
	fr.identity = tags.Set{tags.NodeClaim: claim.Name, tags.NodeClaimUID: string(claim.UID)}
	if err := fr.render(info, claim.Labels[tags.NodePool], userdata.NodeOf(claim, fr.capacityType)); err != nil {
		return nil, misconfigured("InvalidUserData", class, err.Error())
	}
	return fr, nil
}

// render sets the shared tags, and the launch template of each group.
func (fr *fleetRequest) render(cluster userdata.Cluster, pool string, node userdata.Node) error {
	fr.tags = lo.Assign(tags.ForClass(cluster.Name, fr.class), tags.Set{tags.NodePool: pool})
	for _, g := range fr.groups {
		node.MaxPods, node.Reserved = g.key.maxPods, g.key.reserved
		data, err := userdata.Render(fr.class, cluster, node)
		if err != nil {
			return err
		}
		g.spec = templates.Spec{
			Class: fr.class, UserData: data, Tags: fr.tags, Spot: fr.capacityType == catalog.Spot, IPv6: cluster.IPv6(), EFAs: g.key.efas,
			Reservation: g.key.reservation, Unreserved: fr.unreserved, Placement: fr.placement,
		}
	}
	return nil
}

// allowedSubnets returns those of the class's subnets that the request permits.
func allowedSubnets(request cloud.LaunchRequest) []awsv1.Subnet {
	selected := classes.EC2(request.Class).Status.Subnets
	if request.Subnets == nil {
		return slices.Clone(selected)
	}
	var allowed []awsv1.Subnet
	for zone, ids := range request.Subnets {
		for _, id := range ids {
			allowed = append(allowed, lo.Filter(selected, func(s awsv1.Subnet, _ int) bool { return s.ID == id && s.Zone == zone })...)
		}
	}
	return allowed
}

// addOverrides takes, in their order, the offerings that the class can launch.
func (l *Launcher) addOverrides(fr *fleetRequest, request cloud.LaunchRequest, instanceTypes []*catalog.InstanceType) {
	view := l.Unavailable.View()
	wantsEFA := !request.Claim.Spec.Resources.Requests.Name(nodeclass.ResourceEFA, "").IsZero()
	byName := lo.KeyBy(instanceTypes, func(t *catalog.InstanceType) string { return t.Name })
	zonesByType := map[string][]string{}
	rank := 0
	for _, offering := range request.Offerings {
		t, zones := byName[offering.InstanceType], zonesByType[offering.InstanceType]
		if t == nil || offering.CapacityType != request.Offerings[0].CapacityType ||
			slices.Contains(zones, offering.Zone) || len(zones) == 0 && len(zonesByType) == maxTypes {
			continue
		}
		image, boots := nodeclass.Image(fr.class, t.Labels)
		subnet := view.SubnetIn(offering.Zone, fr.subnets)
		sold := lo.Filter(t.Offerings, func(sold catalog.Offering, _ int) bool {
			return sold.Zone == offering.Zone && sold.CapacityType == offering.CapacityType
		})
		if !boots || subnet == "" || len(sold) == 0 || view.ZoneReason(offering.Zone, fr.subnets) != "" || !fr.admits(offering.Zone) {
			continue
		}
		key := groupKey{maxPods: t.Capacity.Pods().Value(), reserved: nodeclass.DisplacedReserved(fr.class, t)}
		if offering.CapacityType == catalog.Reserved {
			if key.reservation = emptiestReservation(request.Claim, sold); key.reservation.ID == "" {
				continue
			}
		}
		if wantsEFA {
			key.efas = int32(max(0, min(t.Capacity.Name(nodeclass.ResourceEFA, "").Value(), math.MaxInt32)))
		}
		g, ok := fr.groupFor(key)
		if !ok {
			continue
		}
		g.overrides = append(g.overrides, override{t.Name, offering.Zone, subnet, image.ID, t.Capacity.Cpu().Value(), rank, key.reservation.ID})
		zonesByType[t.Name], fr.capacityType = append(zones, offering.Zone), offering.CapacityType
		rank++
	}
}

// admits keeps the overrides of a cluster placement group in one zone.
func (fr *fleetRequest) admits(zone string) bool {
	if fr.placementGroup.Cluster && len(fr.groups) > 0 {
		return zone == fr.groups[0].overrides[0].zone
	}
	return fr.placementGroup.Admits(zone)
}

// groupFor fails if the fleet is full, or is for another market.
func (fr *fleetRequest) groupFor(key groupKey) (*group, bool) {
	if g, ok := lo.Find(fr.groups, func(g *group) bool { return g.key == key }); ok {
		return g, true
	}
	if len(fr.groups) == maxGroups || len(fr.groups) > 0 && targetCapacityType(key.reservation) != targetCapacityType(fr.groups[0].key.reservation) {
		return nil, false
	}
	g := &group{key: key}
	fr.groups = append(fr.groups, g)
	return g, true
}

func (l *Launcher) ensureTemplates(ctx context.Context, fr *fleetRequest) *cloud.LaunchError {
	for _, g := range fr.groups {
		var err error
		if g.template, err = l.Templates.Ensure(ctx, g.spec); err != nil {
			return failureOf(ctx, err)
		}
	}
	return nil
}
