package chart_test

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/operator"
)

const everything = "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true,deschedulerPolicy.maxNoOfPodsToEvictTotal=1"

var _ = DescribeTable("helm lint",
	func(ctx context.Context, args []string) {
		Expect(must(ctx, "helm", append([]string{"lint", "--strict"}, args...)...)).To(ContainSubstring("0 chart(s) failed"))
	},
	Entry("passes the defaults", []string{chart, named}),
	Entry("passes every option", []string{chart, named, everything}),
	Entry("passes Karpenter's values", []string{chart, karpenterValues}),
	Entry("passes the CRD chart", []string{crdChart}),
)

var _ = DescribeTable("a wrong value is refused by name",
	func(ctx context.Context, value, message string) {
		Expect(run(ctx, "helm", "template", "stowage", chart, named, "--set", value)).Error().To(MatchError(ContainSubstring(message)))
	},
	Entry(nil, "settings.clusterName=", "set settings.clusterName"),
	Entry(nil, "settings.preferencePolicy=respect", "/settings/preferencePolicy"),
	Entry(nil, "settings.batchIdleDuration=5", "/settings/batchIdleDuration"),
	Entry(nil, "settings.expiryGracePeriod=3d", "/settings/expiryGracePeriod"),
	Entry(nil, "settings.shadowMode=yes", "/settings/shadowMode"),
	Entry(nil, "replicas=two", "/replicas"),
	Entry(nil, "tolerations=all", "/tolerations"),
	Entry(nil, "controller.image.repository=example.com/karpenter/controller", "is Karpenter's image"),
)

var _ = Describe("the settings", func() {
	var flags map[string]*pflag.Flag
	BeforeEach(func() {
		set := pflag.NewFlagSet("controller", pflag.ContinueOnError)
		operator.New(set)
		flags = map[string]*pflag.Flag{}
		set.VisitAll(func(flag *pflag.Flag) { flags[strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))] = flag })
	})

	It("each have a chart value, and no value lacks its setting", func(ctx context.Context) {
		text, err := os.ReadFile(chart + "/values.yaml")
		Expect(err).NotTo(HaveOccurred())
		var values struct{ Settings map[string]any }
		Expect(yaml.Unmarshal(text, &values)).To(Succeed())
		args := []string{everything, "--skip-schema-validation"}
		for key := range values.Settings {
			args = append(args, "--set-string=settings."+key+"=given")
		}
		given := variables(typed[appsv1.Deployment](render(ctx, "stowage", args...), "Deployment/stowage"))
		Expect(lo.Keys(given)).To(ConsistOf(lo.Keys(flags)), "add the missing ones under settings in values.yaml, and run `make generate-docs`")
	})

	It("have the controller's own defaults", func(ctx context.Context) {
		given := variables(typed[appsv1.Deployment](render(ctx, "stowage", named), "Deployment/stowage"))
		Expect(given).To(HaveKey("FEATURE_GATES"))
		for name, value := range lo.OmitByKeys(given, []string{"CLUSTER_NAME", "LEADER_ELECTION_NAMESPACE"}) {
			Expect(flags).To(HaveKey(name))
			Expect(flags[name].Value.Set(value)).To(Succeed(), name)
			Expect(flags[name].Value.String()).To(Equal(flags[name].DefValue), name)
		}
	})

	It("trust the Prometheus of the chart's own policy, unless they name another", func(ctx context.Context) {
		const policy = `--set-json=deschedulerPolicy.metricsProviders=[{"source": "KubernetesMetrics"}, {"source": "Prometheus", "prometheus": {"url": "https://a.test"}}]`
		given := func(args ...string) map[string]string {
			return variables(typed[appsv1.Deployment](render(ctx, "stowage", append(args, named)...), "Deployment/stowage"))
		}
		Expect(given(everything)).NotTo(HaveKey("PROMETHEUS_URL"))
		Expect(given(policy)).To(HaveKeyWithValue("PROMETHEUS_URL", "https://a.test"))
		Expect(given(policy, "--set=settings.prometheusURL=https://b.test")).To(HaveKeyWithValue("PROMETHEUS_URL", "https://b.test"))
	})

	It("write a large number in full", func(ctx context.Context) {
		all := render(ctx, "stowage", named, "--set-json=settings.memoryLimit=2000000000")
		Expect(variables(typed[appsv1.Deployment](all, "Deployment/stowage"))).To(HaveKeyWithValue("MEMORY_LIMIT", "2000000000"))
	})
})

var _ = Describe("the release", func() {
	It("runs two replicas in different zones and off Stowage's nodes, of which one stays through a drain", func(ctx context.Context) {
		all := render(ctx, "stowage", named)
		spec := typed[appsv1.Deployment](all, "Deployment/stowage").Spec
		pod := spec.Template.Spec
		Expect(spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
		Expect(pod.PriorityClassName).To(Equal("system-cluster-critical"))
		Expect(pod.Containers[0].Resources.Requests).To(And(HaveKey(corev1.ResourceCPU), HaveKey(corev1.ResourceMemory)))
		Expect(pod.TopologySpreadConstraints).To(ConsistOf(corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: spec.Selector,
		}))
		Expect(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms).To(ConsistOf(
			HaveField("MatchExpressions", ConsistOf(corev1.NodeSelectorRequirement{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist}))))
		Expect(typed[policyv1.PodDisruptionBudget](all, "PodDisruptionBudget/stowage").Spec).To(And(
			HaveField("Selector", spec.Selector), HaveField("MaxUnavailable.IntVal", BeEquivalentTo(1))))
	})

	It("has Karpenter's ServiceAccount and selector under Karpenter's release name", func(ctx context.Context) {
		all := render(ctx, "karpenter", named)
		spec := typed[appsv1.Deployment](all, "Deployment/karpenter").Spec
		Expect(all).To(HaveKey("ServiceAccount/karpenter"))
		Expect(spec.Template.Spec.ServiceAccountName).To(Equal("karpenter"))
		Expect(spec.Selector.MatchLabels).To(Equal(map[string]string{"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/instance": "karpenter"}))
	})

	It("leaves out the admission policy where Kubernetes lacks it", func(ctx context.Context) {
		const policy = "ValidatingAdmissionPolicy/stowage-pod-patches"
		Expect(render(ctx, "stowage", named, "--kube-version=v1.29.15-eks-1")).NotTo(HaveKey(policy))
		Expect(render(ctx, "stowage", named, "--kube-version=v1.30.0-eks-1")).To(HaveKey(policy))
	})

	It("only reads in shadow mode, with one replica and under names of its own", func(ctx context.Context) {
		all := render(ctx, "stowage", karpenterValues, everything, "--api-versions=monitoring.coreos.com/v1", "--set=settings.shadowMode=true")
		Expect(lo.Keys(all)).To(And(HaveEach(ContainSubstring("/karpenter-shadow")), Not(ContainElement(MatchRegexp("^(PodDisruption|Validating)")))))
		Expect(typed[appsv1.Deployment](all, "Deployment/karpenter-shadow").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
		var rules []rbacv1.PolicyRule
		for key, object := range all {
			if strings.HasSuffix(object.GetKind(), "Role") {
				rules = append(rules, typed[rbacv1.ClusterRole](all, key).Rules...)
			}
		}
		Expect(rules).To(HaveEach(HaveField("Verbs", HaveEach(BeElementOf("get", "list", "watch")))))
	})
})
