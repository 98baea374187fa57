package repair_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/repair"
)

var now = time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func condition(kind, status string, lasted time.Duration) corev1.NodeCondition {
	return corev1.NodeCondition{Type: corev1.NodeConditionType(kind), Status: corev1.ConditionStatus(status), LastTransitionTime: ago(lasted), LastHeartbeatTime: ago(time.Minute)}
}

func silent(c corev1.NodeCondition) corev1.NodeCondition {
	c.LastHeartbeatTime = ago(16 * time.Minute)
	return c
}

var down = condition("Ready", "False", time.Hour)

type cluster struct {
	nodes  []*corev1.Node
	claims []*karpv1.NodeClaim
}

func (c *cluster) add(count int, pool string, conditions ...corev1.NodeCondition) *cluster {
	for range count {
		name := fmt.Sprint(pool, len(c.nodes))
		node, claim := &corev1.Node{}, &karpv1.NodeClaim{}
		node.Name, node.Spec.ProviderID, node.Status.Conditions = name, name, conditions
		claim.Labels, claim.Status.ProviderID = map[string]string{karpv1.NodePoolLabelKey: pool, corev1.LabelTopologyZone: pool}, name
		claim.Spec.NodeClassRef = karpv1.NodeClassReference{Group: awsv1.Group, Kind: awsv1.EC2NodeClassKind}
		c.nodes, c.claims = append(c.nodes, node), append(c.claims, claim)
	}
	return c
}

// outcomes counts the verdicts by cause, of which "" is a repair.
func (c *cluster) outcomes(setting string) map[repair.Cause]int {
	GinkgoHelper()
	var own repair.Triggers
	Expect(own.Set(setting)).To(Succeed())
	counts := map[repair.Cause]int{}
	for _, verdict := range repair.Plan(nodeclass.Cloud, now, own, c.nodes, c.claims, func(zone string) bool { return zone == "shifted" }) {
		Expect(verdict.Claim.Status.ProviderID).To(Equal(verdict.Node.Spec.ProviderID))
		counts[verdict.Cause]++
	}
	return counts
}

type counts = map[repair.Cause]int

var _ = DescribeTable("a condition calls for a repair once it has lasted",
	func(setting, kind, status string, after time.Duration) {
		Expect(new(cluster).add(1, "a", condition(kind, status, after-time.Second)).outcomes(setting)).To(BeEmpty())
		Expect(new(cluster).add(1, "a", condition(kind, status, after)).outcomes(setting)).To(Equal(counts{"": 1}))
	},
	Entry(nil, "", "Ready", "False", 30*time.Minute),
	Entry(nil, "", "Ready", "Unknown", 30*time.Minute),
	Entry(nil, "", "StorageReady", "False", 30*time.Minute),
	Entry(nil, "", "NetworkingReady", "False", 30*time.Minute),
	Entry(nil, "", "KernelReady", "False", 30*time.Minute),
	Entry(nil, "", "ContainerRuntimeReady", "False", 30*time.Minute),
	Entry(nil, "", "AcceleratedHardwareReady", "False", 10*time.Minute),
	Entry(nil, "Ready=Unknown:2h, KernelDeadlock=true:5m", "KernelDeadlock", "True", 5*time.Minute),
	Entry(nil, "Ready=Unknown:2h", "Ready", "Unknown", 2*time.Hour),
	Entry(nil, "Ready=Unknown:2h", "Ready", "False", 30*time.Minute),
)

var _ = DescribeTable("doubtful data",
	func(want counts, conditions ...corev1.NodeCondition) {
		Expect(new(cluster).add(1, "a", conditions...).outcomes("")).To(Equal(want))
	},
	Entry("no conditions", counts{}),
	Entry("no time of transition", counts{}, corev1.NodeCondition{Type: "Ready", Status: "False"}),
	Entry("an agent that does not know", counts{}, condition("KernelReady", "Unknown", time.Hour)),
	Entry("an agent that has stopped", counts{repair.StaleCondition: 1}, silent(condition("KernelReady", "False", time.Hour))),
	Entry("a kubelet that has stopped too", counts{"": 1}, silent(condition("KernelReady", "False", time.Hour)), silent(condition("Ready", "Unknown", time.Hour))),
)

var _ = DescribeTable("the brakes",
	func(c *cluster, want counts) { Expect(c.outcomes("")).To(Equal(want)) },
	Entry("allow a fifth", new(cluster).add(8, "a").add(2, "a", down), counts{"": 2}),
	Entry("round up", new(cluster).add(8, "a").add(3, "a", down), counts{"": 3}),
	Entry("hold a pool with more, and no other", new(cluster).add(7, "a").add(3, "a", down).add(20, "b").add(1, "b", down), counts{repair.PoolUnhealthy: 3, "": 1}),
	Entry("count nodes that are not yet due", new(cluster).add(1, "a", down).add(1, "a", condition("Ready", "Unknown", 0)), counts{repair.PoolUnhealthy: 1}),
	Entry("hold small pools that fail together", new(cluster).add(1, "a", down).add(1, "b", down).add(3, "c"), counts{repair.ClusterUnhealthy: 2}),
	Entry("hold a zone that the cluster is shifted away from", new(cluster).add(1, "shifted", down), counts{repair.ZoneShifted: 1}),
	Entry("judge claims without a pool by the cluster", new(cluster).add(2, "", down).add(8, "a"), counts{"": 2}),
)

var _ = DescribeTable("which claims are repaired",
	func(want int, change func(*cluster)) {
		c := new(cluster).add(1, "a", down)
		change(c)
		Expect(c.outcomes("")).To(HaveLen(want))
	},
	Entry("not another provider's", 0, func(c *cluster) { c.claims[0].Spec.NodeClassRef.Kind = "Other" }),
	Entry("not one that has no instance", 0, func(c *cluster) { c.claims[0].Status.ProviderID, c.nodes[0].Spec.ProviderID = "", "" }),
	Entry("not one with a second Node", 0, func(c *cluster) { c.nodes = append(c.nodes, &corev1.Node{Spec: c.nodes[0].Spec}) }),
	Entry("one whose drain is stuck", 1, func(c *cluster) { c.claims[0].DeletionTimestamp = new(ago(time.Hour)) }),
	Entry("not one whose deadline has passed", 0, func(c *cluster) {
		c.claims[0].DeletionTimestamp = new(ago(time.Hour))
		c.claims[0].Annotations = map[string]string{karpv1.TerminationTimestampAnnotationKey: now.Format(time.RFC3339)}
	}),
)

var _ = DescribeTable("a bad setting is refused",
	func(setting, fix string) {
		Expect(new(repair.Triggers).Set(setting)).To(MatchError(ContainSubstring(fix)))
	},
	Entry(nil, "KernelDeadlock=True", "such as KernelDeadlock=True:10m"),
	Entry(nil, "KernelDeadlock=Yes:1m", "its status"),
	Entry(nil, "=True:1m", "a condition"),
	Entry(nil, "A=True:0s", "above 0"),
	Entry(nil, "Ready=True:1m", "write Ready=False"),
	Entry(nil, "A=True:1m,A=true:2m", "twice"),
)

func FuzzTriggers(f *testing.F) {
	for _, seed := range []string{"", "A=True:1m, example.com/B=unknown:1.5h,", "=:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second repair.Triggers
		if err := first.Set(text); err != nil && len(first) > 0 {
			t.Fatalf("%q set %v despite %v", text, first, err)
		}
		if err := second.Set(first.String()); err != nil || !slices.Equal(first, second) {
			t.Fatalf("%v was read back as %v, with the error %v", first, second, err)
		}
	})
}
