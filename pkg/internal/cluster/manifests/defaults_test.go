package manifests_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

var _ = Describe("admission", func() {
	It("copies limits to missing requests, and container ports to the host's network", func() {
		spec := read(pod("a", `hostNetwork: true, initContainers: [{name: i, resources: {limits: {cpu: 3}}}],
			containers: [{name: a, ports: [{containerPort: 80}], resources: {requests: {cpu: 0}, limits: {cpu: 2, memory: 1Gi}}}]`)).Cluster.Pods[0].Spec
		Expect(amounts(spec.InitContainers[0].Resources.Requests)).To(Equal("cpu=3"))
		Expect(amounts(spec.Containers[0].Resources.Requests)).To(Equal("cpu=0 memory=1Gi"))
		Expect(spec.Containers[0].Ports).To(Equal([]corev1.ContainerPort{{ContainerPort: 80, HostPort: 80, Protocol: "TCP"}}))
	})

	It("takes a pod-level limit as the request only if no container asks", func() {
		spec := read(pod("a", requesting("1")+", resources: {limits: {cpu: 4, memory: 1Gi}}")).Cluster.Pods[0].Spec
		Expect(amounts(spec.Resources.Requests)).To(Equal("memory=1Gi"))
	})

	It("applies a LimitRange to the new pods of its namespace", func() {
		pods := read(object("v1", "LimitRange", "a", "spec: {limits: [{type: Container, default: {cpu: 2, memory: 1Gi}, defaultRequest: {cpu: 1}}]}"),
			pod("plain", oneContainer), pod("limited", "containers: [{name: a, resources: {limits: {cpu: 3}}}]"),
			pod("dumped, uid: u", oneContainer), pod("elsewhere, namespace: b", oneContainer)).Cluster.Pods
		Expect(lo.Map(pods, func(p *corev1.Pod, _ int) string { return amounts(p.Spec.Containers[0].Resources.Requests) })).
			To(Equal([]string{"cpu=1 memory=1Gi", "cpu=3 memory=1Gi", "", ""}))
	})

	DescribeTable("priority",
		func(spec string, priority, warnings int) {
			input := read(pod("a", oneContainer+", "+spec),
				object("scheduling.k8s.io/v1", "PriorityClass", "high", "value: 100"),
				object("scheduling.k8s.io/v1", "PriorityClass", "usual", "value: 5, globalDefault: true"))
			Expect(input.Cluster.Pods[0].Spec.Priority).To(HaveValue(BeEquivalentTo(priority)))
			Expect(input.Warnings).To(HaveLen(warnings))
		},
		Entry("comes from the class", "priorityClassName: high", 100, 0),
		Entry("comes from the default class", "", 5, 0),
		Entry("comes from a system class", "priorityClassName: system-node-critical", 2_000_001_000, 0),
		Entry("stays as it was dumped", "priorityClassName: gone, priority: 7", 7, 0),
		Entry("is 0 for an unknown class", "priorityClassName: gone", 0, 1),
	)

	It("applies a RuntimeClass to pods and DaemonSets", func() {
		const spec = oneContainer + ", runtimeClassName: kata, nodeSelector: {a: b}"
		input := read(app("Deployment", "a", "", spec), app("DaemonSet", "b", "", spec), pod("c", oneContainer+", runtimeClassName: gone"),
			object("node.k8s.io/v1", "RuntimeClass", "kata",
				"overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {c: d}, tolerations: [{key: kata, operator: Exists}]}"))
		for _, spec := range []corev1.PodSpec{input.Cluster.Pods[1].Spec, input.Cluster.DaemonSets[0].Spec.Template.Spec} {
			Expect(amounts(spec.Overhead)).To(Equal("cpu=250m"))
			Expect(spec.NodeSelector).To(Equal(map[string]string{"a": "b", "c": "d"}))
			Expect(spec.Tolerations).To(Equal([]corev1.Toleration{{Key: "kata", Operator: "Exists"}}))
		}
		Expect(input.Warnings).To(ConsistOf(ContainSubstring(`RuntimeClass "gone" is not in the input`)))
	})

	It("gives distinct names for one generateName", func() {
		unnamed := pod("'', generateName: run-", oneContainer)
		Expect(namesIn(read(unnamed, unnamed, pod("run-0", oneContainer)).Cluster.Pods)).To(ConsistOf("run-0", "run-1", "run-2"))
	})
})

var _ = Describe("the rest of the cluster", func() {
	It("labels given and implied namespaces with their names", func() {
		namespaces := read(object("v1", "Namespace", "shop, labels: {team: a}", ""), pod("a", oneContainer)).Cluster.Namespaces
		Expect(lo.Map(namespaces, func(n *corev1.Namespace, _ int) map[string]string { return n.Labels })).To(Equal([]map[string]string{
			{corev1.LabelMetadataName: "shop", "team": "a"}, {corev1.LabelMetadataName: "default"},
		}))
	})

	It("defaults a node's allocatable, and warns of a missing node", func() {
		input := read(object("v1", "Node", "here", "status: {capacity: {cpu: 2}}"), pod("a", oneContainer+", nodeName: here"), pod("b", oneContainer+", nodeName: gone"))
		Expect(amounts(input.Cluster.Nodes[0].Status.Allocatable)).To(Equal("cpu=2"))
		Expect(input.Warnings).To(ConsistOf(ContainSubstring(`Pod "default/b": spec.nodeName names a Node that is not in the input`)))
	})

	It("gives the newest default StorageClass to claims that name none, and binds those that name a volume", func() {
		const marked = ", annotations: {storageclass.kubernetes.io/is-default-class: 'true'}, creationTimestamp: "
		claim := func(name, spec string) string { return object("v1", "PersistentVolumeClaim", name, "spec: {"+spec+"}") }
		cluster := read(claim("unset", ""), claim("none", "storageClassName: ''"), claim("bound", "volumeName: v"),
			object("storage.k8s.io/v1", "StorageClass", "a"+marked+"2025-01-01T00:00:00Z", ""),
			object("storage.k8s.io/v1", "StorageClass", "b"+marked+"2026-01-01T00:00:00Z", "")).Cluster
		Expect(cluster.PVCs[0].Spec.StorageClassName).To(HaveValue(Equal("b")))
		Expect(cluster.PVCs[1].Spec.StorageClassName).To(HaveValue(BeEmpty()))
		Expect(cluster.PVCs[2].Spec.StorageClassName).To(BeNil())
		Expect(cluster.PVCs[2].Annotations).To(HaveKey("pv.kubernetes.io/bind-completed"))
		Expect(cluster.StorageClasses[0].VolumeBindingMode).To(HaveValue(Equal(storagev1.VolumeBindingImmediate)))
	})

	DescribeTable("disruptions that a budget allows with three of four pods ready",
		func(fields string, allowed int) {
			const running = oneContainer + ", nodeName: a"
			cluster := read(object("policy/v1", "PodDisruptionBudget", "a", fields), pod("a", running), pod("b", running), pod("c", running),
				pod("pending", oneContainer), withStatus(pod("done", running), "phase: Succeeded"), pod("other, namespace: b", running)).Cluster
			Expect(cluster.PDBs[0].Status.DisruptionsAllowed).To(BeEquivalentTo(allowed))
		},
		Entry("minAvailable", "spec: {selector: {}, minAvailable: 1}", 2),
		Entry("minAvailable rounds up", "spec: {selector: {}, minAvailable: 30%}", 1),
		Entry("maxUnavailable counts the pending pod", "spec: {selector: {}, maxUnavailable: 1}", 0),
		Entry("maxUnavailable rounds up", "spec: {selector: {}, maxUnavailable: 30%}", 1),
		Entry("a given status stands", "spec: {selector: {}, minAvailable: 1}, status: {disruptionsAllowed: 0}", 0),
	)
})
