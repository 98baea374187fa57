package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeClaim asks for one node and follows it from launch to termination.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nodeclaims,scope=Cluster,categories=karpenter
// +kubebuilder:metadata:annotations={"helm.sh/resource-policy=keep","argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.metadata.labels.node\.kubernetes\.io/instance-type`
// +kubebuilder:printcolumn:name="Capacity",type=string,JSONPath=`.metadata.labels.karpenter\.sh/capacity-type`
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.metadata.labels.topology\.kubernetes\.io/zone`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="ImageID",type=string,JSONPath=`.status.imageID`,priority=1
// +kubebuilder:printcolumn:name="ID",type=string,JSONPath=`.status.providerID`,priority=1
// +kubebuilder:printcolumn:name="NodePool",type=string,JSONPath=`.metadata.labels.karpenter\.sh/nodepool`,priority=1
// +kubebuilder:printcolumn:name="NodeClass",type=string,JSONPath=`.spec.nodeClassRef.name`,priority=1
// +kubebuilder:printcolumn:name="Drifted",type=string,JSONPath=`.status.conditions[?(@.type=="Drifted")].status`,priority=1
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec is immutable"
	Spec NodeClaimSpec `json:"spec"`
	// +optional
	Status NodeClaimStatus `json:"status,omitzero"`
}

// NodeClaimSpec describes the node that is wanted. It cannot be changed.
type NodeClaimSpec struct {
	// NodeClassRef names the provider's settings for the node.
	NodeClassRef NodeClassReference `json:"nodeClassRef"`
	// Requirements limit the labels of the node, and so its type, zone and
	// capacity type. The list may be empty, but not absent.
	// +kubebuilder:validation:MaxItems=100
	Requirements []Requirement `json:"requirements"`
	// Taints stay on the node, and pods must tolerate them.
	// +optional
	// +kubebuilder:validation:items:XValidation:rule="self.key != ''",message="a taint needs a key"
	// +kubebuilder:validation:items:XValidation:rule="self.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute']",message="effect must be NoSchedule, PreferNoSchedule or NoExecute"
	Taints []corev1.Taint `json:"taints,omitzero"`
	// StartupTaints are on the node until something else removes them. Pods need
	// not tolerate them to get a node.
	// +optional
	// +kubebuilder:validation:items:XValidation:rule="self.key != ''",message="a taint needs a key"
	// +kubebuilder:validation:items:XValidation:rule="self.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute']",message="effect must be NoSchedule, PreferNoSchedule or NoExecute"
	StartupTaints []corev1.Taint `json:"startupTaints,omitzero"`
	// ExpireAfter is the age at which the node is replaced, or Never.
	// +kubebuilder:default="720h"
	// +kubebuilder:validation:Pattern=`^(([0-9]+[smh])+|Never)$`
	ExpireAfter Duration `json:"expireAfter,omitempty"`
	// TerminationGracePeriod is the longest that a drain may take. When it ends,
	// pods are deleted despite PodDisruptionBudgets and do-not-disrupt. Without it
	// a drain has no deadline.
	// +kubebuilder:validation:Pattern=`^([0-9]+[smh])+$`
	TerminationGracePeriod Duration `json:"terminationGracePeriod,omitempty"`
	// Resources is the room that the node must have.
	// +optional
	Resources ResourceRequirements `json:"resources,omitzero"`
}

// NodeClassReference names a cluster-scoped object with a provider's settings.
type NodeClassReference struct {
	// Group is the API group, without a version.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:Pattern=`^[^/]*$`
	Group string `json:"group"`
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// ResourceRequirements is the room that a node must have.
type ResourceRequirements struct {
	// Requests is the least that must be allocatable.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitzero"`
}

// NodeClaimStatus is what has become of a NodeClaim.
type NodeClaimStatus struct {
	// NodeName is set once the Node has registered.
	NodeName string `json:"nodeName,omitempty"`
	// ProviderID names the instance, and joins the claim to its Node.
	ProviderID string `json:"providerID,omitempty"`
	// ImageID is the image that the instance booted.
	ImageID string `json:"imageID,omitempty"`
	// Capacity is the capacity that the Node is expected to report.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Allocatable is the part of the capacity that pods are expected to get.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// LastPodEventTime is when a pod last came to the node or left it.
	// +optional
	LastPodEventTime metav1.Time `json:"lastPodEventTime,omitzero"`
	// Conditions include Ready, which depends on Launched, Registered and
	// Initialized.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeClaimList is a list of NodeClaims.
//
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeClaim `json:"items"`
}
