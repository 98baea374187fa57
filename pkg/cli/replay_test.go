package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/replay/world"
)

// replayOf returns the figures and the events of a timeline.
func replayOf(ctx context.Context, args, stdin string) (result replayResult, events []world.Event) {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "events")
	Expect(json.Unmarshal([]byte(succeed(ctx, "replay -o json --events "+path+" "+args, stdin)), &result)).To(Succeed())
	for line := range strings.Lines(string(lo.Must(os.ReadFile(path)))) {
		var event world.Event
		Expect(json.Unmarshal([]byte(line), &event)).To(Succeed())
		events = append(events, event)
	}
	return result, events
}

// timelineOf has a pool of m5.large nodes, the given lines, and an end after half an hour.
func timelineOf(capacityType string, lines ...string) string {
	return `{"at": 0, "apply": {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": {"template": {"spec": {` +
		`"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}, "requirements": [` +
		`{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]}, ` +
		`{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["` + capacityType + `"]}]}}}}}` + "\n" + strings.Join(append(lines, `{"at": 1800}`), "\n")
}

func applyWeb(at, replicas int, image string) string {
	return fmt.Sprintf(`{"at": %d, "apply": {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": %d, `+
		`"selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": {"labels": {"app": "web"}}, `+
		`"spec": {"containers": [{"name": "a", "image": %q, "resources": {"requests": {"cpu": "1"}}}]}}}}}`, at, replicas, image)
}

func endsOf(events []world.Event) map[world.Cause]int {
	return lo.CountValues(lo.Compact(lo.Map(events, func(event world.Event, _ int) world.Cause { return event.Cause })))
}

var _ = Describe("stowage replay", func() {
	It("bills a node from its launch until after its last pod has ended", func(ctx SpecContext) {
		result, events := replayOf(ctx, "-f - --eviction-cost 0s", timelineOf("on-demand", applyWeb(0, 1, "a"),
			`{"at": 600, "delete": {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}}`))
		Expect(events).To(HaveExactElements(
			HaveField("Owner", "web"), HaveField("Offering.InstanceType", "m5.large"), HaveField("At", BeNumerically("~", 62, 2)),
			And(HaveField("At", 610.0), HaveField("Cause", world.ScaledDown)), HaveField("At", BeNumerically("~", 650, 10)),
		))
		Expect(result.Cost).To(BeNumerically("~", 0.096*(events[4].At-events[1].At)/3600, 1e-4))
		Expect(result.Waits.Longest).To(BeNumerically("~", events[2].At, 0.01))
	})

	It("rolls out and scales down without an eviction", func(ctx SpecContext) {
		_, events := replayOf(ctx, "-f -", timelineOf("on-demand", applyWeb(0, 4, "a"), applyWeb(300, 4, "b"), applyWeb(1200, 1, "b")))
		Expect(endsOf(events)).To(Equal(map[world.Cause]int{world.RolledOut: 4, world.ScaledDown: 3}))
	})

	It("gives equal output for equal input, and other interruptions for another seed", func(ctx SpecContext) {
		play := func(seed int) []any {
			result, events := replayOf(ctx, fmt.Sprint("-f - --interruption-rate 50 --seed ", seed), timelineOf("spot", applyWeb(0, 6, "a"), applyWeb(900, 3, "b")))
			Expect(result.Launches).To(BeNumerically(">", 6))
			return []any{result, events}
		}
		Expect(play(1)).To(And(Equal(play(1)), Not(Equal(play(2)))))
	})

	It("sets what was recorded beside its own figures, also if the file is cut off", func(ctx SpecContext) {
		text := timelineOf("on-demand",
			`{"at": 0, "observed": {"launch": "a", "instanceType": "m5.xlarge", "zone": "us-east-1a", "capacityType": "on-demand", "inherited": true}}`,
			`{"at": 450, "observed": {"evict": "default/a"}}`, `{"at": 900, "observed": {}}`)
		result, _ := replayOf(ctx, "-f -", strings.TrimSuffix(text, "00}"))
		Expect(result.Recorded).To(And(HaveField("Cost", 0.048), HaveField("Evictions", 1), HaveField("Launches", 0)))
		Expect(result.Warnings).To(ContainElement(ContainSubstring("cut off")))
	})

	It("sweeps the eviction cost, in a table and on a page that has no script", func(ctx SpecContext) {
		text := timelineOf("on-demand", applyWeb(0, 2, "a"))
		Expect(succeed(ctx, "replay -f - --sweep 3h", text)).To(MatchRegexp(`(?s)Eviction cost 42m0s +\$0.10 +0 +2\n +Eviction cost 3h0m0s .*In 30m0s, Stowage would have cost \$0.10`))
		page := succeed(ctx, "replay -f - --sweep 3h -o html", text)
		Expect(strings.Count(page, "<polyline")).To(Equal(5))
		Expect(page).NotTo(Or(ContainSubstring("<script"), ContainSubstring("NaN")))
	})

	DescribeTable("refuses bad input", func(ctx SpecContext, args, stdin, message string) {
		status, _, stderr := run(ctx, "replay "+args, stdin)
		Expect(status).To(Equal(1))
		Expect(stderr).To(ContainSubstring(message))
	},
		Entry(nil, "", "", "give a timeline with -f"),
		Entry(nil, "-f - --eviction-cost -1s", "", "0s or more"),
		Entry(nil, "-f - --sweep -1s", "", "0s or more"),
		Entry(nil, "-f -", "", "has no length"),
		Entry(nil, "-f -", `{"at": 1, "format": "stowage.sh/v2"}`, "upgrade stowage"),
		Entry(nil, "-f -", "kind: NodePool\n", ":1: the line is not a JSON object"),
		Entry(nil, "-f -", `{"at": 1e9}`, "may last 31 days"),
		Entry(nil, "-f -", timelineOf("spot", applyWeb(9, 1, "a"), applyWeb(8, 1, "a")), ":3: at is 8, which is before 9"),
		Entry(nil, "-f -", timelineOf("spot", applyWeb(0, 200_000, "a")), "the limit is 150000"),
	)
})
