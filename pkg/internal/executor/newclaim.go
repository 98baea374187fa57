package executor

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// maxRequirements is the most that the CRD allows.
	maxRequirements = 100
	// maxNameLength lets the name be a taint's value.
	maxNameLength = 63
	nameSuffix    = 5
)

// claimMaker makes the claims of one plan.
type claimMaker struct {
	cloud *catalog.Cloud
	pools map[string]*karpv1.NodePool
	taken map[string]struct{}
}

func newClaimMaker(cluster *model.Cluster) claimMaker {
	return claimMaker{cluster.Cloud, lo.KeyBy(cluster.NodePools, (*karpv1.NodePool).GetName), lo.Keyify(kube.Names(cluster.NodeClaims))}
}

// name returns one that no claim has.
func (m claimMaker) name(pool string) string {
	for {
		if name := claimName(pool, rand.String(nameSuffix)); !lo.HasKey(m.taken, name) {
			m.taken[name] = struct{}{}
			return name
		}
	}
}

func (m claimMaker) claim(launch plan.Launch, pods []*corev1.Pod) *karpv1.NodeClaim {
	return newClaim(m.cloud, m.name(launch.NodePool), m.pools[launch.NodePool], launch, pods)
}

// claimName returns a name like that of generateName "<pool>-". Choosing it here
// lets a create whose answer was lost be sent again without making two claims.
func claimName(pool, suffix string) string {
	return strings.TrimRight(pool[:min(len(pool), maxNameLength-len(suffix)-1)], ".") + "-" + suffix
}

// newClaim returns the NodeClaim for a launch, with the plan recorded on it.
func newClaim(cloud *catalog.Cloud, name string, pool *karpv1.NodePool, launch plan.Launch, pods []*corev1.Pod) *karpv1.NodeClaim {
	template := pool.Spec.Template.DeepCopy()
	offerings := append([]plan.Offering{launch.Offering}, launch.Fallbacks...)
	claim := &karpv1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: name,
			Labels: lo.Assign(template.Labels, launch.Labels, map[string]string{
				karpv1.NodePoolLabelKey: pool.Name,
				cloud.Labels.NodeClass:  template.Spec.NodeClassRef.Name,
			}),
			Annotations: lo.Assign(
				lo.OmitBy(template.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, stowage.Domain+"/") }),
				map[string]string{karpv1.MinValuesRelaxedAnnotationKey: strconv.FormatBool(launch.MinValuesRelaxed)},
			),
			Finalizers: []string{karpv1.TerminationFinalizer},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: karpv1.GroupVersion.String(), Kind: karpv1.NodePoolKind,
				Name: pool.Name, UID: pool.UID, BlockOwnerDeletion: new(true),
			}},
		},
		Spec: karpv1.NodeClaimSpec{
			NodeClassRef:           template.Spec.NodeClassRef,
			Requirements:           claimRequirements(pool.Name, template.Spec.Requirements, launch, offerings),
			Taints:                 template.Spec.Taints,
			StartupTaints:          template.Spec.StartupTaints,
			ExpireAfter:            template.Spec.ExpireAfter,
			TerminationGracePeriod: template.Spec.TerminationGracePeriod,
			Resources:              karpv1.ResourceRequirements{Requests: launch.Requests.DeepCopy()},
		},
	}
	drifthash.OfPool(pool).Apply(claim)
	annotations.SetOfferings(claim, offerings)
	annotations.SetSubnets(claim, launch.Subnets)
	if len(launch.PriceOverlays) > 0 {
		claim.Annotations[karpv1alpha1.PriceOverlayAppliedAnnotationKey] = "true"
	}
	if len(launch.CapacityOverlays) > 0 {
		claim.Annotations[karpv1alpha1.CapacityOverlayAppliedAnnotationKey] = "true"
	}
	annotations.SetPods(claim, pods)
	return claim
}

// claimRequirements narrows the pool's requirements to what the plan chose, so
// that any controller that launches the claim gets a node that holds its pods.
func claimRequirements(pool string, inherited []karpv1.Requirement, launch plan.Launch, offerings []plan.Offering) []karpv1.Requirement {
	chosen := lo.MapValues(launch.Labels, func(value, _ string) []string { return []string{value} })
	chosen[karpv1.NodePoolLabelKey] = []string{pool}
	chosen[karpv1.CapacityTypeLabelKey] = []string{launch.CapacityType}
	chosen[corev1.LabelInstanceTypeStable] = lo.UniqMap(offerings, func(o plan.Offering, _ int) string { return o.InstanceType })
	chosen[corev1.LabelTopologyZone] = lo.UniqMap(offerings, func(o plan.Offering, _ int) string { return o.Zone })

	minValues := map[string]*int{}
	var kept []karpv1.Requirement
	for _, r := range inherited {
		r.Key = requirements.Normalize(r.Key)
		if launch.MinValuesRelaxed {
			r.MinValues = nil
		}
		if values, narrowed := chosen[r.Key]; !narrowed {
			kept = append(kept, inclusive(r))
		} else if r.MinValues != nil {
			minValues[r.Key] = new(min(*r.MinValues, len(values)))
		}
	}
	var all []karpv1.Requirement
	for _, key := range slices.Sorted(maps.Keys(chosen)) {
		all = append(all, karpv1.Requirement{
			Key: key, Operator: corev1.NodeSelectorOpIn, Values: slices.Sorted(slices.Values(chosen[key])), MinValues: minValues[key],
		})
	}
	// What is cut off is implied by the chosen values.
	all = append(all, kept...)
	return all[:min(len(all), maxRequirements)]
}

// inclusive writes Gt and Lt as Gte and Lte, as Karpenter's claims have them.
func inclusive(r karpv1.Requirement) karpv1.Requirement {
	bound, err := strconv.ParseInt(strings.Join(r.Values, ","), 10, 62)
	switch {
	case err != nil:
	case r.Operator == corev1.NodeSelectorOpGt:
		r.Operator, r.Values = karpv1.NodeSelectorOpGte, []string{strconv.FormatInt(bound+1, 10)}
	case r.Operator == corev1.NodeSelectorOpLt && bound > 0:
		r.Operator, r.Values = karpv1.NodeSelectorOpLte, []string{strconv.FormatInt(bound-1, 10)}
	}
	return r
}
