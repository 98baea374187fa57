package explain

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

const fewerVolumes = "use fewer volumes"

// Amount writes a quantity for people, rounded down to mebibytes if it is large.
func Amount(name corev1.ResourceName, value int64) string {
	const mebibyte = 1 << 20
	if value >= resources.Unlimited {
		return "an impossible amount of"
	}
	if InBytes(name) && value >= 64*mebibyte {
		value -= value % mebibyte
	}
	return new(resources.Quantity(name, value)).String()
}

// InBytes reports whether a resource is memory or disk.
func InBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

// tooSmall names the resource that keeps the pod off the offer that it misses least.
func tooSmall(snap *model.Snapshot, class *model.PodClass, nearest []supply.Trial) message.Message {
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
		template := nearest[0].Template
		return message.Newf("Where the pod may run, NodePool %q %s", template.NodePool.Name, template.DaemonProblem).Fixf("narrow that DaemonSet or allow other types")
	}
	name, need, room, pool := snap.Schema[short], class.Requests[short], closest.Room[short], closest.Template.NodePool
	if model.IsAttachResource(name) {
		return message.Newf("The pod has %d %s, but the closest instance type in NodePool %q, %s, can attach %d", need, name, pool.Name, closest.Type.Name, room).Fixf(fewerVolumes)
	}
	if room == 0 && short > resources.Pods {
		return message.Newf("The pod requests %s %s, which no instance type that it may use in NodePool %q has", Amount(name, need), name, pool.Name).
			Fixf("allow a type that has it or remove the request")
	}
	fix := lo.Ternary(name == corev1.ResourceEphemeralStorage, "enlarge the "+pool.Cloud.Class.Kind+"'s disk", "allow larger types")
	return message.Newf("The pod requests %s %s, but the closest instance type in NodePool %q, %s, has %s free after DaemonSets",
		Amount(name, need), name, pool.Name, closest.Type.Name, Amount(name, room)).Fixf("lower the request or %s", fix)
}

// soldOut takes the trials of one pool.
func soldOut(trials []supply.Trial) message.Message {
	first, zones := trials[0], lo.Map(trials, func(trial supply.Trial, _ int) string { return trial.Offer.Zone })
	return message.Newf("Every offering of NodePool %q that holds the pod is unavailable in %s (%s: %s)",
		first.Template.NodePool.Name, list(zones), first.Offer.Type.Name, first.Offer.Shortage()).Fixf("Stowage will retry, or allow more types or zones")
}

// noAddresses names the subnet that comes closest to having enough.
func noAddresses(class *model.PodClass, nearest []supply.Trial) message.Message {
	trial := slices.MaxFunc(nearest, func(a, b supply.Trial) int {
		return a.Template.Subnets.Roomiest().Left() - b.Template.Subnets.Roomiest().Left()
	})
	subnet, pool := trial.Template.Subnets.Roomiest(), trial.Template.NodePool
	return moving(strconv.Itoa(subnet.Left()), func(left string) message.Message {
		return message.Newf("Subnet %s in %s, the roomiest that the pod may use, has %s addresses left, and a new %s needs %d",
			subnet.ID, subnet.Zone, left, trial.Offer.Type.Name, trial.Offer.AddressesFor(subnet, class.Addresses())).
			Fixf("add a subnet to %s %q or lower the VPC CNI's warm targets", pool.Cloud.Class.Kind, pool.Object.Spec.Template.Spec.NodeClassRef.Name)
	})
}

// overLimit takes the trials of one pool.
func overLimit(trials []supply.Trial) message.Message {
	trial := slices.MinFunc(trials, func(a, b supply.Trial) int { return cmp.Compare(a.Offer.Price, b.Offer.Price) })
	limit, name := trial.Limit, trial.Limit.Resource
	if limit.Why != nil {
		return *limit.Why
	}
	return moving(Amount(name, limit.Used), func(used string) message.Message {
		return message.Newf("NodePool %q uses %s of its limit of %s %s, and a node for the pod needs %s more",
			trial.Template.NodePool.Name, used, Amount(name, limit.Max), name, Amount(name, limit.Charge(trial.Offer.Bill()))).
			Fixf("raise spec.limits.%s or allow the pod on another pool", name)
	})
}

// moving words a message with a figure that moves while the cause stays. Its key leaves that out.
func moving(figure string, word func(figure string) message.Message) message.Message {
	m := word(figure)
	m.Key = word("").String()
	return m
}
