package nodeclass

import (
	"errors"
	"strings"

	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// EFAOnly is the type of a network interface that has an EFA and no IP address.
const EFAOnly = "efa-only"

// runsOn reports whether the hardware can do what the class asks for.
func (c *parsedClass) runsOn(t *ec2data.Type) bool {
	spec := c.class.Spec
	efas, _ := efaOnlyInterfaces(c.class)
	switch {
	case spec.ConnectionTracking != nil && t.Hypervisor == "xen":
		return false
	case lo.FromPtr(spec.CPUOptions).NestedVirtualization == "enabled" && !t.NestedVirtualization:
		return false
	case c.family.name == awsv1.AMIFamilyAL2023 && strings.HasPrefix(t.Name, "a1."):
		return false // AL2023 needs ARMv8.2, which the first Graviton lacks.
	default: // Every network card is taken to have the limit of the default one.
		return efas <= t.EFAs && lo.EveryBy(spec.NetworkInterfaces, func(nic awsv1.NetworkInterface) bool {
			return int(nic.NetworkCardIndex) < t.Cards() && int(nic.DeviceIndex) < t.ENIs
		})
	}
}

func efaOnlyInterfaces(class *awsv1.EC2NodeClass) (all, onFirstCard int) {
	efas := lo.Filter(class.Spec.NetworkInterfaces, func(nic awsv1.NetworkInterface, _ int) bool { return nic.InterfaceType == EFAOnly })
	return len(efas), lo.CountBy(efas, func(nic awsv1.NetworkInterface) bool { return nic.NetworkCardIndex == 0 })
}

func validateInterfaces(class *awsv1.EC2NodeClass) error {
	listed := class.Spec.NetworkInterfaces
	if len(listed) == 0 {
		return nil
	}
	if !lo.Contains(listed, awsv1.NetworkInterface{InterfaceType: "interface"}) {
		return errors.New("spec.networkInterfaces lacks the primary interface; add one of the type interface with networkCardIndex 0 and deviceIndex 0")
	}
	if efas, _ := efaOnlyInterfaces(class); len(listed)-efas > 1 && lo.FromPtr(class.Spec.AssociatePublicIPAddress) {
		return errors.New("EC2 gives no public address to an instance with several IP interfaces; remove spec.associatePublicIPAddress or shorten spec.networkInterfaces")
	}
	return nil
}
