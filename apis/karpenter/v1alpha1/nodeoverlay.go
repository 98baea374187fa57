package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeOverlay changes the price or the extended resources that planning assumes for
// some nodes. It needs the feature gate NodeOverlay.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nodeoverlays,scope=Cluster,categories=karpenter,shortName=overlays
// +kubebuilder:metadata:annotations={"helm.sh/resource-policy=keep","argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.spec.weight`,priority=1
type NodeOverlay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeOverlaySpec `json:"spec"`
	// +optional
	Status NodeOverlayStatus `json:"status,omitzero"`
}

// NodeOverlaySpec says which nodes an overlay is for, and what it changes.
//
// +kubebuilder:validation:XValidation:rule="!has(self.price) || !has(self.priceAdjustment)",message="price and priceAdjustment exclude each other"
type NodeOverlaySpec struct {
	// Requirements select nodes by the labels of their instance type, offering and
	// pool. An empty list selects all.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	Requirements []Requirement `json:"requirements"`
	// Price replaces the price of an hour.
	// +kubebuilder:validation:Pattern=`^[0-9]+([.][0-9]+)?$`
	Price *string `json:"price,omitempty"`
	// PriceAdjustment changes the price of an hour by a signed amount, such as
	// "+0.05", or a signed percentage, such as "-28%".
	// +kubebuilder:validation:Pattern=`^([+-][0-9]*[.]?[0-9]+|[+][0-9]*[.]?[0-9]+%|-([0-9]{1,2}([.][0-9]+)?|100)%)$`
	PriceAdjustment *string `json:"priceAdjustment,omitempty"`
	// Capacity holds extended resources and huge pages that the nodes will advertise.
	// +kubebuilder:validation:XValidation:rule="!['cpu', 'memory', 'ephemeral-storage', 'pods'].exists(name, name in self)",message="cpu, memory, ephemeral-storage and pods cannot be overlaid"
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Weight ranks the overlays that select a node, highest first. An overlay
	// without one ranks as 0.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	Weight *int32 `json:"weight,omitempty"`
}

// Requirement selects nodes by one label.
//
// +kubebuilder:validation:XValidation:rule="self.operator != 'In' || (has(self.values) && size(self.values) > 0)",message="operator In needs at least one value"
// +kubebuilder:validation:XValidation:rule="!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0)",message="operators Gt, Lt, Gte and Lte need exactly one value, an integer of 0 or more"
type Requirement struct {
	// Key is the label that the requirement applies to.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	// +kubebuilder:validation:XValidation:rule="self != 'kubernetes.io/hostname'",message="kubernetes.io/hostname is restricted"
	Key string `json:"key"`
	// Operator relates the label to the values.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist;Gt;Lt;Gte;Lte
	Operator corev1.NodeSelectorOperator `json:"operator"`
	// Values are the operands: a set for In and NotIn, and one integer for a
	// comparison.
	// +optional
	// +listType=atomic
	Values []string `json:"values,omitzero"`
}

// NodeOverlayStatus says whether an overlay is applied.
type NodeOverlayStatus struct {
	// Conditions include Ready, which depends on ValidationSucceeded. That is false
	// for an overlay that is invalid or in conflict, and so is not applied.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeOverlayList is a list of NodeOverlays.
//
// +kubebuilder:object:root=true
type NodeOverlayList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeOverlay `json:"items"`
}
