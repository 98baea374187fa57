package source

import (
	"maps"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
)

const defaultRegion = "us-east-1"

// regionPrefix matches the region in the name of a region or of any kind of zone.
var regionPrefix = regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-[0-9]+`)

// locationKeys are the labels that hold a zone or a region.
var locationKeys = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
	corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, "topology.ebs.csi.aws.com/zone",
}

// regions is a set of region names.
type regions map[string]bool

// regionsNamed returns, sorted, the regions that the input points to. What says
// where nodes are or may be counts first, and only without that what pods and
// volumes ask for.
func regionsNamed(input *manifests.Input) []string {
	found := regions{}
	found.addNodeLocations(input)
	if len(found) == 0 {
		found.addWantedLocations(input)
	}
	return slices.Sorted(maps.Keys(found))
}

func (r regions) addNodeLocations(input *manifests.Input) {
	for _, node := range input.Cluster.Nodes {
		r.addLabels(node.Labels)
	}
	for _, class := range input.Classes {
		for _, subnet := range class.Status.Subnets {
			r.add(corev1.LabelTopologyZone, subnet.Zone)
		}
	}
	for _, pool := range input.Cluster.NodePools {
		r.addLabels(pool.Spec.Template.Labels)
		for _, requirement := range pool.Spec.Template.Spec.Requirements {
			r.add(requirement.Key, requirement.Values...)
		}
	}
}

func (r regions) addWantedLocations(input *manifests.Input) {
	for _, pod := range input.Cluster.Pods {
		r.addLabels(pod.Spec.NodeSelector)
		r.addSelector(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, volume := range input.Cluster.PVs {
		r.addSelector(lo.FromPtr(volume.Spec.NodeAffinity).Required)
	}
	for _, class := range input.Cluster.StorageClasses {
		for _, term := range class.AllowedTopologies {
			for _, expression := range term.MatchLabelExpressions {
				r.add(expression.Key, expression.Values...)
			}
		}
	}
}

func (r regions) addSelector(selector *corev1.NodeSelector) {
	for _, term := range lo.FromPtr(selector).NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			r.add(expression.Key, expression.Values...)
		}
	}
}

func (r regions) addLabels(labels map[string]string) {
	for key, value := range labels {
		r.add(key, value)
	}
}

func (r regions) add(key string, values ...string) {
	if !slices.Contains(locationKeys, key) {
		return
	}
	for _, value := range values {
		if region := regionPrefix.FindString(value); region != "" {
			r[region] = true
		}
	}
}
