package e2e_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
)

var _ = Describe("The chart", Label("long"), func() {
	It("names in its alerts and dashboard only series that the controller serves", func(ctx context.Context) {
		By("launching two nodes beside a pod that fits none, keeping one, and removing the other")
		s := newSceneWith(ctx, "monitored", func(pool *karpv1.NodePool) {
			pool.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100")}
		})
		web := s.deploy(ctx, "web", 2, antiAffinity(corev1.LabelHostname), func(t *corev1.PodTemplateSpec) {
			t.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("100Mi")
		})
		s.settle(ctx, 2)
		s.deploy(ctx, "huge", 1, requesting(corev1.ResourceCPU, "50"))
		patch(ctx, web, `{"spec":{"replicas":1}}`)
		pool := &karpv1.NodePool{}
		pool.Name = s.name
		patch(ctx, pool, `{"spec":{"disruption":{"consolidateAfter":"0s","budgets":[{"nodes":"1"}]}}}`)

		queries := chartQueries()
		Eventually(ctx, func(g Gomega) {
			served := servedSeries(ctx, g)
			g.Expect(lo.FlatMap(queries, func(query string, _ int) []string { return unserved(query, served) })).To(BeEmpty())
		}).WithTimeout(patience).WithPolling(time.Second).Should(Succeed())

		By("finding each of Stowage's metrics in the reference")
		reference := readFile("docs/reference/metrics.md")
		kinds := regexp.MustCompile(`^operator_[a-z0-9]+`)
		families := regexp.MustCompile(`(?m)^# TYPE ((?:stowage|karpenter|descheduler|operator|aws_sdk_go|client_go)_\w+)`).FindAllStringSubmatch(servedSeries(ctx, Default), -1)
		Expect(families).NotTo(BeEmpty())
		Expect(lo.FilterMap(families, func(match []string, _ int) (string, bool) {
			return match[1], !strings.Contains(reference, "| `"+kinds.ReplaceAllString(match[1], "operator_<kind>")+"` |")
		})).To(BeEmpty(), "run `make generate-docs`")
	})

	It("lets the controller reserve a node for a pod, but not change the labels that select it", func(ctx context.Context) {
		s := newScene(ctx, "admitted")
		s.deploy(ctx, "web", 1)
		pod := s.settle(ctx, 1).Pods[0].DeepCopy()
		Expect(pod.Spec.Tolerations).To(ContainElement(HaveField("Key", "stowage.sh/reserved")))

		config := rest.CopyConfig(box.ControlPlane.Config)
		config.Impersonate.UserName = "system:serviceaccount:" + sandbox.Namespace + ":stowage"
		account, err := client.New(config, client.Options{})
		Expect(err).NotTo(HaveOccurred())
		relabel := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"app":"other"}}}`))
		Expect(account.Patch(ctx, pod, relabel)).To(MatchError(ContainSubstring("Stowage may only change pod-template-hash")))
	})
})

func readFile(path string) string {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join(root, path))
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// chartQueries returns the PromQL of every alert and panel.
func chartQueries() (queries []string) {
	GinkgoHelper()
	type holder struct{ Rules, Targets []struct{ Expr string } }
	var files struct{ Groups, Panels []holder }
	Expect(yaml.Unmarshal([]byte(readFile("charts/stowage/files/alerts.yaml")), &files)).To(Succeed())
	Expect(json.Unmarshal([]byte(readFile("charts/stowage/files/dashboard.json")), &files)).To(Succeed())
	Expect(files).To(And(HaveField("Groups", Not(BeEmpty())), HaveField("Panels", Not(BeEmpty()))))
	for _, h := range append(files.Groups, files.Panels...) {
		for _, query := range append(h.Rules, h.Targets...) {
			queries = append(queries, query.Expr)
		}
	}
	return queries
}

func servedSeries(ctx context.Context, g Gomega) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, controller.MetricsURL, nil)
	g.Expect(err).NotTo(HaveOccurred())
	response, err := http.DefaultClient.Do(request)
	g.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	g.Expect(err).NotTo(HaveOccurred())
	return string(text)
}

var (
	// Each of the chart's selectors starts with the job, which Prometheus adds.
	seriesSelector = regexp.MustCompile(`(\w+)\{job="[^"]+",?([^}]*)\}`)
	groupingClause = regexp.MustCompile(`by \(([^)]+)\)`)
	metricName     = regexp.MustCompile(`\b(stowage|karpenter|descheduler|operator|controller)_\w+`)
)

// unserved returns the selectors of a query for which no series has the name, the
// label values, and the labels that the query groups by.
func unserved(query, served string) (missing []string) {
	missing = metricName.FindAllString(seriesSelector.ReplaceAllString(query, ""), -1)
	var grouped []string
	for _, clause := range groupingClause.FindAllStringSubmatch(query, -1) {
		grouped = append(grouped, lo.Map(strings.Split(clause[1], ", "), func(label string, _ int) string { return label + `="` })...)
	}
	for _, selector := range seriesSelector.FindAllStringSubmatch(query, -1) {
		wanted := append(lo.Compact(strings.Split(selector[2], ",")), grouped...)
		if !lo.SomeBy(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(served, -1), func(series string) bool {
			return lo.EveryBy(wanted, func(label string) bool {
				return strings.Contains(series, "{"+label) || strings.Contains(series, ","+label)
			})
		}) {
			missing = append(missing, selector[0])
		}
	}
	return missing
}
