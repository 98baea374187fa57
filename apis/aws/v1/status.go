package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Conditions of an EC2NodeClass. Ready depends on all the others.
const (
	ConditionReady                     = "Ready"
	ConditionAMIsReady                 = "AMIsReady"
	ConditionSubnetsReady              = "SubnetsReady"
	ConditionSecurityGroupsReady       = "SecurityGroupsReady"
	ConditionInstanceProfileReady      = "InstanceProfileReady"
	ConditionPlacementGroupReady       = "PlacementGroupReady"
	ConditionCapacityReservationsReady = "CapacityReservationsReady"
	ConditionValidationSucceeded       = "ValidationSucceeded"
)

// EC2NodeClassStatus is what the selectors of a class have found.
type EC2NodeClassStatus struct {
	// Subnets are ordered by free addresses, most first.
	Subnets []Subnet `json:"subnets,omitempty"`
	// SecurityGroups are all attached to each node.
	SecurityGroups []SecurityGroup `json:"securityGroups,omitempty"`
	// AMIs are ordered newest first. A node boots the first one that suits it.
	AMIs []AMI `json:"amis,omitempty"`
	// CapacityReservations are those that nodes may be launched into.
	CapacityReservations []CapacityReservation `json:"capacityReservations,omitempty"`
	// InstanceProfile is the profile that new nodes get.
	InstanceProfile string `json:"instanceProfile,omitempty"`
	// Conditions include Ready, which depends on all the others.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Subnet is a selected subnet.
type Subnet struct {
	ID     string `json:"id"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID,omitempty"`
}

// SecurityGroup is a selected security group.
type SecurityGroup struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
}

// AMI is a selected image.
type AMI struct {
	ID         string `json:"id"`
	Name       string `json:"name,omitempty"`
	Deprecated bool   `json:"deprecated,omitempty"`
	// Requirements are what an instance type's labels must meet to boot the image.
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
}

// CapacityReservation is a selected capacity reservation.
type CapacityReservation struct {
	// +kubebuilder:validation:Pattern=`^cr-[0-9a-z]+$`
	ID               string `json:"id"`
	AvailabilityZone string `json:"availabilityZone"`
	InstanceType     string `json:"instanceType"`
	// +kubebuilder:validation:Enum=open;targeted
	InstanceMatchCriteria string `json:"instanceMatchCriteria"`
	// +kubebuilder:validation:Pattern=`^[0-9]{12}$`
	OwnerID string `json:"ownerID"`
	// EndTime is unset for a reservation that lasts until it is cancelled.
	EndTime       *metav1.Time `json:"endTime,omitempty"`
	Interruptible bool         `json:"interruptible,omitempty"`
	// +kubebuilder:default=default
	// +kubebuilder:validation:Enum=default;capacity-block
	ReservationType string `json:"reservationType,omitempty"`
	// +kubebuilder:default=active
	// +kubebuilder:validation:Enum=active;expiring
	State string `json:"state,omitempty"`
}

// StatusConditions returns the conditions of the class.
func (c *EC2NodeClass) StatusConditions() []metav1.Condition { return c.Status.Conditions }
