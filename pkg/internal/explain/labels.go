package explain

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Unmet returns the requirements that labels fail, in the term that has fewest.
func Unmet(terms []corev1.NodeSelectorTerm, labels map[string]string) []corev1.NodeSelectorRequirement {
	var fewest []corev1.NodeSelectorRequirement
	for i, term := range terms {
		failed := slices.DeleteFunc(slices.Concat(term.MatchFields, term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool {
			value, present := labels[r.Key]
			return allows(r, value, present)
		})
		if i == 0 || len(failed) < len(fewest) {
			fewest = failed
		}
	}
	return fewest
}

// Selector writes a requirement of a node selector for people.
func Selector(r corev1.NodeSelectorRequirement) string {
	return requirements.Describe(r.Key, r.Operator, r.Values)
}

func allows(r corev1.NodeSelectorRequirement, value string, present bool) bool {
	return requirements.Allows(karpv1.Requirement{Operator: r.Operator, Values: r.Values}, value, present)
}

// AllowsAny reports whether a label with one of values meets a requirement.
func AllowsAny(r corev1.NodeSelectorRequirement, values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return allows(r, value, true) })
}

func namesOneNode(r corev1.NodeSelectorRequirement) bool {
	return r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField
}

// offered returns the values of a label on the new nodes of a pool, or of all if pool is nil.
func offered(s *supply.Supply, key string, pool *supply.NodePool) []string {
	return lo.FilterMap(s.Templates, func(template *supply.Template, _ int) (string, bool) {
		value, has := template.Node.Labels[key]
		return value, has && (pool == nil || template.NodePool == pool)
	})
}

// nearestSelected returns the pool whose labels miss fewest of the pod's selectors, and
// those. Among equals, it takes one with a value that the pod may have misspelt.
func nearestSelected(class *model.PodClass, nearest []supply.Trial) (pool *supply.NodePool, failed []corev1.NodeSelectorRequirement, meant string) {
	for _, trial := range nearest {
		labels := trial.Template.Node.Labels
		missing := Unmet(class.Filter.Affinity.Terms, labels)
		if pool == nil || len(missing) < len(failed) {
			pool, failed, meant = trial.Template.NodePool, missing, ""
		}
		if meant == "" && len(missing) > 0 && len(missing) == len(failed) {
			if value := labels[missing[0].Key]; value != "" && Misspelt(missing[0], value) {
				pool, failed, meant = trial.Template.NodePool, missing, value
			}
		}
	}
	return pool, failed, meant
}

func unselected(s *supply.Supply, class *model.PodClass, nearest []supply.Trial) message.Message {
	pool, failed, meant := nearestSelected(class, nearest)
	if len(failed) == 0 {
		return message.Newf("The pod's required node affinity has an empty or invalid term, which no node matches").Fixf("correct its nodeSelectorTerms")
	}
	wanted := failed[0]
	anywhere, inPool := offered(s, wanted.Key, nil), offered(s, wanted.Key, pool)
	nearestPool := func(lack string) message.Message {
		return message.Newf("but the nearest NodePool, %q, %s", pool.Name, lack).Fixf("change the selector or the pool")
	}
	var why message.Message
	switch {
	case namesOneNode(wanted):
		why = message.Newf("which no new node can be").Fixf("make room on that node or change the selector")
	case len(anywhere) == 0 && slices.ContainsFunc(pool.Types, func(kind *catalog.InstanceType) bool { return kind.Labels[wanted.Key] != "" }):
		why = message.Newf("but no NodePool allows an instance type with that label").Fixf("allow one or change the selector")
	case len(anywhere) == 0:
		why = suggest(message.Newf("but no NodePool sets that label").Fixf("add it to a pool's template or change the selector"), NearKey(s, wanted.Key))
	case meant != "" && !AllowsAny(wanted, anywhere...):
		why = message.Newf("which no NodePool offers").Fixf("did you mean %q, as in NodePool %q?", meant, pool.Name)
	case len(inPool) == 0:
		why = nearestPool("does not set that label")
	case AllowsAny(wanted, inPool...):
		why = nearestPool("has no node that also meets the pod's other selectors")
	default:
		why = nearestPool("offers " + list(inPool))
	}
	return why.Prefixf("The pod selects %s, ", Selector(wanted))
}

func volumeOutOfReach(trial supply.Trial) message.Message {
	switch failed := Unmet(trial.Volume.Terms, trial.Template.Node.Labels); {
	case len(failed) == 0:
		return message.Newf("The pod's PersistentVolumeClaim has no free volume and none can be provisioned").Fixf("add a PersistentVolume or storage capacity")
	case namesOneNode(failed[0]):
		return message.Newf("The pod's volume is tied to %s, which no new node can be", Selector(failed[0])).Fixf("make room on that node or recreate the claim")
	default:
		return message.Newf("The pod's volume needs %s, which NodePool %q does not offer for this pod", Selector(failed[0]), trial.Template.NodePool.Name).
			Fixf("allow it in the pool, its subnets and the pod's selector")
	}
}
