package kube_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

var _ = DescribeTable("a pod's owner is known by its kind alone",
	func(apiVersion, kind string, daemon, stateful, workload bool) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind}}}}
		Expect(kube.Daemon(pod)).To(Equal(daemon))
		Expect(kube.Stateful(pod)).To(Equal(stateful))
		Expect(kube.Workload(pod)).To(Equal(workload))
	},
	Entry("a DaemonSet", "apps/v1", "DaemonSet", true, false, false),
	Entry("an OpenKruise DaemonSet", "apps.kruise.io/v1alpha1", "DaemonSet", true, false, false),
	Entry("a StatefulSet", "apps/v1", "StatefulSet", false, true, true),
	Entry("an OpenKruise StatefulSet", "apps.kruise.io/v1beta1", "StatefulSet", false, true, true),
	Entry("a ReplicaSet", "apps/v1", "ReplicaSet", false, false, true),
	Entry("a Node", "v1", "Node", false, false, false),
)
