// Package drift decides whether a NodeClaim still is what its pool and class
// would launch. Data that is missing or stale never makes a claim drifted.
package drift

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

// The reasons of the Drifted condition, in the order in which they are tried.
const (
	ReasonNodePool       = "NodePoolDrifted"
	ReasonRequirements   = "RequirementsDrifted"
	ReasonInstanceType   = "InstanceTypeNotFound"
	ReasonNodeClass      = "NodeClassDrift"
	ReasonAMI            = "AMIDrift"
	ReasonSecurityGroup  = "SecurityGroupDrift"
	ReasonSubnet         = "SubnetDrift"
	ReasonReservation    = "CapacityReservationDrift"
	ReasonPlacementGroup = "PlacementGroupDrift"
)

// ReservationsDisabled is the reason of a class's CapacityReservationsReady condition
// when its terms are not looked up. Its status then says nothing of what it selects.
const ReservationsDisabled = "FeatureGateOff"

// catalogLag is how long the catalog may take to learn of a type that has launched.
const catalogLag = time.Hour

// offeringLabels depend on how an instance was bought, so no type has them.
var offeringLabels = []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, awsv1.ZoneIDLabelKey, karpv1.CapacityTypeLabelKey}

// typeLabels follow from an instance's type and class.
var typeLabels = append(awsv1.WellKnownLabels(), corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelWindowsBuild)

// Facts are what is known of a claim. All but Claim and Now may be missing.
type Facts struct {
	Now   time.Time
	Claim *karpv1.NodeClaim
	Pool  *karpv1.NodePool
	// Class is the one that the claim refers to, and Types are what it can launch.
	Class    *awsv1.EC2NodeClass
	Types    []*catalog.InstanceType
	Instance *Instance
}

// Instance is what the cloud says of a claim's machine.
type Instance struct {
	SubnetID         string
	SecurityGroupIDs []string
	// Unpriced means that Types lacks the offering only for want of a price.
	Unpriced bool
	// ReservationID is empty outside a capacity reservation, and once that has ended.
	ReservationID string
}

// Verdict is why a claim has drifted. It is zero for a claim that is not known to.
type Verdict struct{ Reason, Message string }

// Judge returns the first reason for which a claim has drifted. A claim that has
// no instance or no valid pool has none.
func Judge(f Facts) Verdict {
	if f.Claim.Status.ProviderID == "" || f.Pool == nil || validation.NodePool(nodeclass.Cloud, f.Pool) != nil {
		return Verdict{}
	}
	if !Resolved(f.Class) {
		f.Class, f.Types = nil, nil
	}
	kind, _ := lo.Find(f.Types, func(t *catalog.InstanceType) bool { return t.Name == f.Claim.Labels[corev1.LabelInstanceTypeStable] })
	if verdict := cmp.Or(f.poolHash(), f.requirements(kind)); verdict.Reason != "" || f.Class == nil {
		return verdict
	}
	return cmp.Or(f.offering(kind), f.classHash(), f.image(kind), f.securityGroups(), f.subnet(), f.reservation(), f.placementGroup(kind))
}

// Resolved reports whether a class exists, stays, and is ready at its present
// generation. Nothing drifts on account of any other.
func Resolved(class *awsv1.EC2NodeClass) bool {
	return class != nil && class.DeletionTimestamp == nil &&
		conditions.Current(class, class.Status.Conditions, awsv1.ConditionReady).Status == metav1.ConditionTrue
}

// Record sets a claim's Drifted condition, or removes it for the zero Verdict. A
// change of reason keeps the time since which the claim has been drifted.
func (v Verdict) Record(claim *karpv1.NodeClaim, now time.Time) {
	if v.Reason == "" {
		meta.RemoveStatusCondition(&claim.Status.Conditions, karpv1.ConditionDrifted)
		return
	}
	meta.SetStatusCondition(&claim.Status.Conditions, metav1.Condition{
		Type: karpv1.ConditionDrifted, Status: metav1.ConditionTrue, Reason: v.Reason, Message: v.Message,
		ObservedGeneration: claim.Generation, LastTransitionTime: metav1.NewTime(now),
	})
}

func because(reason, format string, args ...any) Verdict {
	return Verdict{reason, fmt.Sprintf(format, args...)}
}

func (f Facts) poolHash() Verdict {
	if !drifthash.PoolChanged(f.Claim, f.Pool) {
		return Verdict{}
	}
	return because(ReasonNodePool, "spec.template of NodePool %q has changed", f.Pool.Name)
}

func (f Facts) classHash() Verdict {
	if !drifthash.ClassChanged(f.Claim, f.Class) {
		return Verdict{}
	}
	return because(ReasonNodeClass, "the spec of EC2NodeClass %q has changed", f.Class.Name)
}

// requirements takes a well-known label that the claim lacks from its type, since
// an older controller may not have written it.
func (f Facts) requirements(kind *catalog.InstanceType) Verdict {
	for _, r := range f.Pool.Spec.Template.Spec.Requirements {
		key := requirements.Normalize(r.Key)
		value, present := f.Claim.Labels[key]
		if !present && kind != nil {
			value, present = kind.Labels[key]
		}
		unknown := !present && (slices.Contains(offeringLabels, key) || kind == nil && slices.Contains(typeLabels, key))
		if !unknown && !requirements.Allows(r, value, present) {
			return because(ReasonRequirements, "NodePool %q requires %s, and the node has %s",
				f.Pool.Name, requirements.Describe(r.Key, r.Operator, r.Values), lo.Ternary(present, fmt.Sprintf("%q", value), "no such label"))
		}
	}
	return Verdict{}
}

func (f Facts) offering(kind *catalog.InstanceType) Verdict {
	name, zone, capacityType := f.Claim.Labels[corev1.LabelInstanceTypeStable], f.Claim.Labels[corev1.LabelTopologyZone], f.Claim.Labels[karpv1.CapacityTypeLabelKey]
	created := f.Claim.CreationTimestamp
	if len(f.Types) == 0 || f.Instance == nil || f.Instance.Unpriced || name == "" || zone == "" || created.IsZero() || f.Now.Sub(created.Time) <= catalogLag {
		return Verdict{}
	}
	// A reservation can leave the catalog before its nodes do, so any offering in the zone stands for one.
	listed := capacityType == karpv1.CapacityTypeSpot || capacityType == karpv1.CapacityTypeOnDemand
	if kind != nil && slices.ContainsFunc(kind.Offerings, func(o catalog.Offering) bool {
		return o.Zone == zone && (!listed || o.CapacityType == capacityType)
	}) {
		return Verdict{}
	}
	return because(ReasonInstanceType, "EC2NodeClass %q can no longer launch %s in %s", f.Class.Name, strings.TrimSpace(capacityType+" "+name), zone)
}

// image can tell which of the class's images a node should have only from its type.
func (f Facts) image(kind *catalog.InstanceType) Verdict {
	own, images := f.Claim.Status.ImageID, f.Class.Status.AMIs
	if own == "" || len(images) == 0 {
		return Verdict{}
	}
	if kind != nil {
		if wanted, found := nodeclass.Image(f.Class, kind.Labels); found && wanted.ID != own {
			return because(ReasonAMI, "the node runs %s, and EC2NodeClass %q now selects %s", own, f.Class.Name, wanted.ID)
		}
	}
	if slices.ContainsFunc(images, func(image awsv1.AMI) bool { return image.ID == own }) {
		return Verdict{}
	}
	return because(ReasonAMI, "the node runs %s, which EC2NodeClass %q no longer selects", own, f.Class.Name)
}

func (f Facts) securityGroups() Verdict {
	if f.Instance == nil || len(f.Instance.SecurityGroupIDs) == 0 || len(f.Class.Status.SecurityGroups) == 0 {
		return Verdict{}
	}
	wanted := lo.Map(f.Class.Status.SecurityGroups, func(group awsv1.SecurityGroup, _ int) string { return group.ID })
	set := func(ids []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(ids))), ", ")
	}
	if own, wanted := set(f.Instance.SecurityGroupIDs), set(wanted); own != wanted {
		return because(ReasonSecurityGroup, "the instance has %s, and EC2NodeClass %q selects %s", own, f.Class.Name, wanted)
	}
	return Verdict{}
}

func (f Facts) subnet() Verdict {
	if f.Instance == nil || f.Instance.SubnetID == "" || len(f.Class.Status.Subnets) == 0 ||
		slices.ContainsFunc(f.Class.Status.Subnets, func(subnet awsv1.Subnet) bool { return subnet.ID == f.Instance.SubnetID }) {
		return Verdict{}
	}
	return because(ReasonSubnet, "the instance is in %s, which EC2NodeClass %q no longer selects", f.Instance.SubnetID, f.Class.Name)
}

// reservation goes by the instance, since a claim whose reservation has ended stays
// as an on-demand one.
func (f Facts) reservation() Verdict {
	looked := conditions.Current(f.Class, f.Class.Status.Conditions, awsv1.ConditionCapacityReservationsReady)
	if f.Instance == nil || f.Instance.ReservationID == "" || f.Claim.Labels[karpv1.CapacityTypeLabelKey] != karpv1.CapacityTypeReserved ||
		looked.Status != metav1.ConditionTrue || looked.Reason == ReservationsDisabled ||
		slices.ContainsFunc(f.Class.Status.CapacityReservations, func(r awsv1.CapacityReservation) bool { return r.ID == f.Instance.ReservationID }) {
		return Verdict{}
	}
	return because(ReasonReservation, "the instance is in %s, which EC2NodeClass %q no longer selects", f.Instance.ReservationID, f.Class.Name)
}

// placementGroup finds a group whose name has passed to another. A changed selector
// changes the class's hash.
func (f Facts) placementGroup(kind *catalog.InstanceType) Verdict {
	own, wanted := f.Claim.Labels[awsv1.PlacementGroupIDLabelKey], lo.FromPtr(kind).Labels[awsv1.PlacementGroupIDLabelKey]
	if own == "" || wanted == "" || own == wanted {
		return Verdict{}
	}
	return because(ReasonPlacementGroup, "the instance is in %s, and EC2NodeClass %q now selects %s", own, f.Class.Name, wanted)
}
