package chart_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var _ = Describe("monitoring", func() {
	var all objects
	BeforeEach(func(ctx context.Context) {
		all = render(ctx, "karpenter", karpenterValues, everything, "--api-versions=monitoring.coreos.com/v1")
	})
	save := func(path string, content any) string {
		GinkgoHelper()
		text, err := yaml.Marshal(content)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(path, text, 0o600)).To(Succeed())
		return path
	}

	It("scrapes the Service's port as the values say", func() {
		service, monitor := typed[corev1.Service](all, "Service/karpenter"), all["ServiceMonitor/karpenter"]
		Expect(service.Spec.Ports).To(ConsistOf(HaveField("Name", "http-metrics")))
		Expect(service.Labels).To(And(HaveKeyWithValue("app.kubernetes.io/name", "karpenter"), HaveKeyWithValue("app.kubernetes.io/instance", "karpenter")))
		Expect(monitor.GetLabels()).To(HaveKeyWithValue("release", "prometheus"))
		Expect(yaml.Marshal(monitor.Object["spec"])).To(MatchYAML(`{
			selector: {matchLabels: {app.kubernetes.io/name: karpenter, app.kubernetes.io/instance: karpenter}}, sampleLimit: 1000000,
			endpoints: [{port: http-metrics, path: /metrics, interval: 15s, metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]}]}`))
	})

	It("has alerts that fire on their faults, and only then", func(ctx context.Context) {
		dir := GinkgoT().TempDir()
		save(filepath.Join(dir, "rules.yaml"), all["PrometheusRule/karpenter"].Object["spec"])
		Expect(os.CopyFS(dir, os.DirFS("testdata"))).To(Succeed())
		Expect(must(ctx, "promtool", "test", "rules", filepath.Join(dir, "alert-cases.yaml"))).To(ContainSubstring("SUCCESS"))
	})

	It("has a dashboard whose queries parse", func(ctx context.Context) {
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		Expect(json.Unmarshal([]byte(typed[corev1.ConfigMap](all, "ConfigMap/karpenter-dashboard").Data["karpenter.json"]), &dashboard)).To(Succeed())
		var rules []map[string]string
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				rules = append(rules, map[string]string{"record": "panel" + strconv.Itoa(len(rules)), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")})
			}
		}
		Expect(rules).NotTo(BeEmpty())
		groups := map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}}
		Expect(must(ctx, "promtool", "check", "rules", save(filepath.Join(GinkgoT().TempDir(), "rules.yaml"), groups))).To(ContainSubstring("SUCCESS"))
	})
})
