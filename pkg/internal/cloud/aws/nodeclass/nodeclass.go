// Package nodeclass works out what an EC2NodeClass makes of an instance type:
// the labels, capacity and allocatable of its nodes, and where they can run.
//
// Everything here is a pure function. A nil class stands for an AL2023 class
// with no other settings.
package nodeclass

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Options are the settings that hold for every class of a cluster.
type Options struct {
	// VMMemoryOverheadPercent is the share of nominal memory, from 0 to 1, that
	// the operating system never sees.
	VMMemoryOverheadPercent float64
	// ReservedENIs is how many network interfaces carry no pod addresses.
	ReservedENIs int
}

// DefaultOptions returns the options of a cluster that sets none.
func DefaultOptions() Options { return Options{VMMemoryOverheadPercent: 0.075} }

// FromFacts returns the instance types that the class can launch in a region,
// built-in or live. Once the class has subnets and images in its status, types
// and offerings that they rule out are left out.
func FromFacts(class *awsv1.EC2NodeClass, region *Region, options Options) ([]*catalog.InstanceType, error) {
	c, err := parseClass(class)
	if err != nil {
		return nil, err
	}
	types := make([]*catalog.InstanceType, 0, len(region.Machines))
	for _, machine := range region.Machines {
		offerings := c.zones.narrow(machine.Offerings, region.ZoneNamesAssumed)
		if len(offerings) == 0 || !c.runsOn(machine.Type) {
			continue
		}
		labels := labelsOf(machine.Type, region.Name)
		c.family.setOSLabels(labels)
		if !c.boots(labels) {
			continue
		}
		capacity := c.capacityOf(machine.Type, options)
		types = append(types, &catalog.InstanceType{
			Name:        machine.Name,
			Labels:      labels,
			Capacity:    capacity,
			Allocatable: c.allocatableOf(capacity, eniPods(machine.Type, 0)),
			Offerings:   offerings,
		})
	}
	return types, nil
}

// Problem is a definite answer about one of a class's conditions, unlike any other
// error, which leaves the condition open.
type Problem struct {
	Reason, Message string
	// Harmless is set if the condition is true all the same.
	Harmless bool
}

func (p *Problem) Error() string { return p.Message }

// Failed returns a Problem that makes a condition false.
func Failed(reason, message string) error { return &Problem{Reason: reason, Message: message} }

// Validate reports the first setting of the class that cannot be interpreted.
// The error names the field but not the class.
func Validate(class *awsv1.EC2NodeClass) error {
	_, familyErr := familyOf(class)
	_, kubeletErr := parseKubelet(class.Spec.Kubelet)
	return cmp.Or(familyErr, kubeletErr, validateInterfaces(class))
}

// MetadataOptions returns the class's options with the API server's defaults.
func MetadataOptions(class *awsv1.EC2NodeClass) *awsv1.MetadataOptions {
	given := lo.FromPtr(class.Spec.MetadataOptions)
	return &awsv1.MetadataOptions{
		HTTPEndpoint:            cmp.Or(given.HTTPEndpoint, "enabled"),
		HTTPProtocolIPv6:        cmp.Or(given.HTTPProtocolIPv6, "disabled"),
		HTTPPutResponseHopLimit: cmp.Or(given.HTTPPutResponseHopLimit, new(int64(1))),
		HTTPTokens:              cmp.Or(given.HTTPTokens, "required"),
	}
}

// SecurityGroupIDs returns those in the class's status, sorted.
func SecurityGroupIDs(class *awsv1.EC2NodeClass) []string {
	return slices.Sorted(slices.Values(lo.Map(class.Status.SecurityGroups, func(g awsv1.SecurityGroup, _ int) string { return g.ID })))
}

// parsedClass is a class in the form that is applied to each type.
type parsedClass struct {
	class   *awsv1.EC2NodeClass
	family  family
	kubelet kubelet
	zones   zones
}

func parseClass(class *awsv1.EC2NodeClass) (*parsedClass, error) {
	class = cmp.Or(class, &awsv1.EC2NodeClass{})
	c := &parsedClass{class: class, zones: class.Status.Subnets}
	var err error
	if c.family, err = familyOf(class); err == nil {
		c.kubelet, err = parseKubelet(class.Spec.Kubelet)
	}
	if err != nil {
		return nil, fmt.Errorf("EC2NodeClass %q: %w", class.Name, err)
	}
	return c, nil
}

// boots reports whether the class has an image for a type with these labels.
func (c *parsedClass) boots(labels map[string]string) bool {
	if c.family.windows() && labels[corev1.LabelArchStable] == "arm64" {
		return false
	}
	if len(c.class.Status.AMIs) > 0 {
		_, ok := Image(c.class, labels)
		return ok
	}
	// The Windows images behind an alias have no drivers for accelerators.
	if _, _, aliased := Alias(c.class); aliased && c.family.windows() {
		return labels[awsv1.InstanceGPUCountLabelKey] == "" && labels[awsv1.InstanceAcceleratorCountLabelKey] == ""
	}
	return true
}
