package chart_test

import (
	"context"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stowage-sh/stowage/test/sandbox"
)

var _ = DescribeTable("every CRD forbids Helm, Argo CD and Flux to delete it",
	func(ctx context.Context, args []string, syncOptions string) {
		all, err := sandbox.Decode(strings.NewReader(must(ctx, "helm", append([]string{"template", "stowage", "--include-crds"}, args...)...)))
		Expect(err).NotTo(HaveOccurred())
		annotations := lo.FilterMap(all, func(object *unstructured.Unstructured, _ int) (map[string]string, bool) {
			return object.GetAnnotations(), object.GetKind() == "CustomResourceDefinition"
		})
		Expect(annotations).To(And(HaveLen(len(lo.Must(filepath.Glob(chart+"/crds/*.yaml")))), HaveEach(And(
			HaveKeyWithValue("helm.sh/resource-policy", "keep"),
			HaveKeyWithValue("argocd.argoproj.io/sync-options", syncOptions),
			HaveKeyWithValue("kustomize.toolkit.fluxcd.io/prune", "disabled"),
		))))
	},
	Entry("in the controller's chart", []string{chart, named}, "Prune=false,Delete=false"),
	Entry("in the CRD chart", []string{crdChart}, "Prune=false,Delete=false"),
	Entry("whatever the values say, although other sync options are kept", []string{crdChart, "--set-json", `additionalAnnotations={
		"helm.sh/resource-policy": "delete", "kustomize.toolkit.fluxcd.io/prune": "enabled",
		"argocd.argoproj.io/sync-options": "Prune=true, ServerSideApply=true,Delete=confirm"}`}, "Prune=false,Delete=false,ServerSideApply=true"),
)
