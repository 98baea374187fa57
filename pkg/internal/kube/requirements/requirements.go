// Package requirements matches the requirements of NodePools and NodeClaims
// against node labels.
package requirements

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// aliases maps the other keys that a node carries to the current key whose
// value they repeat.
var aliases = map[string]string{
	"beta.kubernetes.io/arch":           corev1.LabelArchStable,
	"beta.kubernetes.io/os":             corev1.LabelOSStable,
	corev1.LabelInstanceType:            corev1.LabelInstanceTypeStable,
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	"topology.ebs.csi.aws.com/zone":     corev1.LabelTopologyZone,
}

// Normalize returns the current key for an alias, and any other key unchanged.
func Normalize(key string) string { return cmp.Or(aliases[key], key) }

// AddAliases adds to labels the aliases that a running node would have.
func AddAliases(labels map[string]string) {
	for alias, current := range aliases {
		if value, ok := labels[current]; ok && !lo.HasKey(labels, alias) {
			labels[alias] = value
		}
	}
}

// Matches reports whether labels, which use current keys, meet every requirement.
func Matches(requirements []karpv1.Requirement, labels map[string]string) bool {
	for _, requirement := range requirements {
		value, present := labels[Normalize(requirement.Key)]
		if !Allows(requirement, value, present) {
			return false
		}
	}
	return true
}

// Allows reports whether a label's value, or its absence, meets a requirement.
func Allows(requirement karpv1.Requirement, value string, present bool) bool {
	switch requirement.Operator {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(requirement.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(requirement.Values, value)
	case corev1.NodeSelectorOpExists:
		return present
	case corev1.NodeSelectorOpDoesNotExist:
		return !present
	default:
		return present && len(requirement.Values) == 1 && compares(value, requirement.Operator, requirement.Values[0])
	}
}

func compares(value string, operator corev1.NodeSelectorOperator, bound string) bool {
	left, leftErr := strconv.ParseInt(value, 10, 64)
	right, rightErr := strconv.ParseInt(bound, 10, 64)
	if leftErr != nil || rightErr != nil {
		return false
	}
	switch operator {
	case corev1.NodeSelectorOpGt:
		return left > right
	case corev1.NodeSelectorOpLt:
		return left < right
	case karpv1.NodeSelectorOpGte:
		return left >= right
	case karpv1.NodeSelectorOpLte:
		return left <= right
	default:
		return false
	}
}

// Describe writes a requirement for people, with at most three of its values.
func Describe(key string, operator corev1.NodeSelectorOperator, values []string) string {
	const shown = 3
	switch {
	case operator == corev1.NodeSelectorOpIn && len(values) == 1:
		return key + "=" + values[0]
	case len(values) == 0:
		return key + " " + string(operator)
	case len(values) > shown:
		values = append(slices.Clone(values[:shown]), "...")
	}
	return key + " " + string(operator) + " [" + strings.Join(values, ", ") + "]"
}
