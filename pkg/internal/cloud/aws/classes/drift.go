package classes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// ReservationsDisabled is the reason of a class's CapacityReservationsReady condition
// when its terms are not looked up. Its status then says nothing of what it selects.
const ReservationsDisabled = "FeatureGateOff"

// facts have their class in its own type.
type facts struct {
	drift.Facts
	class *awsv1.EC2NodeClass
}

// Drift implements drift.ClassKind.
func (Kind) Drift(known drift.Facts, kind *catalog.InstanceType) drift.Verdict {
	f := facts{known, EC2(known.Class)}
	return cmp.Or(f.image(kind), f.securityGroups(), f.subnet(), f.reservation(), f.placementGroup(kind))
}

// Stamp covers the class's spec, apart from the selectors whose results are
// compared with the instance itself.
func (Kind) Stamp(class model.NodeClass) drifthash.Stamp {
	spec := EC2(class).Spec
	family := string(spec.AMIFamily)
	if family == "" && len(spec.AMISelectorTerms) > 0 {
		family, _, _ = strings.Cut(spec.AMISelectorTerms[0].Alias, "@")
	}
	spec.AMIFamily = awsv1.AMIFamily(strings.ToLower(family))
	spec.SubnetSelectorTerms, spec.SecurityGroupSelectorTerms, spec.AMISelectorTerms = nil, nil, nil
	spec.CapacityReservationSelectorTerms, spec.IPPrefixCount = nil, nil
	return drifthash.OfClass(awsv1.Group, awsv1.EC2NodeClassKind, spec)
}

// image can tell which of the class's images a node should have only from its type.
func (f facts) image(kind *catalog.InstanceType) drift.Verdict {
	own, images := f.Claim.Status.ImageID, f.class.Status.AMIs
	if own == "" || len(images) == 0 {
		return drift.Verdict{}
	}
	if kind != nil {
		if wanted, found := nodeclass.Image(f.class, kind.Labels); found && wanted.ID != own {
			return drift.Because("AMIDrift", "the node runs %s, and EC2NodeClass %q now selects %s", own, f.class.Name, wanted.ID)
		}
	}
	if slices.ContainsFunc(images, func(image awsv1.AMI) bool { return image.ID == own }) {
		return drift.Verdict{}
	}
	return drift.Because("AMIDrift", "the node runs %s, which EC2NodeClass %q no longer selects", own, f.class.Name)
}

func (f facts) securityGroups() drift.Verdict {
	if f.Instance == nil || len(f.Instance.SecurityGroupIDs) == 0 || len(f.class.Status.SecurityGroups) == 0 {
		return drift.Verdict{}
	}
	set := func(ids []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(ids))), ", ")
	}
	if own, wanted := set(f.Instance.SecurityGroupIDs), set(nodeclass.SecurityGroupIDs(f.class)); own != wanted {
		return drift.Because("SecurityGroupDrift", "the instance has %s, and EC2NodeClass %q selects %s", own, f.class.Name, wanted)
	}
	return drift.Verdict{}
}

func (f facts) subnet() drift.Verdict {
	if f.Instance == nil || f.Instance.SubnetID == "" || len(f.class.Status.Subnets) == 0 ||
		slices.ContainsFunc(f.class.Status.Subnets, func(subnet awsv1.Subnet) bool { return subnet.ID == f.Instance.SubnetID }) {
		return drift.Verdict{}
	}
	return drift.Because("SubnetDrift", "the instance is in %s, which EC2NodeClass %q no longer selects", f.Instance.SubnetID, f.class.Name)
}

// reservation goes by the instance, since a claim whose reservation has ended stays
// as an on-demand one.
func (f facts) reservation() drift.Verdict {
	looked := conditions.Current(f.class, f.class.Status.Conditions, awsv1.ConditionCapacityReservationsReady)
	if f.Instance == nil || f.Instance.ReservationID == "" || f.Claim.Labels[karpv1.CapacityTypeLabelKey] != karpv1.CapacityTypeReserved ||
		looked.Status != metav1.ConditionTrue || looked.Reason == ReservationsDisabled ||
		slices.ContainsFunc(f.class.Status.CapacityReservations, func(r awsv1.CapacityReservation) bool { return r.ID == f.Instance.ReservationID }) {
		return drift.Verdict{}
	}
	return drift.Because("CapacityReservationDrift", "the instance is in %s, which EC2NodeClass %q no longer selects", f.Instance.ReservationID, f.class.Name)
}

// placementGroup finds a group whose name has passed to another. A changed selector
// changes the class's hash.
func (f facts) placementGroup(kind *catalog.InstanceType) drift.Verdict {
	own, wanted := f.Claim.Labels[awsv1.PlacementGroupIDLabelKey], lo.FromPtr(kind).Labels[awsv1.PlacementGroupIDLabelKey]
	if own == "" || wanted == "" || own == wanted {
		return drift.Verdict{}
	}
	return drift.Because("PlacementGroupDrift", "the instance is in %s, and EC2NodeClass %q now selects %s", own, f.class.Name, wanted)
}
