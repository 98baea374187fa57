package descheduler_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

const (
	v1 = "apiVersion: descheduler/v1alpha1\nkind: DeschedulerPolicy\n"
	v2 = "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n"

	providers = "metricsProviders: [{source: KubernetesMetrics}, {source: Prometheus, prometheus: {url: 'https://p.test'}}]\n"
	cpuBand   = "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}"
)

type percent = map[corev1.ResourceName]float64

func priority(name string) (int32, bool) { return 100, name == "high" }

// plugin returns a policy with one plugin. args and evictor are the insides of flow mappings.
func plugin(name descheduler.Strategy, args, evictor string) string {
	balances := lo.Contains([]descheduler.Strategy{descheduler.Duplicates, descheduler.TopologySpread, descheduler.LowUtilization, descheduler.HighUtilization}, name)
	return v2 + fmt.Sprintf("profiles: [{name: p, pluginConfig: [{name: %s, args: {%s}}, {name: DefaultEvictor, args: {%s}}], plugins: {%s: {enabled: [%[1]s]}}}]\n",
		name, args, evictor, lo.Ternary(balances, "balance", "deschedule"))
}

func evictor(args string) string { return plugin(descheduler.NodeTaints, "", args) }

func strategy(name descheduler.Strategy, params string) string {
	return v1 + fmt.Sprintf("strategies: {%s: {enabled: true, params: {%s}}}\n", name, params)
}

func parse(text string) *descheduler.Policy {
	GinkgoHelper()
	p, warnings, err := descheduler.Parse([]byte(text), priority)
	Expect(err).NotTo(HaveOccurred())
	Expect(warnings).To(BeEmpty())
	return p
}

func onlyRule(text string) *descheduler.Rule {
	GinkgoHelper()
	rules := parse(text).Rules
	Expect(rules).To(HaveLen(1))
	return rules[0]
}

const everything = v2 + `
nodeSelector: team in (web), !spare
maxNoOfPodsToEvictPerNode: 0
maxNoOfPodsToEvictTotal: 7
gracePeriodSeconds: 30
evictionFailureEventNotification: true
metricsProviders:
- source: Prometheus
  prometheus: {url: "https://p.test", authToken: {secretReference: {namespace: watch, name: token}}}
profiles:
- name: first
  pluginConfig:
  - {name: DefaultEvictor, args: {nodeFit: true, nodeSelector: size=big}}
  - {name: RemoveDuplicates}
  - {name: RemovePodsViolatingInterPodAntiAffinity, args: null}
  plugins:
    balance: {enabled: [RemoveDuplicates]}
    deschedule: {enabled: [RemovePodsViolatingInterPodAntiAffinity]}
    filter: {enabled: [DefaultEvictor]}
- name: second
  pluginConfig: [{name: RemoveFailedPods}]
  plugins: {deschedule: {enabled: [RemoveFailedPods]}}
`

var _ = It("reads the top level, and puts every profile's deschedule plugins first", func() {
	p := parse(everything)
	Expect(p).To(And(HaveField("MaxPerNode", new(0)), HaveField("MaxPerNamespace", BeNil()), HaveField("MaxTotal", new(7)),
		HaveField("GracePeriodSeconds", new(int64(30))), HaveField("ReportFailures", true),
		HaveField("Prometheus", &descheduler.Prometheus{URL: "https://p.test", SecretNamespace: "watch", SecretName: "token"})))
	Expect(p.Nodes.Matches(labels.Set{"team": "web"})).To(BeTrue())
	Expect(p.Nodes.Matches(labels.Set{"team": "web", "spare": ""})).To(BeFalse())
	Expect(lo.Map(p.Rules, func(r *descheduler.Rule, _ int) string {
		return fmt.Sprintf("%s %s %t %s", r.Profile, r.Strategy, r.Evictor.NodeFit, r.Evictor.FitNodes)
	})).To(Equal([]string{"first RemovePodsViolatingInterPodAntiAffinity true size=big", "second RemoveFailedPods false ", "first RemoveDuplicates true size=big"}))
	Expect(p.Queries()).To(BeEmpty())
	Expect(p.NeedsMetricsServer()).To(BeFalse())
})

var _ = It("says what must be measured", func() {
	Expect(parse(plugin(descheduler.LowUtilization, cpuBand+", metricsUtilization: {metricsServer: true}", "") + "metricsCollector: {enabled: true}").NeedsMetricsServer()).To(BeTrue())
	p := parse(plugin(descheduler.LowUtilization, "thresholds: {MetricResource: 30}, targetThresholds: {MetricResource: 70}, metricsUtilization: {source: Prometheus, prometheus: {query: load}}", "") + providers)
	Expect(p.Queries()).To(ConsistOf("load"))
	Expect(p.NeedsMetricsServer()).To(BeFalse())
	Expect(p.Rules[0].Utilization.MaxPerNode).To(Equal(new(1)))
})

var _ = It("leaves out a strategy that is not enabled, however it is written", func() {
	Expect(parse(v1 + "strategies: {PodLifeTime: {enabled: false}, LowNodeUtilization: {}}").Rules).To(BeEmpty())
})

var _ = DescribeTable("arguments become a rule's fields",
	func(text, field string, want any) { Expect(onlyRule(text)).To(HaveField(field, want)) },
	Entry(nil, plugin(descheduler.TopologySpread, "", ""), "HardSpreads", true),
	Entry(nil, plugin(descheduler.TopologySpread, "", ""), "SoftSpreads", false),
	Entry(nil, plugin(descheduler.TopologySpread, "constraints: [ScheduleAnyway]", ""), "HardSpreads", false),
	Entry(nil, strategy(descheduler.TopologySpread, "includeSoftConstraints: true"), "SoftSpreads", true),
	Entry(nil, strategy(descheduler.TopologySpread, "includeSoftConstraints: true"), "HardSpreads", true),
	Entry(nil, plugin(descheduler.NodeAffinity, "nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]", ""), "RequiredAffinity", false),
	Entry(nil, strategy(descheduler.NodeAffinity, "nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]"), "RequiredAffinity", true),
	Entry(nil, strategy(descheduler.Duplicates, "nodeFit: true"), "Evictor.NodeFit", true),
	Entry(nil, strategy(descheduler.PodLifeTime, "nodeFit: true, podLifeTime: {maxPodLifeTimeSeconds: 1}"), "Evictor.NodeFit", false),
	Entry(nil, plugin(descheduler.HighUtilization, "thresholds: {cpu: 12.5}, numberOfNodes: 2, evictionModes: [OnlyThresholdingResources]", ""), "Utilization",
		&descheduler.Utilization{Thresholds: percent{"cpu": 12.5}, MinNodes: 2, OnlyThresholding: true, Source: descheduler.Requests}),
	Entry(nil, strategy(descheduler.LowUtilization, "nodeResourceUtilizationThresholds: {thresholds: {pods: 20}, targetThresholds: {pods: 10}, useDeviationThresholds: true}"), "Utilization",
		&descheduler.Utilization{Thresholds: percent{"pods": 20}, Targets: percent{"pods": 10}, Deviation: true, Source: descheduler.Requests}),
)

var _ = DescribeTable("a fault is named with its fix",
	func(text, message string) {
		p, _, err := descheduler.Parse([]byte(text), priority)
		Expect(err).To(MatchError(ContainSubstring(message)))
		Expect(p).To(BeNil())
	},
	EntryDescription("%[2]s"),
	Entry(nil, "", "must be a mapping"),
	Entry(nil, "kind: Policy", "must be one of DeschedulerPolicy"),
	Entry(nil, "kind: DeschedulerPolicy\napiVersion: descheduler/v1", "must be one of descheduler/v1alpha2"),
	Entry(nil, v2+strings.Repeat("#", 1<<20), "larger than 1 MiB"),
	Entry(nil, v2+"a: &a [*a]", "an alias contains itself"),
	Entry(nil, v2+"nodeSelector: {a: b}", "nodeSelector is {\"a\":\"b\"}, but must be text"),
	Entry(nil, v2+"nodeSelector: a in b", "nodeSelector must be a label selector"),
	Entry(nil, v2+"maxNoOfPodsToEvictTotal: -1", "maxNoOfPodsToEvictTotal is -1, but must be 0 or more"),
	Entry(nil, v2+providers+"metricsCollector: {enabled: true}", "metricsCollector.enabled repeats"),
	Entry(nil, v2+"metricsProviders: [{source: Prometheus}]", "metricsProviders[0].prometheus.url must be a URL"),
	Entry(nil, v2+"metricsProviders: [{source: Prometheus, prometheus: {url: 'http://p.test', authToken: {}}}]", "secretReference needs"),
	Entry(nil, v2+"profiles: [{plugins: {balance: {enabled: [RemoveDuplicates]}}}]", "add {name: RemoveDuplicates}"),
	Entry(nil, v2+"profiles: [{plugins: {balance: {enabled: [PodLifeTime]}}}]", `profiles[0].plugins.balance.enabled[0] is "PodLifeTime"`),
	Entry(nil, plugin("RemoveAll", "", ""), `pluginConfig[0].name is "RemoveAll"`),
	Entry(nil, plugin(descheduler.NodeTaints, "namespace: {}", ""), `pluginConfig[0].args.namespace is not an argument of this plugin; did you mean "namespaces"?`),
	Entry(nil, plugin(descheduler.Duplicates, "labelSelector: {}", ""), "args.labelSelector is not an argument"),
	Entry(nil, plugin(descheduler.NodeTaints, "namespaces: {include: [a], exclude: [b]}", ""), "args.namespaces has both"),
	Entry(nil, plugin(descheduler.NodeTaints, "labelSelector: {matchExpressions: [{key: a, operator: Is}]}", ""), "args.labelSelector is not a valid"),
	Entry(nil, plugin(descheduler.NodeAffinity, "", ""), "args.nodeAffinityType is missing"),
	Entry(nil, plugin(descheduler.TooManyRestarts, "", ""), "podRestartThreshold is 0, but must be 1 or more"),
	Entry(nil, plugin(descheduler.PodLifeTime, "", ""), "would select every pod"),
	Entry(nil, plugin(descheduler.PodLifeTime, "conditions: [{}]", ""), "conditions[0] is empty"),
	Entry(nil, plugin(descheduler.PodLifeTime, "states: [Stuck]", ""), `states[0] is "Stuck"`),
	Entry(nil, plugin(descheduler.HighUtilization, "thresholds: {cpu: 20%}", ""), `args.thresholds.cpu is "20%", but must be a number`),
	Entry(nil, plugin(descheduler.HighUtilization, "thresholds: {cpu: 101}", ""), "must be from 0 to 100"),
	Entry(nil, plugin(descheduler.LowUtilization, "thresholds: {cpu: 60}, targetThresholds: {cpu: 50}", ""), "lower it to 50"),
	Entry(nil, plugin(descheduler.LowUtilization, "thresholds: {cpu: 20}, targetThresholds: {pods: 50}", ""), "the same resources"),
	Entry(nil, plugin(descheduler.LowUtilization, cpuBand+", evictableNamespaces: {include: [a]}", ""), "use exclude"),
	Entry(nil, plugin(descheduler.LowUtilization, cpuBand+", metricsUtilization: {source: KubernetesMetrics}", ""), "add {source: KubernetesMetrics}"),
	Entry(nil, plugin(descheduler.LowUtilization, cpuBand+", metricsUtilization: {source: Prometheus, prometheus: {query: q}}", "")+providers, "one of MetricResource"),
	Entry(nil, evictor("minPodAge: 5"), "args.minPodAge is 5, but must be a duration"),
	Entry(nil, evictor("ignorePvcPods: true, podProtections: {extraEnabled: [PodsWithoutPDB]}"), "cannot be mixed"),
	Entry(nil, evictor("podProtections: {defaultDisabled: [PodsWithPVC]}"), `defaultDisabled[0] is "PodsWithPVC"`),
	Entry(nil, evictor("priorityThreshold: {name: high, value: 1}"), "are both set"),
	Entry(nil, strategy(descheduler.Duplicates, "thresholdPriorityClassName: low"), `params.thresholdPriorityClassName is "low", but there is no such`),
	Entry(nil, strategy("RemoveAll", ""), `a key of strategies is "RemoveAll"`),
	Entry(nil, strategy(descheduler.PodLifeTime, ""), "strategies.PodLifeTime.params.podLifeTime.maxPodLifeTimeSeconds is missing"),
)

var _ = DescribeTable("what has no effect gets a warning",
	func(text, message string) {
		_, warnings, err := descheduler.Parse([]byte(text), priority)
		Expect(err).NotTo(HaveOccurred())
		Expect(warnings).To(ConsistOf(ContainSubstring(message)))
	},
	EntryDescription("%[2]s"),
	Entry(nil, v1+"ignore-pvc-pods: true", `"ignore-pvc-pods" is ignored; did you mean "ignorePvcPods"?`),
	Entry(nil, v2+"profiles: [{plugin: {}}]", `"profiles[0].plugin" is ignored; did you mean "plugins"?`),
	Entry(nil, v2+"nodeSelector: a\nnodeSelector: b", "appears twice"),
	Entry(nil, v2+"profiles: [{pluginConfig: [{name: RemoveDuplicates}]}]", "list it in plugins.balance.enabled"),
	Entry(nil, v2+"profiles: [{plugins: {filter: {disabled: [DefaultEvictor]}}}]", "DefaultEvictor still runs"),
	Entry(nil, evictor("evictSystemCriticalPods: true, priorityThreshold: {value: 5}"), "priority threshold has no effect"),
	Entry(nil, strategy(descheduler.Duplicates, "thresholdPriority: 5")+"evictSystemCriticalPods: true", "priority threshold has no effect"),
	Entry(nil, strategy(descheduler.NodeTaints, "namespace: {include: [a]}"), `params.namespace" is ignored; did you mean "namespaces"?`),
	Entry(nil, strategy(descheduler.NodeTaints, "includedTaints: [a]"), "includedTaints has no effect"),
	Entry(nil, strategy(descheduler.Duplicates, "labelSelector: {}"), "labelSelector has no effect"),
)

// FuzzParse checks that a policy that parses keeps the promises of its type.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		everything, "{}", strategy(descheduler.FailedPods, "failedPods: {reasons: [Error]}"), evictor("minReplicas: 2, ignorePodsWithoutPDB: true"),
		plugin(descheduler.PodLifeTime, "conditions: [{type: Ready}]", ""), plugin(descheduler.LowUtilization, cpuBand, "") + providers,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, _, err := descheduler.Parse(data, priority)
		if (p == nil) == (err == nil) {
			t.Fatalf("the policy is %v and the error %v", p, err)
		}
		if err != nil {
			return
		}
		if p.Nodes == nil || len(p.Queries()) > 0 && p.Prometheus == nil {
			t.Fatalf("the policy is incomplete: %+v", p)
		}
		for _, rule := range p.Rules {
			measures := rule.Strategy == descheduler.LowUtilization || rule.Strategy == descheduler.HighUtilization
			if rule.Evictor.FitNodes == nil || measures != (rule.Utilization != nil) {
				t.Fatalf("the rule is incomplete: %+v", rule)
			}
			if rule.Evictor.Protects(&corev1.Pod{}, descheduler.Facts{}) == "" {
				t.Fatal("a pod without an owner may be evicted")
			}
		}
	})
}
