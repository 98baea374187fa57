package kube_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

var _ = DescribeTable("the pod of a template requests",
	func(podLimit, containerLimit, want string) {
		limit := func(cpu string) corev1.ResourceRequirements {
			if cpu == "" {
				return corev1.ResourceRequirements{}
			}
			return corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}
		}
		template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Resources: new(limit(podLimit)), Containers: []corev1.Container{{Resources: limit(containerLimit)}},
		}}
		before := template.DeepCopy()
		requests := resourcehelper.PodRequests(kube.PodFrom(template, "default", "it"), resourcehelper.PodResourcesOptions{})
		Expect(requests.Cpu().String()).To(Equal(want))
		Expect(template).To(Equal(before))
	},
	Entry("its container's limit", "", "1", "1"),
	Entry("its own limit, if no container asks", "4", "", "4"),
	Entry("what its container asks, before its own limit", "4", "1", "1"),
)
