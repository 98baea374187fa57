package nodeclass

import (
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/cni"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Cloud describes EC2 to the code that knows no provider.
var Cloud = &catalog.Cloud{
	Name:  "aws",
	Class: awsv1.GroupVersion.WithKind(awsv1.EC2NodeClassKind),
	Labels: catalog.LabelKeys{
		WellKnown:                awsv1.WellKnownLabels(),
		NodeClass:                awsv1.NodeClassLabelKey,
		ZoneID:                   awsv1.ZoneIDLabelKey,
		ReservationID:            awsv1.CapacityReservationIDLabelKey,
		ReservationType:          awsv1.CapacityReservationTypeLabelKey,
		ReservationInterruptible: awsv1.CapacityReservationInterruptibleLabelKey,
		CPU:                      awsv1.InstanceCPULabelKey,
		Memory:                   awsv1.InstanceMemoryLabelKey,
		Generation:               awsv1.InstanceGenerationLabelKey,
		Tenancy:                  awsv1.InstanceTenancyLabelKey,
		Tenancies:                []string{"default", "dedicated"},
	},
	Interfaces: cni.InterfacesOf,
	Addresses:  cni.Rule,
}
