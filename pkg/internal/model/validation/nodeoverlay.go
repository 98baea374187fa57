package validation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const maxOverlayWeight = 10000

// ownResources are those that a type and its class decide.
var ownResources = []corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods, karpv1.ResourceNodes,
}

// NodeOverlay is NodePool for an overlay. It leaves the prices to their parser.
func NodeOverlay(cloud *catalog.Cloud, overlay *karpv1alpha1.NodeOverlay) error {
	found := problems{cloud: cloud}
	spec := &overlay.Spec
	if spec.Requirements == nil {
		found.add("spec.requirements", "it is missing; write [] to select every node")
	}
	for i, r := range spec.Requirements {
		field := fmt.Sprintf("spec.requirements[%d]", i)
		found.key(field+".key", r.Key)
		if found.restricted(r.Key) && r.Key != karpv1.NodePoolLabelKey && r.Key != cloud.Labels.NodeClass {
			found.add(field+".key", "an overlay cannot select by %q; use a well-known label or one of a pool's template", r.Key)
		}
		found.operands(field, karpv1.Requirement{Key: r.Key, Operator: r.Operator, Values: r.Values})
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Capacity)) {
		found.key("spec.capacity", string(name))
		if amount := spec.Capacity[name]; slices.Contains(ownResources, name) {
			found.add("spec.capacity", "%s cannot be overlaid; give only extended resources and huge pages", name)
		} else if amount.Sign() < 0 {
			found.add("spec.capacity", "%s is negative; give what a node has in all", name)
		}
	}
	if weight := lo.FromPtrOr(spec.Weight, 1); weight < 1 || weight > maxOverlayWeight {
		found.add("spec.weight", "%d is out of range; use 1 to %d", weight, maxOverlayWeight)
	}
	return found.err()
}
