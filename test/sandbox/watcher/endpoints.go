package watcher

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

func serviceOf(slice *discoveryv1.EndpointSlice) types.NamespacedName {
	return types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

// applySlice finds each moment at which a Deployment's Service loses its last ready endpoint.
func (r *replay) applySlice(slice *discoveryv1.EndpointSlice) {
	name := serviceOf(slice)
	before := r.servingNodes(name)
	store(r.slices, slice.UID, slice, r.gone)
	if len(before) == 0 || len(r.servingNodes(name)) > 0 || slices.ContainsFunc(before, r.isDoomed) {
		return
	}
	if r.frontsDeployment(r.services[name]) {
		r.outage("the Service %s lost its last ready endpoint", name)
	}
}

// servingNodes returns the node of each ready endpoint of a Service.
func (r *replay) servingNodes(service types.NamespacedName) (nodes []string) {
	for _, slice := range r.slices {
		if serviceOf(slice) != service {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				nodes = append(nodes, ptr.Deref(endpoint.NodeName, ""))
			}
		}
	}
	return nodes
}

// frontsDeployment reports whether a Service selects a Deployment that wants pods.
func (r *replay) frontsDeployment(service *corev1.Service) bool {
	if service == nil || len(service.Spec.Selector) == 0 {
		return false
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	for _, d := range r.deployments {
		if d.Namespace == service.Namespace && r.workloads[d.UID].replicas > 0 && selector.Matches(labels.Set(d.Spec.Template.Labels)) {
			return true
		}
	}
	return false
}

func (r *replay) countServed() {
	for name, service := range r.services {
		if r.frontsDeployment(service) && len(r.servingNodes(name)) > 0 {
			r.Served++
		}
	}
}
