package cli

import (
	"context"
	"encoding/json"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	clusterFile = "testdata/cluster.yaml"
	// firstSnapshot is as the first release wrote it. It is never to be written again.
	firstSnapshot = "testdata/snapshot-v1.json"
)

func succeed(ctx context.Context, args, stdin string) string {
	GinkgoHelper()
	status, stdout, stderr := run(ctx, args, stdin)
	Expect(stderr).To(BeEmpty())
	Expect(status).To(BeZero())
	return stdout
}

// planOf returns a round of disruption, without the time that it took.
func planOf(ctx context.Context, args, stdin string) (result plan.Plan) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(succeed(ctx, "plan --disrupt --eviction-cost 0s -o json "+args, stdin)), &result)).To(Succeed())
	result.SolveSeconds = 0
	return result
}

var _ = Describe("a snapshot", func() {
	fixture := func() string { return string(lo.Must(os.ReadFile(firstSnapshot))) }

	It("of files gives their plan, and has nothing private", func(ctx SpecContext) {
		saved := succeed(ctx, "snapshot -f "+clusterFile, "")
		Expect(saved).NotTo(ContainSubstring("private"))
		Expect(planOf(ctx, "-f -", saved)).To(Equal(planOf(ctx, "-f "+clusterFile, "")))
	})

	It("keeps workloads that have no pods yet", func(ctx SpecContext) {
		const args = "plan -o json -f "
		_, direct, _ := run(ctx, args+"../../examples", "")
		_, replayed, _ := run(ctx, args+"-", succeed(ctx, "snapshot -f ../../examples", ""))
		before, _, _ := strings.Cut(direct, `"solveSeconds"`)
		Expect(before).To(ContainSubstring(`"instanceType"`))
		Expect(replayed).To(HavePrefix(before))
	})

	It("names a misspelt field that it drops", func(ctx SpecContext) {
		_, _, stderr := run(ctx, "snapshot -f -", manifests("", "nodeSelecter: {a: b}"))
		Expect(stderr).To(MatchRegexp(`warning: standard input:4: document 2: .*nodeSelecter`))
	})

	It("of the first format opens whole, at the time at which it was taken", func(ctx SpecContext) {
		round := planOf(ctx, "-f "+firstSnapshot, "")
		Expect(round.Warnings).To(BeEmpty())
		Expect(round.Launch).To(ContainElement(And(HaveField("Zone", "us-west-2c"), HaveField("Pods", ConsistOf("default/web-waiting")))))
		Expect(round.Blocked).To(ContainElement(And(HaveField("Node", "three"), HaveField("Cause", plan.HoldPDB))))
		result := savingsOf(ctx, "-f "+firstSnapshot, "")
		Expect(result.Time.Format("2006-01-02 15:04")).To(Equal("2026-01-15 12:00"))
		Expect(result.Before).To(HaveExactElements(HaveField("CPU", 0.15), HaveField("CPU", 0.9), HaveField("CPU", 0.15)))
	})

	DescribeTable("gives the same plan when it is saved", func(ctx SpecContext, save func(string) string) {
		Expect(planOf(ctx, "-f -", save(fixture()))).To(Equal(planOf(ctx, "-f "+firstSnapshot, "")))
	},
		Entry("by PowerShell", func(text string) string {
			return lo.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n")))
		}),
		Entry("with a byte order mark", func(text string) string { return "\ufeff" + text }),
		Entry("as YAML", func(text string) string { return string(lo.Must(yaml.JSONToYAML([]byte(text)))) }),
	)

	DescribeTable("is refused", func(ctx SpecContext, edit func(string) string, message string) {
		status, _, stderr := run(ctx, "plan -f -", edit(fixture()))
		Expect(status).To(Equal(1))
		Expect(stderr).To(ContainSubstring(message))
	},
		Entry("in a later format", func(text string) string { return strings.Replace(text, "stowage.sh/v1", "stowage.sh/v2", 1) }, "upgrade stowage"),
		Entry("with a bad time", func(text string) string { return strings.Replace(text, "15T12", "15 12", 1) }, "takenAt must be a time"),
		Entry("if it is cut short", func(text string) string { return text[:len(text)/2] }, "invalid YAML or JSON"),
		Entry("beside another", func(text string) string { return text + text }, "one at a time"),
	)
})
