package source_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

const pool = `{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "a"},
	"spec": {"template": {"spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"}}}}}`

func class(conditions string) string {
	return `{"metadata": {"name": "c", "generation": 2}, "spec": {"amiFamily": "AL2"}, "status": {"conditions": [` + conditions + `]}}`
}

func ready(status string, generation int) string {
	return fmt.Sprintf(`{"type": "Ready", "status": %q, "reason": "Why", "message": "private", "observedGeneration": %d}`, status, generation)
}

func list(items ...string) string { return `{"items": [` + strings.Join(items, ",") + `]}` }

// serve starts an API server that answers by path and continue token. An answer is a
// body or a status code. Any other resource is empty, and no optional API is served.
func serve(answers map[string]any) source.Options {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch answer := answers[r.URL.Path+r.URL.Query().Get("continue")].(type) {
		case int:
			w.WriteHeader(answer)
		case string:
			_, _ = fmt.Fprint(w, answer)
		default:
			_, _ = fmt.Fprint(w, "{}")
		}
	}))
	DeferCleanup(server.Close)
	config := clientcmdapi.NewConfig()
	config.CurrentContext, config.Contexts["c"], config.Clusters["c"] = "c", &clientcmdapi.Context{Cluster: "c"}, &clientcmdapi.Cluster{Server: server.URL}
	live := &source.Live{Kubeconfig: filepath.Join(GinkgoT().TempDir(), "kubeconfig")}
	Expect(clientcmd.WriteToFile(*config, live.Kubeconfig)).To(Succeed())
	return source.Options{Provider: offline.Provider{}, Live: live}
}

var _ = Describe("a live cluster", func() {
	const pools, classes = "/apis/karpenter.sh/v1/nodepools", "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"

	DescribeTable("has a class that", func(ctx SpecContext, answers map[string]any, fault string) {
		answers[pools] = list(pool)
		live := serve(answers)
		saved := save(ctx, live)
		for _, options := range []source.Options{live, from(saved), from(save(ctx, from(saved)))} {
			if unusable := load(ctx, options).Cluster.UnusablePools; fault == "" {
				Expect(unusable).To(BeEmpty())
			} else {
				Expect(unusable).To(HaveKeyWithValue("a", `refers to EC2NodeClass "c", which `+fault))
			}
		}
	},
		Entry("launches when it is ready", map[string]any{classes: list(class(ready("True", 2)))}, ""),
		Entry("launches nothing when it is not", map[string]any{classes: list(class(ready("False", 2)))}, "is not ready (Why)"),
		Entry("launches nothing while that is unknown", map[string]any{classes: list(class(ready("Unknown", 2)))}, "is not ready yet"),
		Entry("launches nothing before it has a status", map[string]any{classes: list(class(""))}, "is not ready yet"),
		Entry("launches nothing until an edit is resolved", map[string]any{classes: list(class(ready("True", 1)))}, "is not ready yet"),
		Entry("launches if its controller records no generation", map[string]any{classes: list(class(ready("True", 0)))}, ""),
		Entry("needs no status in v1beta1", map[string]any{classes: http.StatusNotFound, "/apis/karpenter.k8s.aws/v1beta1/ec2nodeclasses": list(class(""))}, ""),
		Entry("is not assumed", map[string]any{}, "does not exist"),
	)

	const firstPage = `{"metadata": {"continue": "+more"}, "items": [{"metadata": {"name": "one"}}]}`

	It("is read to the last page", func(ctx SpecContext) {
		input := load(ctx, serve(map[string]any{"/api/v1/nodes": firstPage, "/api/v1/nodes+more": list(`{"metadata": {"name": "two"}}`)}))
		Expect(input.Cluster.Nodes).To(HaveExactElements(HaveField("Name", "one"), HaveField("Name", "two")))
	})

	DescribeTable("gives no part of itself", func(ctx SpecContext, answers map[string]any, message string) {
		Expect(source.Load(ctx, serve(answers))).Error().To(MatchError(ContainSubstring(message)))
	},
		Entry("when a later page fails", map[string]any{"/api/v1/nodes": firstPage, "/api/v1/nodes+more": http.StatusBadGateway}, "cannot list nodes"),
		Entry("when a kind is forbidden", map[string]any{"/apis/policy/v1/poddisruptionbudgets": http.StatusForbidden}, "you may not list poddisruptionbudgets.policy"),
		Entry("without a CRD", map[string]any{pools: http.StatusNotFound, "/apis/karpenter.sh/v1beta1/nodepools": http.StatusNotFound}, "no CRD for nodepools.karpenter.sh"),
	)
})

var _ = It("saves every kind of the table in each of its versions, and reads it into its field", func(ctx SpecContext) {
	const pod = `"containers": [{"name": "a"}], "template": {"spec": {"containers": [{"name": "a"}]}}`
	for _, kind := range (offline.Provider{}).Kinds() {
		for _, version := range kind.Versions {
			text := fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": "it"}, "spec": {%s}, %[3]s}`, kind.TypeMeta(version).APIVersion, kind.Kind, pod)
			saved := save(ctx, from(text))
			Expect(saved).To(ContainSubstring(`"kind":%q,"metadata":{"name":"it"}`, kind.Kind))
			if kind.Add == nil {
				continue
			}
			cluster := reflect.ValueOf(load(ctx, from(saved)).Cluster).Elem()
			var found []kube.Object
			for field := range reflect.TypeFor[model.Cluster]().Fields() {
				if objects := cluster.FieldByIndex(field.Index); field.Type == reflect.SliceOf(reflect.TypeOf(kind.New())) && objects.Len() > 0 {
					found = append(found, objects.Index(0).Interface().(kube.Object))
				}
			}
			Expect(found).To(ConsistOf(HaveField("GetName()", "it")), "%s %s", kind.Kind, version)
		}
	}
})

var _ = DescribeTable("the region", func(ctx SpecContext, text, given, want string, warnings int) {
	options := from(text)
	options.Region = given
	input := load(ctx, options)
	Expect(input.Prices.Region).To(Equal(want))
	Expect(input.Warnings).To(HaveLen(warnings))
},
	Entry("has a default", `{apiVersion: v1, kind: Node, metadata: {name: a, labels: {team: eu-west-1a}}}`, "", "us-east-1", 0),
	Entry("is that of a pod's zone", zonalPod, "", "eu-west-1", 0),
	Entry("is that of the nodes before that of the pods", zonalPod+"\n---\n"+zonalNode, "", "us-west-2", 0),
	Entry("is as given, with a warning if the input has another", zonalNode, "eu-west-1", "eu-west-1", 1),
)

const (
	zonalPod  = `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}], nodeSelector: {topology.kubernetes.io/zone: eu-west-1a}}}`
	zonalNode = `{apiVersion: v1, kind: Node, metadata: {name: a, labels: {topology.ebs.csi.aws.com/zone: us-west-2b}}}`
)
