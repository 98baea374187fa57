package chart_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func deployed(ctx context.Context, namespace, name string) (deployment appsv1.Deployment) {
	GinkgoHelper()
	Expect(kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &deployment)).To(Succeed())
	return deployment
}

// standIn makes a chart of the given manifests, to play one of Karpenter's, whose CRDs have no resource policy.
func standIn(name string, manifests ...string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.Mkdir(filepath.Join(dir, "templates"), 0o700)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, version: 1.0.0, name: "+name+"}"), 0o600)).To(Succeed())
	for _, path := range manifests {
		text, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		text = bytes.ReplaceAll(text, []byte("    helm.sh/resource-policy: keep\n"), nil)
		Expect(os.WriteFile(filepath.Join(dir, "templates", filepath.Base(path)), text, 0o600)).To(Succeed())
	}
	return dir
}

var _ = Describe("helm install", func() {
	It("makes pods that the restricted Pod Security Standard admits", func(ctx context.Context) {
		notes := install(ctx, "plain", "stowage", chart, named, "--set=settings.interruptionQueue=demo,grafanaDashboard.enabled=true")
		Expect(notes).To(And(ContainSubstring("plain/stowage needs an IAM role"), Not(ContainSubstring("WARNING"))))

		must(ctx, "kubectl", "label", "namespace", "plain", "pod-security.kubernetes.io/enforce=restricted")
		pod := corev1.Pod{ObjectMeta: meta("plain", "replica"), Spec: deployed(ctx, "plain", "stowage").Spec.Template.Spec}
		lax := pod.DeepCopy()
		lax.Spec.SecurityContext = nil
		Eventually(func() error { return kube.Create(ctx, lax.DeepCopy(), client.DryRunAll) }).Should(MatchError(ContainSubstring("violates PodSecurity")))
		Expect(kube.Create(ctx, &pod, client.DryRunAll)).To(Succeed())
	})

	It("upgrades Karpenter's release in place with its values, and rolls back", func(ctx context.Context) {
		install(ctx, "switch", "karpenter", standIn("karpenter", "testdata/karpenter-release.yaml"))
		account := &corev1.ServiceAccount{ObjectMeta: meta("switch", "karpenter")}
		Expect(kube.Get(ctx, client.ObjectKeyFromObject(account), account)).To(Succeed())
		uid := account.UID

		notes := must(ctx, "helm", "upgrade", "karpenter", chart, "--namespace=switch", karpenterValues)
		Expect(notes).To(And(
			ContainSubstring("must trust system:serviceaccount:switch:karpenter"), ContainSubstring("no ServiceMonitor was made"),
			MatchRegexp(`no effect:\n  settings.assumeRoleDuration\n  webhook\s*$`)))
		Expect(kube.Get(ctx, client.ObjectKeyFromObject(account), account)).To(Succeed())
		Expect(account).To(And(HaveField("UID", uid), HaveField("Annotations", HaveKey("eks.amazonaws.com/role-arn"))))

		deployment := deployed(ctx, "switch", "karpenter")
		Expect(variables(deployment)).To(And(
			HaveKeyWithValue("CLUSTER_NAME", "production"), HaveKeyWithValue("RESERVED_ENIS", "1"), HaveKeyWithValue("ISOLATED_VPC", "true"),
			HaveKeyWithValue("LOG_LEVEL", "debug"), HaveKeyWithValue("METRICS_PORT", "8000"), HaveKeyWithValue("AMI_REFRESH_INTERVAL", "2m"),
			HaveKeyWithValue("FEATURE_GATES", ContainSubstring("SpotToSpotConsolidation=true")), HaveKey("MEMORY_LIMIT"), Not(HaveKey("CLUSTER_ENDPOINT"))))
		Expect(deployment.Spec.Template.Spec).To(And(
			HaveField("TerminationGracePeriodSeconds", HaveValue(BeEquivalentTo(45))), HaveField("DNSConfig.Options", HaveLen(1)),
			HaveField("InitContainers", HaveLen(1)),
			HaveField("Containers", HaveExactElements(
				And(HaveField("Image", HavePrefix("stowage:")), HaveField("VolumeMounts", HaveLen(1)), HaveField("SecurityContext.SELinuxOptions.Level", "s0:c1,c2")),
				And(HaveField("Name", "proxy"), HaveField("VolumeMounts", HaveLen(2)))))))

		By("holding the Lease that the values name")
		controller, lease := as("switch", "karpenter"), &coordinationv1.Lease{ObjectMeta: meta("switch", "autoscaler")}
		Eventually(func() error { return controller.Create(ctx, lease) }).Should(Succeed())
		Expect(controller.Update(ctx, lease)).To(Succeed())

		By("finding that Lease, and no other, in all namespaces")
		var leases coordinationv1.LeaseList
		Eventually(func() error { return controller.List(ctx, &leases, client.MatchingFields{"metadata.name": lease.Name}) }).Should(Succeed())
		Expect(controller.List(ctx, &leases)).To(MatchError(ContainSubstring("forbidden")))

		must(ctx, "helm", "rollback", "karpenter", "--namespace=switch")
		Expect(deployed(ctx, "switch", "karpenter").Spec.Template.Spec.Containers).To(ConsistOf(HaveField("Image", "example.com/karpenter/controller")))
	})

	It("puts a shadow beside Karpenter's release, with the same values", func(ctx context.Context) {
		install(ctx, "beside", "karpenter", standIn("karpenter", "testdata/karpenter-release.yaml"))
		Expect(install(ctx, "beside", "stowage-shadow", chart, karpenterValues, "--set=settings.shadowMode=true")).To(ContainSubstring("shadow mode"))

		shadow := as("beside", deployed(ctx, "beside", "karpenter-shadow").Spec.Template.Spec.ServiceAccountName)
		Eventually(func() error { return shadow.List(ctx, &corev1.PodList{}) }).Should(Succeed())
		Expect(shadow.Create(ctx, &coordinationv1.Lease{ObjectMeta: meta("beside", "autoscaler")})).To(MatchError(ContainSubstring("forbidden")))
	})
})

var _ = Describe("the CRD chart", func() {
	var crds []string
	BeforeEach(func() {
		var err error
		crds, err = filepath.Glob(chart + "/crds/*.yaml")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func(ctx context.Context) {
			must(ctx, "kubectl", "delete", "--ignore-not-found", "--filename", chart+"/crds")
		})
	})
	// outlasts shows that pools which exist now are the same objects after a change.
	outlasts := func(ctx context.Context, change func()) {
		GinkgoHelper()
		must(ctx, "kubectl", "wait", "--for=condition=Established", "--filename", chart+"/crds")
		must(ctx, "kubectl", "apply", "--filename=../../examples/nodepools.yaml")
		state := func() string {
			return must(ctx, "kubectl", "get", "crds,nodepools", "--output=jsonpath={range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp} {end}")
		}
		before := state()
		Expect(before).To(MatchRegexp(`^(\S+ ){%d}$`, len(crds)+2))
		change()
		Expect(state()).To(Equal(before))
	}

	It("keeps the CRDs when it is uninstalled, whatever its values say", func(ctx context.Context) {
		install(ctx, "crds", "stowage-crd", crdChart, `--set=additionalAnnotations.helm\.sh/resource-policy=delete`)
		outlasts(ctx, func() { must(ctx, "helm", "uninstall", "stowage-crd", "--namespace=crds") })
	})

	It("takes over the CRDs that a chart's crds directory installed", func(ctx context.Context) {
		must(ctx, "helm", "install", "stowage", chart, "--namespace=default", named)
		outlasts(ctx, func() {
			must(ctx, "helm", "uninstall", "stowage", "--namespace=default")
			install(ctx, "crds", "stowage-crd", crdChart, "--take-ownership")
			Expect(must(ctx, "kubectl", "get", "crd/nodeclaims.karpenter.sh", "--output=yaml")).To(ContainSubstring("release-name: stowage-crd"))
			must(ctx, "helm", "uninstall", "stowage-crd", "--namespace=crds")
		})
	})

	It("makes Karpenter's CRD release safe to uninstall, by upgrading it", func(ctx context.Context) {
		install(ctx, "crds", "karpenter-crd", standIn("karpenter-crd", append(crds, "testdata/other-crd.yaml")...))
		const other = "crd/overlays.example.com"
		must(ctx, "kubectl", "annotate", other, "helm.sh/resource-policy=keep")
		must(ctx, "helm", "upgrade", "karpenter-crd", crdChart, "--namespace=crds")
		Expect(must(ctx, "kubectl", "get", other, "--output=jsonpath={.metadata.deletionTimestamp}")).To(BeEmpty())
		must(ctx, "kubectl", "delete", other)
		outlasts(ctx, func() { must(ctx, "helm", "uninstall", "karpenter-crd", "--namespace=crds") })
	})

	It("is needed, as an annotation on the live CRDs does not stop an uninstall", func(ctx context.Context) {
		install(ctx, "crds", "karpenter-crd", standIn("karpenter-crd", crds...))
		must(ctx, "kubectl", "annotate", "crds", "--all", "helm.sh/resource-policy=keep")
		must(ctx, "helm", "uninstall", "karpenter-crd", "--namespace=crds")
		Eventually(ctx, run).WithArguments("kubectl", "get", "crds", "--output=name").Should(BeEmpty())
	})
})
