package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodePool says which nodes may be launched, and when they may be disrupted.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nodepools,scope=Cluster,categories=karpenter
// +kubebuilder:metadata:annotations={"helm.sh/resource-policy=keep","argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.nodes
// +kubebuilder:printcolumn:name="NodeClass",type=string,JSONPath=`.spec.template.spec.nodeClassRef.name`
// +kubebuilder:printcolumn:name="Nodes",type=string,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.spec.weight`,priority=1
// +kubebuilder:printcolumn:name="CPU",type=string,JSONPath=`.status.resources.cpu`,priority=1
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.status.resources.memory`,priority=1
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePoolSpec `json:"spec"`
	// +optional
	Status NodePoolStatus `json:"status,omitzero"`
}

// NodePoolSpec describes the nodes of a pool.
//
// +kubebuilder:validation:XValidation:rule="has(self.replicas) == has(oldSelf.replicas)",message="replicas cannot be added or removed; create another NodePool"
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || !has(self.weight)",message="a NodePool with replicas cannot have a weight"
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",message="a NodePool with replicas can limit only nodes"
type NodePoolSpec struct {
	// Template is what the pool's NodeClaims are made from.
	Template NodeClaimTemplate `json:"template"`
	// Disruption says when the pool's nodes may be removed or replaced.
	// +optional
	// +kubebuilder:default={consolidateAfter: "0s"}
	Disruption Disruption `json:"disruption,omitzero"`
	// Limits caps the summed capacity of the pool's nodes. The resource "nodes"
	// caps their number.
	Limits corev1.ResourceList `json:"limits,omitempty"`
	// Weight ranks the pools that could take a pod, highest first and before
	// price. A pool without one ranks as 0.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Weight *int32 `json:"weight,omitempty"`
	// Replicas makes the pool static: it keeps this many nodes, and never launches
	// one for a pod. It needs the feature gate StaticCapacity.
	// +kubebuilder:validation:Minimum=0
	Replicas *int64 `json:"replicas,omitempty"`
}

// NodeClaimTemplate is what a pool's NodeClaims are made from.
type NodeClaimTemplate struct {
	// +optional
	TemplateMetadata `json:"metadata,omitzero"`

	Spec NodeClaimTemplateSpec `json:"spec"`
}

// TemplateMetadata is put on each NodeClaim and Node of a pool.
type TemplateMetadata struct {
	// Labels are put on every node, where pods may select them.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, size(self[k]) <= 63)",message="a label's value may have at most 63 characters"
	// +kubebuilder:validation:XValidation:rule="!('kubernetes.io/hostname' in self)",message="kubernetes.io/hostname is restricted"
	// +kubebuilder:validation:XValidation:rule="!('karpenter.sh/nodepool' in self)",message="a NodePool may not set karpenter.sh/nodepool"
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool'] || !k.matches('^([^/]*[.])?karpenter[.]sh(/|$)'))",message="the domain karpenter.sh is restricted to its well-known labels"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.matches('^([^/]*[.])?karpenter[.]k8s[.]aws(/|$)') || k.matches('^karpenter[.]k8s[.]aws/(ec2nodeclass|instance-(family|size|category|generation|cpu|memory|local-nvme|cpu-manufacturer|cpu-sustained-clock-speed-mhz|hypervisor|encryption-in-transit-supported|capability-flex|network-bandwidth|ebs-bandwidth|gpu-(name|manufacturer|count|memory)|accelerator-(name|manufacturer|count)|tenancy)|capacity-reservation-(id|type|interruptible)|placement-group-(id|partition))$'))",message="the domain karpenter.k8s.aws is restricted to its well-known labels"
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are put on every node.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NodeClaimTemplateSpec is the part of a NodeClaim's spec that its pool decides.
type NodeClaimTemplateSpec struct {
	// NodeClassRef names the provider's settings for the node.
	// +kubebuilder:validation:XValidation:rule="self.group == oldSelf.group",message="group is immutable"
	// +kubebuilder:validation:XValidation:rule="self.kind == oldSelf.kind",message="kind is immutable"
	NodeClassRef NodeClassReference `json:"nodeClassRef"`
	// Requirements limit the labels of the node, and so its type, zone and
	// capacity type. The list may be empty, but not absent.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:XValidation:rule="self.all(r, r.key != 'karpenter.sh/nodepool')",message="a NodePool may not set karpenter.sh/nodepool"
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
}

// NodePoolStatus is the state of a pool and its nodes.
type NodePoolStatus struct {
	// Resources is the summed capacity of the pool's nodes.
	Resources corev1.ResourceList `json:"resources,omitempty"`
	// Nodes is the number of the pool's nodes.
	// +optional
	// +kubebuilder:default=0
	Nodes int64 `json:"nodes"`
	// NodeClassObservedGeneration is the generation of the class that the
	// conditions describe.
	NodeClassObservedGeneration int64 `json:"nodeClassObservedGeneration,omitempty"`
	// Conditions include Ready, which depends on ValidationSucceeded and
	// NodeClassReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodePoolList is a list of NodePools.
//
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePool `json:"items"`
}
