package manifests_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var _ = Describe("expansion", func() {
	web := func(kind, spec string) string { return app(kind, "web", spec, oneContainer) }
	ownedBy := func(kind string) string {
		return ", ownerReferences: [{kind: " + kind + ", name: web, controller: true}]"
	}

	DescribeTable("gives the pods",
		func(documents []string, names ...string) {
			Expect(namesIn(read(documents...).Cluster.Pods)).To(ConsistOf(names))
		},
		Entry("of a Deployment", []string{web("Deployment", "replicas: 2")}, "web-0", "web-1"),
		Entry("of JSON that writes 2 as 2.0", []string{`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
			"spec": {"replicas": 2.0, "template": {"spec": {"containers": [{}]}}}}`}, "web-0", "web-1"),
		Entry("of a ReplicaSet, one by default", []string{web("ReplicaSet", "")}, "web-0"),
		Entry("of a StatefulSet, from its first ordinal", []string{web("StatefulSet", "replicas: 2, ordinals: {start: 3}")}, "web-3", "web-4"),
		Entry("of no workload that is scaled to zero", []string{web("Deployment", "replicas: 0")}),
		Entry("of no workload that is being deleted", []string{app("Deployment", "web, deletionTimestamp: 2026-01-01T00:00:00Z", "", oneContainer)}),
		Entry("of no DaemonSet", []string{web("DaemonSet", "")}),
		Entry("of a Job", []string{web("Job", "parallelism: 2")}, "web-0", "web-1"),
		Entry("that a Job still needs", []string{withStatus(web("Job", "parallelism: 5, completions: 3"), "succeeded: 2")}, "web-0"),
		Entry("of no suspended Job", []string{web("Job", "suspend: true")}),
		Entry("of no failed Job", []string{withStatus(web("Job", ""), "conditions: [{type: Failed, status: 'True'}]")}),
		Entry("of a Deployment but not of its ReplicaSet",
			[]string{app("ReplicaSet", "web-abc"+ownedBy("Deployment"), "", oneContainer), web("Deployment", "")}, "web-0"),
		Entry("of a ReplicaSet whose Deployment is absent", []string{app("ReplicaSet", "web-abc"+ownedBy("Deployment"), "", oneContainer)}, "web-abc-0"),
		Entry("of no workload that selects a given pod", []string{web("Deployment", "replicas: 2"), pod("a, labels: {app: web}", oneContainer)}, "a"),
		Entry("of no workload that owns a given pod", []string{web("Job", ""), pod("a"+ownedBy("Job"), oneContainer)}, "a"),
		Entry("despite a finished pod, or one in another namespace", []string{web("Deployment", ""),
			withStatus(pod("a, labels: {app: web}", oneContainer), "phase: Failed"), pod("b, namespace: b, labels: {app: web}", oneContainer)}, "a", "b", "web-0"),
		Entry("distinct names", []string{web("Deployment", ""), web("Job", ""), web("StatefulSet", "")}, "web-0", "web-job-0", "web-deployment-0"),
	)

	It("makes pending, owned, defaulted pods that share their template", func() {
		pods := read(app("Deployment", "web, namespace: shop", "replicas: 2", "containers: [{name: a, resources: {limits: {cpu: 1}}}]")).Cluster.Pods
		Expect(pods[1].Namespace).To(Equal("shop"))
		Expect(pods[1].Labels).To(Equal(map[string]string{"app": "web"}))
		Expect(pods[1].Status.Phase).To(Equal(corev1.PodPending))
		Expect(pods[1].UID).NotTo(Equal(pods[0].UID))
		Expect(metav1.GetControllerOf(pods[1])).To(HaveField("Name", "web"))
		Expect(amounts(pods[1].Spec.Containers[0].Resources.Requests)).To(Equal("cpu=1"))
		Expect(&pods[1].Spec.Containers[0]).To(BeIdenticalTo(&pods[0].Spec.Containers[0]))
	})

	It("gives each Deployment its own pod-template-hash where a rule reads it", func() {
		const spec = oneContainer + ", topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [pod-template-hash]}]"
		pods := read(app("Deployment", "a", "replicas: 2", spec), app("Deployment", "b", "", spec)).Cluster.Pods
		hashes := lo.Map(pods, func(p *corev1.Pod, _ int) string { return p.Labels["pod-template-hash"] })
		Expect(hashes).To(HaveExactElements(Not(BeEmpty()), hashes[0], Not(BeElementOf("", hashes[0]))))
	})

	It("labels a Job's pods with its name", func() {
		Expect(read(web("Job", "")).Cluster.Pods[0].Labels).To(HaveKeyWithValue("batch.kubernetes.io/job-name", "web"))
	})

	It("makes the claims of a StatefulSet that are missing", func() {
		cluster := read(object("v1", "PersistentVolumeClaim", "data-db-0", "spec: {volumeName: kept}"),
			app("StatefulSet", "db", "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: disk}}]",
				oneContainer+", volumes: [{name: data, emptyDir: {}}, {name: tmp, emptyDir: {}}]")).Cluster
		Expect(namesIn(cluster.PVCs)).To(Equal([]string{"data-db-0", "data-db-1"}))
		Expect(cluster.PVCs[0].Spec.VolumeName).To(Equal("kept"))
		Expect(cluster.PVCs[1].Spec.StorageClassName).To(HaveValue(Equal("disk")))
		for i, pod := range cluster.Pods {
			Expect(pod.Spec.Volumes).To(HaveExactElements(HaveField("PersistentVolumeClaim.ClaimName", cluster.PVCs[i].Name), HaveField("Name", "tmp")))
		}
	})

	It("makes a claim that the pod owns for each ephemeral volume", func() {
		const spec = oneContainer + ", volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {}}}}]"
		cluster := read(pod("a", spec), app("Deployment", "web", "", spec)).Cluster
		Expect(namesIn(cluster.PVCs)).To(Equal([]string{"a-tmp", "web-0-tmp"}))
		Expect(metav1.IsControlledBy(cluster.PVCs[1], cluster.Pods[1])).To(BeTrue())
		Expect(metav1.IsControlledBy(cluster.PVCs[1], cluster.Pods[0])).To(BeFalse())
	})
})
