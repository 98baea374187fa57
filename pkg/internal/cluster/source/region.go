package source

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// regionsNamed returns, sorted, the regions that the input points to. What says
// where nodes are or may be counts first, and only without that what pods and
// volumes ask for.
func (in *Input) regionsNamed() []string {
	found := sets.New[string]()
	add := func(key string, values ...string) {
		for _, value := range values {
			if region := in.provider.RegionOf(key, value); region != "" {
				found.Insert(region)
			}
		}
	}
	addLabels := func(labels map[string]string) {
		for key, value := range labels {
			add(key, value)
		}
	}
	addSelector := func(selector *corev1.NodeSelector) {
		for _, term := range lo.FromPtr(selector).NodeSelectorTerms {
			for _, expression := range term.MatchExpressions {
				add(expression.Key, expression.Values...)
			}
		}
	}

	for _, node := range in.Cluster.Nodes {
		addLabels(node.Labels)
	}
	for _, class := range in.Classes {
		for _, subnet := range in.provider.SelectedSubnets(class) {
			add(corev1.LabelTopologyZone, subnet.Zone)
		}
	}
	for _, pool := range in.Cluster.NodePools {
		addLabels(pool.Spec.Template.Labels)
		for _, requirement := range pool.Spec.Template.Spec.Requirements {
			add(requirement.Key, requirement.Values...)
		}
	}
	if len(found) > 0 {
		return sets.List(found)
	}

	for _, pod := range in.Cluster.Pods {
		addLabels(pod.Spec.NodeSelector)
		addSelector(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, volume := range in.Cluster.PVs {
		addSelector(lo.FromPtr(volume.Spec.NodeAffinity).Required)
	}
	for _, class := range in.Cluster.StorageClasses {
		for _, term := range class.AllowedTopologies {
			for _, expression := range term.MatchLabelExpressions {
				add(expression.Key, expression.Values...)
			}
		}
	}
	return sets.List(found)
}
