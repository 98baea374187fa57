package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

const limitField = "spec.limits."

func editPool(cluster *model.Cluster, name string, change func(*karpv1.NodePoolSpec)) {
	at := slices.IndexFunc(cluster.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == name })
	cluster.NodePools[at] = cluster.NodePools[at].DeepCopy()
	change(&cluster.NodePools[at].Spec)
}

func poolEdit(name, field string, size float64, action string, change func(*karpv1.NodePoolSpec)) edit {
	return edit{Change{"NodePool", name, action}, field, size, func(cluster *model.Cluster) { editPool(cluster, name, change) }}
}

// widen makes a requirement allow a label's value, or its absence.
func widen(pool string, cut supply.Cut, value string, has bool) edit {
	old, text := cut.Requirement, cutText(cut)
	wider, size := old, sizeWiden
	var action string
	number, err := strconv.Atoi(value)
	step, isBound := map[corev1.NodeSelectorOperator]int{
		corev1.NodeSelectorOpGt: -1, corev1.NodeSelectorOpLt: 1, karpv1.NodeSelectorOpGte: 0, karpv1.NodeSelectorOpLte: 0,
	}[old.Operator]
	slip := slices.IndexFunc(old.Values, func(own string) bool {
		return !slices.Contains(cut.Known, own) && explain.Near(own, cut.Known) == value
	})
	switch {
	case has && old.Operator == corev1.NodeSelectorOpIn && slip >= 0:
		wider.Values, size = lo.Replace(old.Values, old.Values[slip], value, 1), sizeSlip
		action = fmt.Sprintf("change %s to %s in the requirement on %s", old.Values[slip], value, old.Key)
	case has && old.Operator == corev1.NodeSelectorOpIn:
		wider.Values, action = append(slices.Clone(old.Values), value), fmt.Sprintf("add %s to the requirement %s", value, text)
	case old.Operator == corev1.NodeSelectorOpNotIn && len(old.Values) > 1:
		wider.Values, action = lo.Without(old.Values, value), fmt.Sprintf("take %s out of the requirement %s", value, text)
	case isBound && err == nil:
		wider.Values = []string{strconv.Itoa(number + step)}
		action = fmt.Sprintf("change the requirement %s to %s %s", text, old.Operator, wider.Values[0])
	default:
		wider, size, action = karpv1.Requirement{}, sizeDrop, "remove the requirement "+text
	}
	return poolEdit(pool, text, size, action, func(spec *karpv1.NodePoolSpec) {
		// A template's label on such a key acts as a requirement.
		maps.DeleteFunc(spec.Template.Labels, func(key, own string) bool {
			return requirements.Normalize(key) == old.Key && slices.Equal(old.Values, []string{own})
		})
		all := slices.DeleteFunc(spec.Template.Spec.Requirements, func(r karpv1.Requirement) bool {
			return requirements.Normalize(r.Key) == old.Key && r.Operator == old.Operator && slices.Equal(r.Values, old.Values)
		})
		if spec.Template.Spec.Requirements = all; wider.Key != "" {
			spec.Template.Spec.Requirements = append(spec.Template.Spec.Requirements, wider)
		}
	})
}

func addLabel(pool, key, value string) edit {
	return poolEdit(pool, "label "+key, sizeRestate, fmt.Sprintf("add the label %s=%s to the template", key, value), func(spec *karpv1.NodePoolSpec) {
		spec.Template.Labels = lo.Assign(spec.Template.Labels, map[string]string{key: value})
	})
}

func lowerMinValues(pool string, short *supply.Shortfall) []way {
	if short.Have == 0 {
		return nil
	}
	action := fmt.Sprintf("lower minValues on %s from %d to %d", short.Key, short.Want, short.Have)
	size := sizeRestate - sizeSlip*float64(short.Have)/float64(short.Want)
	return either(poolEdit(pool, "minValues "+short.Key, size, action, func(spec *karpv1.NodePoolSpec) {
		for i := range spec.Template.Spec.Requirements {
			if r := &spec.Template.Spec.Requirements[i]; requirements.Normalize(r.Key) == short.Key && r.MinValues != nil {
				r.MinValues = new(min(*r.MinValues, short.Have))
			}
		}
	}))
}

func raiseLimit(pool string, limit *model.Limit, to int64) edit {
	name := limit.Resource
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
		const gibibyte = 1 << 30
		to = (to + gibibyte - 1) / gibibyte * gibibyte
	}
	action := fmt.Sprintf("raise %s%s from %s to %s", limitField, name, explain.Amount(name, limit.Max), explain.Amount(name, to))
	size := sizeGrant + sizeSlip*(1-float64(limit.Max)/float64(to))
	return poolEdit(pool, limitField+string(name), size, action, func(spec *karpv1.NodePoolSpec) { spec.Limits[name] = resources.Quantity(name, to) })
}

// liftLimits keeps the limits, so that their usage is still counted.
func liftLimits(spec *karpv1.NodePoolSpec) {
	for name := range spec.Limits {
		spec.Limits[name] = resources.Quantity(name, resources.Unlimited)
	}
}

// limitsFor raises each limit of a pool that a plan with lifted limits has passed.
func limitsFor(pool *karpv1.NodePool, lifted *model.Pool) (raised way) {
	for _, usage := range lifted.Limits {
		if usage.Sentence != "" {
			continue
		}
		limit := &model.Limit{Resource: usage.Resource, Max: resources.Amount(usage.Resource, pool.Spec.Limits[usage.Resource])}
		if usage.Used > limit.Max {
			raised = append(raised, raiseLimit(pool.Name, limit, usage.Used))
		}
	}
	return raised
}

func addSubnet(class, zone string) edit {
	// AWS keeps five addresses of each subnet.
	const freeInSlash20 = 1<<12 - 5
	return edit{Change{"EC2NodeClass", class, "add an empty /20 subnet in " + zone}, "subnets", sizeRelax, func(cluster *model.Cluster) {
		cluster.Subnets[class] = append(slices.Clone(cluster.Subnets[class]), catalog.Subnet{ID: "new", Zone: zone, Free: freeInSlash20, CountedAt: cluster.Now})
	}}
}
