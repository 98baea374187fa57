package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Unmet returns the requirements that labels fail, in the term that has fewest.
func Unmet(terms []corev1.NodeSelectorTerm, labels map[string]string) []corev1.NodeSelectorRequirement {
	var fewest []corev1.NodeSelectorRequirement
	for i, term := range terms {
		var failed []corev1.NodeSelectorRequirement
		for _, e := range slices.Concat(term.MatchFields, term.MatchExpressions) {
			value, present := labels[e.Key]
			if !requirements.Allows(karpv1.Requirement{Key: e.Key, Operator: e.Operator, Values: e.Values}, value, present) {
				failed = append(failed, e)
			}
		}
		if i == 0 || len(failed) < len(fewest) {
			fewest = failed
		}
	}
	return fewest
}

func describe(r corev1.NodeSelectorRequirement) string {
	return requirements.Describe(r.Key, r.Operator, r.Values)
}

func namesOneNode(r corev1.NodeSelectorRequirement) bool {
	return r.Key == corev1.LabelHostname || r.Key == "metadata.name"
}

// offered returns the values of a label among templates.
func offered(templates []*supply.Template, key string, source *supply.NodePool) []string {
	var values []string
	for _, template := range templates {
		if value, has := template.Node.Labels[key]; has && (source == nil || template.NodePool == source) {
			values = append(values, value)
		}
	}
	return values
}

// nearestSelected returns the pool whose labels miss fewest of the pod's selectors, and
// those. Among equals, it takes one with a value that the pod may have misspelt.
func nearestSelected(class *model.PodClass, nearest []supply.Trial) (source *supply.NodePool, failed []corev1.NodeSelectorRequirement, meant string) {
	for _, trial := range nearest {
		labels := trial.Template.Node.Labels
		missing := Unmet(class.Filter.Affinity.Terms, labels)
		if source != nil && (len(missing) > len(failed) || len(missing) == len(failed) && meant != "") {
			continue
		}
		var slip string
		if len(missing) > 0 && Misspelt(missing[0], labels[missing[0].Key]) {
			slip = labels[missing[0].Key]
		}
		if source == nil || len(missing) < len(failed) || slip != "" {
			source, failed, meant = trial.Template.NodePool, missing, slip
		}
	}
	return source, failed, meant
}

// Misspelt reports whether a selector may have been meant to name value.
func Misspelt(r corev1.NodeSelectorRequirement, value string) bool {
	return r.Operator == corev1.NodeSelectorOpIn && slices.ContainsFunc(r.Values, func(wanted string) bool {
		if plain(wanted) == plain(value) {
			return true
		}
		// Zones, types and numbers that differ in one character are different things.
		return !strings.ContainsAny(wanted, "0123456789") && Near(wanted, []string{value}) != ""
	})
}

func unselected(stock *supply.Supply, class *model.PodClass, nearest []supply.Trial) string {
	source, failed, meant := nearestSelected(class, nearest)
	if len(failed) == 0 {
		return "The pod's required node affinity has an empty or invalid term, which no node matches; correct its nodeSelectorTerms"
	}
	wanted := failed[0]
	if namesOneNode(wanted) {
		return fmt.Sprintf("The pod selects %s, which no new node can be; make room on that node or change the selector", describe(wanted))
	}
	anywhere := offered(stock.Templates, wanted.Key, nil)
	if len(anywhere) == 0 {
		if slices.ContainsFunc(source.Types, func(kind *catalog.InstanceType) bool { return kind.Labels[wanted.Key] != "" }) {
			return fmt.Sprintf("The pod selects %s, but no NodePool allows an instance type with that label; allow one or change the selector", describe(wanted))
		}
		return fmt.Sprintf("The pod selects %s, but no NodePool sets that label; %s",
			describe(wanted), keyFix(stock, wanted.Key, "add it to a pool's template or change the selector"))
	}
	if meant != "" && !anyAllowed(wanted, anywhere) {
		return fmt.Sprintf("The pod selects %s, which no NodePool offers; did you mean %q, as in NodePool %q?", describe(wanted), meant, source.Name)
	}
	instead := "does not set that label"
	if values := offered(stock.Templates, wanted.Key, source); len(values) > 0 && !anyAllowed(wanted, values) {
		instead = "offers " + list(values)
	} else if len(values) > 0 {
		instead = "has no node that also meets the pod's other selectors"
	}
	return fmt.Sprintf("The pod selects %s, but the nearest NodePool, %q, %s; change the selector or the pool", describe(wanted), source.Name, instead)
}

// keyFix suggests the label that key may be a slip for, or else gives the other fix.
func keyFix(stock *supply.Supply, key, otherwise string) string {
	if near := NearKey(stock, key); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return otherwise
}

func untolerated(class *model.PodClass, trial supply.Trial) string {
	taint := class.Filter.Tolerations.Untolerated(trial.Template.Node)
	return fmt.Sprintf("The pod does not tolerate the taint %s of NodePool %q; add a toleration or use a pool without that taint", taint.ToString(), trial.Template.NodePool.Name)
}

func anyAllowed(r corev1.NodeSelectorRequirement, values []string) bool {
	return slices.ContainsFunc(values, func(value string) bool {
		return requirements.Allows(karpv1.Requirement{Key: r.Key, Operator: r.Operator, Values: r.Values}, value, true)
	})
}

func volumeOutOfReach(trial supply.Trial) string {
	failed := Unmet(trial.Volume.Terms, trial.Template.Node.Labels)
	switch {
	case len(failed) == 0:
		return "The pod's PersistentVolumeClaim has no free volume and none can be provisioned; add a PersistentVolume or storage capacity"
	case namesOneNode(failed[0]):
		return fmt.Sprintf("The pod's volume is tied to %s, which no new node can be; make room on that node or recreate the claim", describe(failed[0]))
	default:
		return fmt.Sprintf("The pod's volume needs %s, which NodePool %q does not offer for this pod; allow it in the pool, its subnets and the pod's selector",
			describe(failed[0]), trial.Template.NodePool.Name)
	}
}

// idleSourceFor returns a pool that can launch nothing but whose labels and taints
// suit the pod. Failing that, it returns any such pool if orAny is set.
func idleSourceFor(stock *supply.Supply, class *model.PodClass, orAny bool) *supply.NodePool {
	var other *supply.NodePool
	for _, source := range stock.NodePools {
		if source.Problem == "" {
			continue
		}
		template := &source.Object.Spec.Template
		labels := map[string]string{karpv1.NodePoolLabelKey: source.Name}
		maps.Copy(labels, template.Labels)
		// Labels that the pool's requirements or EC2 would decide are given the
		// benefit of the doubt.
		isOpen := func(r corev1.NodeSelectorRequirement) bool {
			_, fixed := labels[r.Key]
			return !fixed && (anyAllowed(r, offered(stock.Templates, r.Key, nil)) && !setByTemplate(stock, r.Key) ||
				slices.ContainsFunc(template.Spec.Requirements, func(own karpv1.Requirement) bool { return own.Key == r.Key }))
		}
		selected := len(slices.DeleteFunc(Unmet(class.Filter.Affinity.Terms, labels), isOpen)) == 0
		if selected && class.Filter.Tolerations.Untolerated(&model.Node{Taints: template.Spec.Taints}) == nil {
			return source
		}
		if other == nil && orAny && ptr.Deref(source.Object.Spec.Replicas, -1) < 0 {
			other = source
		}
	}
	if other == nil && orAny && len(stock.NodePools) > 0 {
		return stock.NodePools[0]
	}
	return other
}

func setByTemplate(stock *supply.Supply, key string) bool {
	return slices.ContainsFunc(stock.NodePools, func(source *supply.NodePool) bool {
		_, set := source.Object.Spec.Template.Labels[key]
		return set
	})
}
