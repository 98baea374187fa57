package explain

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

const lowerMinValues = "allow more types or lower minValues"

// Idle says why a pool can launch nothing. The message is empty if it can.
func Idle(pool *supply.NodePool) message.Message {
	idle := message.Newf("NodePool %q %s", pool.Name, pool.Problem).Fixf("fix that pool or add another")
	switch {
	case pool.Fault == supply.NoFault:
		return message.Message{}
	case pool.Fault == supply.Unusable && pool.Static:
		return idle.Fixf("raise its replicas or add another pool")
	case pool.Fault != supply.NoTypeLeft:
		return idle
	}
	all, cuts := supply.Narrowing(pool.Pool)
	cut, found := lo.Find(cuts, func(cut supply.Cut) bool { return cut.Left.Types == 0 })
	switch unknown := unknownValues(cut); {
	case !found || all.Types == 0:
		return idle
	case len(cut.Known) == 0:
		return idle.Fixf("no instance type has that label, so correct or remove the requirement")
	case len(unknown) > 0 && len(unknown) == len(cut.Requirement.Values):
		return withKnownValues(idle, pool, cut, unknown[0])
	case slices.ContainsFunc(cut.Known, func(value string) bool { return requirements.Allows(cut.Requirement, value, true) }):
		return idle.Fixf("its other requirements rule out every type that meets it, so widen one of them")
	default:
		return idle.Fixf("widen that requirement")
	}
}

// unknownValues returns the values that a requirement allows and nothing on offer has.
func unknownValues(cut supply.Cut) []string {
	if cut.Requirement.Operator != corev1.NodeSelectorOpIn {
		return nil
	}
	return lo.Without(cut.Requirement.Values, cut.Known...)
}

// withKnownValues offers, as the fix, what could stand in place of an unknown value.
func withKnownValues(m message.Message, pool *supply.NodePool, cut supply.Cut, value string) message.Message {
	m = m.Fixf("its %s offers %s", pool.Cloud.Class.Kind, list(cut.Known))
	// Zones are all a letter apart, so the nearest would be a guess.
	return lo.Ternary(cut.OfOffering, m, suggest(m, Near(value, cut.Known)))
}

// PoolWarnings names the values of a pool's requirements that allow nothing, where
// other values keep the pool in use.
func PoolWarnings(pool *supply.NodePool, cuts []supply.Cut) (warnings []string) {
	for _, cut := range cuts {
		// A reserved capacity type is rightly allowed before there is a reservation.
		if unknown := lo.Without(unknownValues(cut), catalog.Reserved); len(unknown) > 0 && cut.Left.Types > 0 {
			warning := message.Newf("NodePool %q allows %s for %s, which nothing on offer has", pool.Name, list(unknown), cut.Requirement.Key)
			warnings = append(warnings, withKnownValues(warning, pool, cut, unknown[0]).String())
		}
	}
	return warnings
}

// NoStaticNode says why a static pool can launch no further node.
func NoStaticNode(pool *supply.NodePool) message.Message {
	if pool.Fault != supply.NoFault {
		return Idle(pool)
	}
	onSale := lo.Filter(pool.Offers, func(offer *supply.Offer, _ int) bool { return offer.Shortage() == "" })
	allowed := lo.Filter(onSale, func(offer *supply.Offer, _ int) bool { return offer.Exceeded() == nil })
	var why message.Message
	switch {
	case len(onSale) == 0:
		why = message.Newf("nothing that it allows is on sale (%s)", pool.Offers[0].Shortage()).Fixf("allow more instance types or zones")
	case len(allowed) == 0:
		limit := onSale[0].Exceeded()
		if limit.Why != nil {
			return *limit.Why
		}
		why = message.Newf("it is at its limit of %d %s", limit.Max, limit.Resource).Fixf("raise spec.limits or lower spec.replicas")
	case !slices.ContainsFunc(allowed, func(offer *supply.Offer) bool { return offer.HasAddresses(0) }):
		why = message.Newf("its subnets have too few free addresses").Fixf("add a subnet to its %s", pool.Cloud.Class.Kind)
	default:
		why = message.Newf("no zone has enough instance types for its minValues").Fixf(lowerMinValues)
	}
	return why.Prefixf("NodePool %q can launch no further node, as ", pool.Name)
}

// noUsablePool is for a supply whose pools are all idle. It names one that suits the pod,
// or else one that is not static.
func noUsablePool(s *supply.Supply, class *model.PodClass) message.Message {
	if len(s.NodePools) == 0 {
		return message.Newf("No NodePool exists, so no node can be launched").Fixf("create a NodePool and its %s", s.Snapshot.Cloud.Class.Kind)
	}
	dynamic, _ := lo.Find(s.NodePools, func(pool *supply.NodePool) bool { return ptr.Deref(pool.Object.Spec.Replicas, -1) < 0 })
	return Idle(cmp.Or(idlePoolFor(s, class), dynamic, s.NodePools[0]))
}

// idlePoolFor returns a pool that can launch nothing but whose labels and taints suit
// the pod, or nil.
func idlePoolFor(s *supply.Supply, class *model.PodClass) *supply.NodePool {
	setByTemplate := func(key string) bool {
		return slices.ContainsFunc(s.NodePools, func(pool *supply.NodePool) bool { return lo.HasKey(pool.Object.Spec.Template.Labels, key) })
	}
	for _, pool := range s.NodePools {
		template := &pool.Object.Spec.Template
		if pool.Fault == supply.NoFault || class.Filter.Tolerations.Untolerated(&model.Node{Taints: template.Spec.Taints}) != nil {
			continue
		}
		labels := lo.Assign(map[string]string{karpv1.NodePoolLabelKey: pool.Name}, template.Labels)
		// Labels that the pool's requirements or the cloud would decide are given the
		// benefit of the doubt.
		isOpen := func(r corev1.NodeSelectorRequirement) bool {
			return !lo.HasKey(labels, r.Key) && (AllowsAny(r, offered(s, r.Key, nil)...) && !setByTemplate(r.Key) ||
				slices.ContainsFunc(template.Spec.Requirements, func(own karpv1.Requirement) bool { return own.Key == r.Key }))
		}
		if lo.EveryBy(Unmet(class.Filter.Affinity.Terms, labels), isOpen) {
			return pool
		}
	}
	return nil
}
