// Package validation makes the checks on NodePools and NodeOverlays that their CRDs cannot.
package validation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	keySyntax   = `a name of at most 63 letters, digits, "-", "_" and "." that starts and ends with a letter or digit, after an optional "domain/"`
	valueSyntax = `at most 63 letters, digits, "-", "_" and ".", starting and ending with a letter or digit`
)

// NodePool returns nil for a pool from which nodes can be made. Otherwise the
// error is one line that names each wrong field and its fix.
func NodePool(cloud *catalog.Cloud, pool *karpv1.NodePool) error {
	found := problems{cloud: cloud}
	template := &pool.Spec.Template
	if len(validation.IsValidLabelValue(pool.Name)) > 0 {
		found.add("metadata.name", "it becomes a label's value, so use %s", valueSyntax)
	}
	for _, key := range slices.Sorted(maps.Keys(template.Labels)) {
		const field = "spec.template.metadata.labels"
		found.labelKey(field, key)
		found.value(field+"["+key+"]", template.Labels[key])
	}
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			found.add("spec.template.metadata.annotations", "%q is not a valid key; use %s", key, keySyntax)
		}
	}
	seen := map[corev1.Taint]string{}
	found.taints("spec.template.spec.taints", template.Spec.Taints, seen)
	found.taints("spec.template.spec.startupTaints", template.Spec.StartupTaints, seen)
	for i, requirement := range template.Spec.Requirements {
		field := fmt.Sprintf("spec.template.spec.requirements[%d]", i)
		found.labelKey(field+".key", requirement.Key)
		found.operands(field, requirement)
	}
	return found.err()
}

type problems struct {
	cloud *catalog.Cloud
	found []string
}

func (p *problems) err() error {
	if len(p.found) == 0 {
		return nil
	}
	return errors.New(strings.Join(p.found, ". "))
}

func (p *problems) add(field, format string, args ...any) {
	p.found = append(p.found, field+": "+fmt.Sprintf(format, args...))
}

func (p *problems) key(field, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		p.add(field, "%q is not a valid key; use %s", key, keySyntax)
	}
}

func (p *problems) value(field, value string) {
	if len(validation.IsValidLabelValue(value)) > 0 {
		p.add(field, "%q is not a valid value; use %s", value, valueSyntax)
	}
}

func (p *problems) labelKey(field, key string) {
	p.key(field, key)
	if p.restricted(key) {
		p.add(field, "a pool may not use the label %q; remove it, or use a key in a domain of your own", key)
	}
}

func (p *problems) restricted(key string) bool {
	if key == karpv1.CapacityTypeLabelKey || slices.Contains(p.cloud.Labels.WellKnown, key) {
		return false
	}
	domain, _, qualified := strings.Cut(key, "/")
	within := func(parent string) bool { return qualified && strings.HasSuffix("."+domain, "."+parent) }
	return key == corev1.LabelHostname || within(karpv1.Group) || within(p.cloud.Class.Group)
}

func (p *problems) taints(list string, taints []corev1.Taint, seen map[corev1.Taint]string) {
	for i, taint := range taints {
		field := fmt.Sprintf("%s[%d]", list, i)
		p.key(field+".key", taint.Key)
		p.value(field+".value", taint.Value)
		if taint.Key == stowage.ReservedTaintKey || taint.Key == stowage.OutgoingTaintKey {
			p.add(field+".key", "Stowage sets and removes %q itself; use another key", taint.Key)
		}
		switch taint.Effect {
		case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		default:
			p.add(field+".effect", "%q is not an effect; use NoSchedule, PreferNoSchedule or NoExecute", taint.Effect)
		}
		identity := corev1.Taint{Key: taint.Key, Effect: taint.Effect}
		if first, repeated := seen[identity]; repeated {
			p.add(field, "%s is already in %s; remove one of them", identity.ToString(), first)
		} else {
			seen[identity] = field
		}
	}
}

func (p *problems) operands(field string, r karpv1.Requirement) {
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		for _, value := range r.Values {
			p.value(field+".values", value)
		}
		if r.Operator == corev1.NodeSelectorOpIn {
			p.choice(field, r)
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, karpv1.NodeSelectorOpGte, karpv1.NodeSelectorOpLte:
		if bound, err := strconv.ParseInt(strings.Join(r.Values, ","), 10, 64); err != nil || bound < 0 {
			p.add(field+".values", "%s cannot compare with %q; give exactly one whole number of 0 or more", r.Operator, r.Values)
		}
	default:
		p.add(field+".operator", "%q is not an operator; use In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte or Lte", r.Operator)
	}
}

// choice checks that an In requirement leaves enough values to choose from.
func (p *problems) choice(field string, r karpv1.Requirement) {
	usable := slices.Compact(slices.Sorted(slices.Values(r.Values)))
	known, isEnumerated := map[string][]string{
		karpv1.CapacityTypeLabelKey: {karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot, karpv1.CapacityTypeReserved},
		p.cloud.Labels.Tenancy:      p.cloud.Labels.Tenancies,
	}[r.Key]
	if isEnumerated {
		usable = slices.DeleteFunc(usable, func(value string) bool { return !slices.Contains(known, value) })
	}
	switch {
	case len(usable) == 0 && isEnumerated:
		p.add(field+".values", "%q holds no value of %s; use %s", r.Values, r.Key, strings.Join(known, " or "))
	case len(usable) == 0:
		p.add(field+".values", "In matches nothing without a value; add one")
	case r.MinValues != nil && len(usable) < *r.MinValues:
		p.add(field+".minValues", "%d is more than the %d usable values of %s; add values or lower it", *r.MinValues, len(usable), r.Key)
	}
}
