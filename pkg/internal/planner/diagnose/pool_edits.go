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

func editPool(cluster *model.Cluster, name string, change func(*karpv1.NodePoolSpec)) {
	at := slices.IndexFunc(cluster.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == name })
	cluster.NodePools[at] = cluster.NodePools[at].DeepCopy()
	change(&cluster.NodePools[at].Spec)
}

func poolEdit(name, field string, size float64, action string, change func(*karpv1.NodePoolSpec)) edit {
	return edit{Change: Change{"NodePool", name, action}, field: field, size: size, apply: func(cluster *model.Cluster) { editPool(cluster, name, change) }}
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
	typo := slices.IndexFunc(old.Values, func(own string) bool {
		return !slices.Contains(cut.Known, own) && explain.Near(own, cut.Known) == value
	})
	switch {
	case has && old.Operator == corev1.NodeSelectorOpIn && typo >= 0:
		wider.Values, size = lo.Replace(old.Values, old.Values[typo], value, 1), sizeTypo
		action = fmt.Sprintf("change %s to %s in the requirement on %s", old.Values[typo], value, old.Key)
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

func lowerMinValues(pool string, short *supply.Shortfall) []fix {
	if short.Have == 0 {
		return nil
	}
	action := fmt.Sprintf("lower minValues on %s from %d to %d", short.Key, short.Want, short.Have)
	size := sizeRestate - sizeTypo*float64(short.Have)/float64(short.Want)
	return anyOf(poolEdit(pool, "minValues "+short.Key, size, action, func(spec *karpv1.NodePoolSpec) {
		for i := range spec.Template.Spec.Requirements {
			if r := &spec.Template.Spec.Requirements[i]; requirements.Normalize(r.Key) == short.Key && r.MinValues != nil {
				r.MinValues = new(min(*r.MinValues, short.Have))
			}
		}
	}))
}

func raiseLimit(pool string, name corev1.ResourceName, from, to int64) edit {
	if explain.InBytes(name) {
		const gibibyte = 1 << 30
		to = (to + gibibyte - 1) / gibibyte * gibibyte
	}
	field := "spec.limits." + string(name)
	action := fmt.Sprintf("raise %s from %s to %s", field, explain.Amount(name, from), explain.Amount(name, to))
	size := sizeGrant + sizeTypo*(1-float64(from)/float64(to))
	raise := poolEdit(pool, field, size, action, func(spec *karpv1.NodePoolSpec) { spec.Limits[name] = resources.Quantity(name, to) })
	raise.raisesLimit = true
	return raise
}

// liftLimits keeps the limits, so that their usage is still counted.
func liftLimits(spec *karpv1.NodePoolSpec) {
	for name := range spec.Limits {
		spec.Limits[name] = resources.Quantity(name, resources.Unlimited)
	}
}

// limitsFor raises each limit of a pool that a plan with lifted limits has passed.
func limitsFor(pool *karpv1.NodePool, lifted *model.Pool) (raised fix) {
	for _, usage := range lifted.Limits {
		// A back-off or a cap is not among the pool's own limits.
		limit, own := pool.Spec.Limits[usage.Resource]
		if from := resources.Amount(usage.Resource, limit); own && usage.Used > from {
			raised = append(raised, raiseLimit(pool.Name, usage.Resource, from, usage.Used))
		}
	}
	return raised
}

func addSubnet(pool *model.Pool, zone string) edit {
	// AWS keeps five addresses of each subnet.
	const freeInSlash20 = 1<<12 - 5
	class := pool.Object.Spec.Template.Spec.NodeClassRef.Name
	return edit{Change: Change{pool.Cloud.Class.Kind, class, "add an empty /20 subnet in " + zone}, field: "subnets", size: sizeRelax, apply: func(cluster *model.Cluster) {
		cluster.Subnets[class] = append(slices.Clone(cluster.Subnets[class]), catalog.Subnet{ID: "new", Zone: zone, Free: freeInSlash20, CountedAt: cluster.Now})
	}}
}
