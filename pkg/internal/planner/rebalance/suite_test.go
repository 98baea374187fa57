package rebalance_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func TestRebalance(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Rebalance")
}

// Each of these is a plugin with its arguments.
const (
	taints       = "RemovePodsViolatingNodeTaints {}"
	affinity     = "RemovePodsViolatingNodeAffinity {nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution, preferredDuringSchedulingIgnoredDuringExecution]}"
	antiAffinity = "RemovePodsViolatingInterPodAntiAffinity {}"
	spreads      = "RemovePodsViolatingTopologySpreadConstraint {constraints: [DoNotSchedule, ScheduleAnyway]}"
	duplicates   = "RemoveDuplicates {}"
	low          = "LowNodeUtilization {thresholds: {cpu: 20}, targetThresholds: {cpu: 50}}"
	high         = "HighNodeUtilization {thresholds: {cpu: 20}}"
)

// rules returns a policy of plugins, and of top-level fields, which have a colon in their first word.
func rules(entries ...string) rebalance.Options {
	var top, config, deschedule, balance []string
	for _, entry := range entries {
		name, args, _ := strings.Cut(entry, " ")
		switch {
		case strings.HasSuffix(name, ":"):
			top = append(top, entry)
			continue
		case strings.Contains(name, "Spread") || strings.Contains(name, "Utilization") || name == "RemoveDuplicates":
			balance = append(balance, name)
		case name != "DefaultEvictor":
			deschedule = append(deschedule, name)
		}
		config = append(config, fmt.Sprintf("{name: %s, args: %s}", name, args))
	}
	text := fmt.Sprintf("apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n%s\nprofiles: [{name: main, pluginConfig: [%s], plugins: {deschedule: {enabled: [%s]}, balance: {enabled: [%s]}}}]",
		strings.Join(top, "\n"), strings.Join(config, ","), strings.Join(deschedule, ","), strings.Join(balance, ","))
	parsed, _, err := descheduler.Parse([]byte(text), func(string) (int32, bool) { return 0, false })
	return rebalance.Options{Policy: lo.Must(parsed, err)}
}

func roundOf(options rebalance.Options, cluster *model.Cluster) *plan.Plan {
	return disrupt.Plan(context.Background(), cluster, disrupt.Options{MinSaving: disrupt.DefaultMinSaving, ExpiryGrace: disrupt.DefaultExpiryGrace, Rebalancing: options})
}

// confirm has the independent checker judge a plan, with the evicted pods as pending.
func confirm(cluster *model.Cluster, result *plan.Plan) error {
	after := *cluster
	after.Pods = lo.FilterMap(cluster.Pods, func(pod *corev1.Pod, _ int) (*corev1.Pod, bool) {
		if !slices.ContainsFunc(result.Evict, func(e plan.Eviction) bool { return e.Pod == kube.PodKey(pod) }) {
			return pod, true
		}
		successor := pod.DeepCopy()
		successor.Spec.NodeName = ""
		return successor, !kube.Finished(pod)
	})
	return Check(&after, result)
}

func round(options rebalance.Options, objects ...any) *plan.Plan {
	GinkgoHelper()
	cluster := Cluster(objects...)
	result := roundOf(options, cluster)
	Expect(confirm(cluster, result)).To(Succeed())
	return result
}

// routes lists "app from>to" for each eviction. A new node is named by its zone.
func routes(result *plan.Plan) []string {
	return lo.Map(result.Evict, func(e plan.Eviction, _ int) string {
		app, _, _ := strings.Cut(strings.TrimPrefix(e.Pod, "default/"), "-")
		if launch, found := lo.Find(result.Launch, func(l plan.Launch) bool { return l.Name == e.To }); found {
			return fmt.Sprintf("%s %s>new %s", app, e.From, launch.Zone)
		}
		return fmt.Sprintf("%s %s>%s", app, e.From, e.To)
	})
}

// running returns that many replicas of app on node.
func running(count int, app, node string, options ...PodOption) []*corev1.Pod {
	return lo.Times(count, func(i int) *corev1.Pod {
		return With(Pod(fmt.Sprintf("%s-%s-%d", app, node, i), Labelled("app", app), OwnedBy("ReplicaSet", app), On(node), Size("100m", "128Mi")), options...)
	})
}

func node(name, zone string, edits ...func(*corev1.Node)) *corev1.Node {
	return Node(name, nil, "m5.xlarge", zone, edits...)
}

func tainted(key string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func neverConsolidating(pool *karpv1.NodePool) { pool.Spec.Disruption.ConsolidateAfter = karpv1.Never }
