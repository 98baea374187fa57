package catalog

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// Cloud is what decisions need to know of a cloud provider. It needs no network,
// and is never changed once built.
type Cloud struct {
	// Name is the value of the metrics' provider label.
	Name string
	// Class is the kind of the provider's node classes.
	Class  schema.GroupVersionKind
	Labels LabelKeys
	// Interfaces returns the zero value for an instance type that it does not know.
	Interfaces func(instanceType string) Interfaces
	// Addresses reads the network plugin's settings from a cluster's DaemonSets.
	Addresses func([]*appsv1.DaemonSet) AddressRule
}

// LabelKeys names the labels that a provider gives its nodes.
type LabelKeys struct {
	// WellKnown holds the keys in the provider's domain that a pool may use.
	WellKnown []string
	// NodeClass holds the name of a node's class.
	NodeClass, ZoneID                                        string
	ReservationID, ReservationType, ReservationInterruptible string
	// CPU is in cores and Memory in MiB. A higher Generation is newer.
	CPU, Memory, Generation string
	// Tenancy has one of Tenancies as its value. Only the first can be reserved.
	Tenancy   string
	Tenancies []string
}

// Manages reports whether a pool or claim with this reference is Stowage's.
func (c *Cloud) Manages(ref karpv1.NodeClassReference) bool {
	return ref.Group == c.Class.Group && ref.Kind == c.Class.Kind
}

// Decides reports whether a label is the provider's to set, so that a pool can ask
// for a value but not give one.
func (c *Cloud) Decides(key string) bool {
	return strings.HasPrefix(key, c.Class.Group+"/") || key == corev1.LabelWindowsBuild
}

// IsOfferingKey reports whether a node's offering, and not its type, decides a label.
func (c *Cloud) IsOfferingKey(key string) bool {
	switch keys := &c.Labels; key {
	case corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey, keys.ZoneID, keys.ReservationID, keys.ReservationType, keys.ReservationInterruptible:
		return true
	}
	return false
}

// OfType returns the keys of the labels that follow from a node's instance type and class.
func (k LabelKeys) OfType() []string {
	return slices.Concat(k.WellKnown, []string{corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelWindowsBuild})
}

// OfOffering returns the keys of the labels that follow from how an instance was bought.
func (k LabelKeys) OfOffering() []string {
	return []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, k.ZoneID, karpv1.CapacityTypeLabelKey}
}
