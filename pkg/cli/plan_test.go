package cli

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

func TestCLI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "CLI")
}

// No spec may find a real cluster.
var _ = BeforeEach(func() {
	empty := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(os.WriteFile(empty, nil, 0o600)).To(Succeed())
	GinkgoT().Setenv("KUBECONFIG", empty)
	GinkgoT().Setenv("KUBERNETES_SERVICE_HOST", "")
})

const planJSON = "plan -f - --catalog testdata/catalog.json -o json "

// manifests returns a pool with the given requirements, and two pods.
func manifests(requirements, podSpec string) string {
	return `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: general}, spec: {template: {spec: {
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: a}, requirements: [` + requirements + `]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}], ` + podSpec + `}}}}`
}

func run(ctx context.Context, args, stdin string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = Run(ctx, strings.Fields(args), strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

var _ = Describe("stowage", func() {
	It("prints a plan as JSON, with every list present", func(ctx SpecContext) {
		status, stdout, stderr := run(ctx, planJSON+"--now 2026-01-15T12:00:00Z", manifests("", ""))
		Expect(status).To(Equal(0))
		Expect(stderr).To(BeEmpty())
		var fields map[string]any
		Expect(json.Unmarshal([]byte(stdout), &fields)).To(Succeed())
		for _, list := range []string{"place", "remove", "evict", "unschedulable", "blocked"} {
			Expect(fields).To(HaveKeyWithValue(list, []any{}))
		}
		Expect(fields).To(HaveKeyWithValue("launch", ConsistOf(HaveKeyWithValue("pods", ConsistOf("default/web-0", "default/web-1")))))
		Expect(fields).To(HaveKeyWithValue("warnings", ConsistOf(ContainSubstring(`EC2NodeClass "a" is not in the input`))))
		Expect(fields).To(HaveKeyWithValue("hourlyCost", 0.1))
		Expect(fields).NotTo(HaveKey("prices"))
	})

	const (
		twoTypes = "{key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}"
		apart    = `affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
			{weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}}]}}`
	)
	DescribeTable("follows the policies",
		func(ctx SpecContext, flags, input string, wantStatus, nodes int) {
			status, stdout, _ := run(ctx, planJSON+flags, input)
			var result simulator.Result
			Expect(json.Unmarshal([]byte(stdout), &result)).To(Succeed())
			Expect(result.Launch).To(HaveLen(nodes))
			Expect(status).To(Equal(wantStatus))
		},
		Entry("preferences count by default", "", manifests("", apart), 0, 2),
		Entry("preferences can be ignored", "--preference-policy ignore", manifests("", apart), 0, 1),
		Entry("minValues is strict by default", "", manifests(twoTypes, ""), 2, 0),
		Entry("minValues can give way", "--min-values-policy BestEffort", manifests(twoTypes, ""), 0, 1),
	)

	DescribeTable("exits with 1 and prints no plan",
		func(ctx SpecContext, args, message string) {
			status, stdout, stderr := run(ctx, args, manifests("", ""))
			Expect(status).To(Equal(1))
			Expect(stdout).To(BeEmpty())
			Expect(stderr).To(And(HavePrefix("error: "), ContainSubstring(message)))
		},
		Entry(nil, "plna", "Did you mean"),
		Entry(nil, "plan", "with -f"),
		Entry(nil, "plan --context gone", `context "gone" does not exist`),
		Entry(nil, "plan --kubeconfig gone.yaml", "gone.yaml"),
		Entry(nil, "plan -f - --context prod", "leave out one of them"),
		Entry(nil, "plan a.yaml", "put -f before"),
		Entry(nil, "plan -f gone.yaml", "cannot read gone.yaml"),
		Entry(nil, "plan -f - -o yaml", "must be table or json"),
		Entry(nil, "plan -f - --now today", "must be a time"),
		Entry(nil, "plan -f - --catalog gone.json", "gone.json"),
		Entry(nil, planJSON+"--region us-east-1", "either the file or a region"),
		Entry(nil, "plan -f - --min-saving 1", "no effect without --disrupt"),
		Entry(nil, "plan -f - --disrupt --min-saving -1", "0 or more dollars"),
		Entry(nil, "plan -f - --disrupt --min-saving NaN", "0 or more dollars"),
		Entry(nil, "plan -f - --disrupt --expiry-grace-period -1h", "0s or more"),
		Entry(nil, "plan -f - --disrupt --feature-gates SpotToSpotConsolidation", "Name=true or Name=false"),
	)

	It("prints its version", func(ctx SpecContext) {
		status, stdout, _ := run(ctx, "version", "")
		Expect(status).To(Equal(0))
		Expect(stdout).To(HavePrefix("stowage " + version.Version + " (commit " + version.Commit))
	})
})

var _ = Describe("the table", func() {
	table := func(result simulator.Result) string {
		var out strings.Builder
		Expect(writePage(&out, func(p *page) { p.plan(&result, false) })).To(Succeed())
		return out.String()
	}

	It("shows every part of a plan", func() {
		Expect(table(simulator.Result{
			Prices: &simulator.Prices{Region: "us-west-2", Date: "2025-05-28", SpotEstimated: true},
			Plan: plan.Plan{
				Launch: []plan.Launch{{Name: "general-1", NodePool: "general", Pods: []string{"a/1", "a/2"},
					Offering: plan.Offering{InstanceType: "m5.large", Zone: "us-west-2a", CapacityType: "spot", HourlyPrice: 0.04}}},
				Place:         []plan.Placement{{Node: "node-1", Pods: []string{"b/1", "b/2", "b/3", "b/4", "b/5"}}},
				Unschedulable: []plan.Unschedulable{{Pod: "c/1", Reason: "Too big"}, {Pod: "d/1", Reason: "No zone"}, {Pod: "c/2", Reason: "Too big"}},
				Warnings:      []string{"100% odd\x1b[2J"},
				HourlyCost:    0.04, LowerBound: 0.03,
			},
		})).To(Equal(`Launch 1 node for 2 pods:
  NODE       POOL     TYPE      ZONE        CAPACITY  $/HOUR  PODS
  general-1  general  m5.large  us-west-2a  spot      0.0400  2

Place 5 pods on 1 existing node:
  NODE    PODS
  node-1  b/1, b/2, b/3 and 2 more

No place for 3 pods:
  c/1, c/2
    Too big
  d/1
    No zone

Warnings:
  - 100% odd [2J

New nodes cost $0.0400 an hour, or $29.20 a month.
No plan for these pods costs under $0.0300 an hour, so at most $7.30 a month (25.0%) could still be saved.
Prices are for Linux in us-west-2 as of 2025-05-28, without disks and traffic.
Spot prices are estimates: the real ones differ by zone and change often.
`))
	})

	It("says when there is nothing to do", func() {
		Expect(table(simulator.Result{})).To(Equal("No pod is waiting for a node.\n\nNo new nodes, so no new cost.\n"))
	})

	It("says when a plan is at the floor", func() {
		Expect(table(simulator.Result{Plan: plan.Plan{Launch: []plan.Launch{{}}, HourlyCost: 1, LowerBound: 1}})).To(HaveSuffix("No plan for these pods costs less.\n"))
	})
})
