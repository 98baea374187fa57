package nodeclass

import (
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// FromCatalog applies a class to the types of a catalog file.
//
// The file's allocatable stands for each resource that the class's kubelet and
// disk settings leave alone, and its OS label unless the class is a Windows one.
// Subnets and images in the status narrow the result as in FromFacts. The input
// is never changed, and is itself returned if the class changes nothing.
func FromCatalog(class *awsv1.EC2NodeClass, types []*catalog.InstanceType) ([]*catalog.InstanceType, error) {
	c, err := parseClass(class)
	if err != nil {
		return nil, err
	}
	resizes := c.setsPods() || c.setsDisks() || slices.ContainsFunc(reservable, c.kubelet.sets)
	if !resizes && !c.family.windows() && len(c.zones) == 0 && len(c.class.Status.AMIs) == 0 {
		return types, nil
	}
	result := make([]*catalog.InstanceType, 0, len(types))
	for _, original := range types {
		t := *original
		if c.family.windows() {
			t.Labels = lo.Assign(original.Labels)
			c.family.setOSLabels(t.Labels)
		}
		t.Offerings = c.zones.narrow(t.Offerings, false)
		if len(t.Offerings) == 0 || !c.boots(t.Labels) {
			continue
		}
		if !resizes && !c.family.windows() && slices.Equal(t.Offerings, original.Offerings) {
			result = append(result, original)
			continue
		}
		if resizes {
			c.resize(&t)
		}
		result = append(result, new(t))
	}
	if slices.Equal(result, types) {
		return types, nil
	}
	return result, nil
}

func (c *parsedClass) setsPods() bool { return c.kubelet.maxPods != nil || c.kubelet.podsPerCore > 0 }

func (c *parsedClass) setsDisks() bool {
	return len(c.class.Spec.BlockDeviceMappings) > 0 || c.class.Spec.InstanceStorePolicy != ""
}

// resize gives t resource lists of its own, with the class's settings applied.
// The file's pod capacity is taken as what the type's interfaces allow.
func (c *parsedClass) resize(t *catalog.InstanceType) {
	t.Capacity, t.Allocatable = maps.Clone(t.Capacity), maps.Clone(t.Allocatable)
	eniPods := t.Capacity.Pods().Value()
	if c.setsPods() {
		limit := count(c.podLimit(eniPods, t.Capacity.Cpu().Value()))
		t.Capacity[corev1.ResourcePods], t.Allocatable[corev1.ResourcePods] = limit, limit
	}
	newDisk := c.setsDisks()
	if newDisk {
		local := localNVMeGB(t)
		if newDisk = len(c.class.Spec.BlockDeviceMappings) > 0 || local > 0; newDisk {
			t.Capacity[corev1.ResourceEphemeralStorage] = c.storage(local)
		}
	}
	pods := c.reservedFor(eniPods, t.Capacity.Pods().Value())
	for _, name := range reservable {
		capacity, listed := t.Capacity[name]
		changed := c.kubelet.sets(name) ||
			(name == corev1.ResourceMemory && pods != eniPods) ||
			(name == corev1.ResourceEphemeralStorage && newDisk)
		if listed && changed {
			t.Allocatable[name] = c.kubelet.allocatable(name, capacity, pods)
		}
	}
}

// localNVMeGB falls back on the built-in facts for a file without the label.
func localNVMeGB(t *catalog.InstanceType) int {
	if gb, err := strconv.Atoi(t.Labels[awsv1.InstanceLocalNVMeLabelKey]); err == nil {
		return gb
	}
	if facts, ok := ec2data.LookupType(t.Name); ok {
		return nvmeGB(facts)
	}
	return 0
}
