package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Amount writes a quantity for people, rounded down to mebibytes if it is large.
func Amount(name corev1.ResourceName, value int64) string {
	const mebibyte = 1 << 20
	if value >= resources.Unlimited {
		return "an impossible amount of"
	}
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
		if value >= 64*mebibyte {
			value -= value % mebibyte
		}
	}
	quantity := resources.Quantity(name, value)
	return quantity.String()
}

// tooSmall names the resource that keeps the pod off the offer that it misses least.
func tooSmall(snap *model.Snapshot, class *model.PodClass, nearest []supply.Trial) string {
	var closest *supply.Offer
	short, closestPart := 0, -1.0
	for _, trial := range nearest {
		for _, offer := range trial.Template.Offers {
			worst, worstPart := 0, 1.0
			for r, need := range class.Requests {
				if part := float64(offer.Room[r]) / float64(need); need > 0 && part < worstPart {
					worst, worstPart = r, part
				}
			}
			if worstPart > closestPart {
				closest, short, closestPart = offer, worst, worstPart
			}
		}
	}
	if closest == nil {
		return fmt.Sprintf("Where the pod may run, NodePool %q %s; narrow that DaemonSet or allow other types", nearest[0].Template.NodePool.Name, nearest[0].Template.DaemonProblem)
	}
	name, pool := snap.Schema[short], closest.Template.NodePool.Name
	if model.IsAttachResource(name) {
		return fmt.Sprintf("The pod has %d %s, but the closest instance type in NodePool %q, %s, can attach %d; use fewer volumes",
			class.Requests[short], name, pool, closest.Type.Name, closest.Room[short])
	}
	if closest.Room[short] == 0 && short > resources.Pods {
		return fmt.Sprintf("The pod requests %s %s, which no instance type that it may use in NodePool %q has; allow a type that has it or remove the request",
			Amount(name, class.Requests[short]), name, pool)
	}
	fix := "allow larger types"
	if name == corev1.ResourceEphemeralStorage {
		fix = "enlarge the EC2NodeClass's disk"
	}
	return fmt.Sprintf("The pod requests %s %s, but the closest instance type in NodePool %q, %s, has %s free after DaemonSets; lower the request or %s",
		Amount(name, class.Requests[short]), name, pool, closest.Type.Name, Amount(name, closest.Room[short]), fix)
}

func soldOut(nearest []supply.Trial) string {
	first := nearest[0]
	var zones []string
	for _, trial := range nearest {
		if trial.Template.NodePool == first.Template.NodePool {
			zones = append(zones, trial.Offer.Zone)
		}
	}
	return fmt.Sprintf("Every offering of NodePool %q that holds the pod is unavailable in %s (%s: %s); Stowage will retry, or allow more types or zones",
		first.Template.NodePool.Name, list(zones), first.Offer.Type.Name, first.Offer.Shortage())
}

// noAddresses names the subnet that comes closest to having enough.
func noAddresses(class *model.PodClass, nearest []supply.Trial) string {
	trial := slices.MaxFunc(nearest, func(a, b supply.Trial) int {
		return a.Template.Subnets.Roomiest().Left() - b.Template.Subnets.Roomiest().Left()
	})
	subnet := trial.Template.Subnets.Roomiest()
	return fmt.Sprintf("Subnet %s in %s, the roomiest that the pod may use, has %d addresses left, and a new %s needs %d; add a subnet to EC2NodeClass %q or lower the VPC CNI's warm targets",
		subnet.ID, subnet.Zone, subnet.Left(), trial.Offer.Type.Name, trial.Offer.AddressesFor(subnet, class.Addresses()),
		trial.Template.NodePool.Object.Spec.Template.Spec.NodeClassRef.Name)
}

func overLimit(nearest []supply.Trial) string {
	source := nearest[0].Template.NodePool
	own := slices.DeleteFunc(slices.Clone(nearest), func(trial supply.Trial) bool { return trial.Template.NodePool != source })
	trial := slices.MinFunc(own, func(a, b supply.Trial) int { return cmp.Compare(a.Offer.Price, b.Offer.Price) })
	limit, name := trial.Limit, trial.Limit.Resource
	if limit.Sentence != "" {
		return limit.Sentence
	}
	return fmt.Sprintf("NodePool %q uses %s of its limit of %s %s, and a node for the pod needs %s more; raise spec.limits.%s or allow the pod on another pool",
		source.Name, Amount(name, limit.Used), Amount(name, limit.Max), name, Amount(name, limit.Charge(trial.Offer.Bill())), name)
}
