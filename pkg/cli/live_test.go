package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// create applies manifests strictly, with their status.
func create(ctx context.Context, kube client.Client, text string) {
	GinkgoHelper()
	for document := range strings.SplitSeq(text, "\n---\n") {
		var list unstructured.UnstructuredList
		Expect(list.UnmarshalJSON(lo.Must(yaml.YAMLToJSON([]byte(document))))).To(Succeed())
		if list.GetKind() != "List" {
			list.Items = []unstructured.Unstructured{{Object: list.Object}}
		}
		for _, object := range list.Items {
			status := object.Object["status"]
			Expect(kube.Create(ctx, &object, client.FieldValidation("Strict"))).To(Succeed())
			if object.GetKind() == "Node" {
				// Admission has tainted it as not ready.
				unstructured.RemoveNestedField(object.Object, "spec", "taints")
				Expect(kube.Update(ctx, &object)).To(Succeed())
			}
			if object.Object["status"] = status; status != nil {
				Expect(kube.Status().Update(ctx, &object)).To(Succeed())
			}
		}
	}
}

var _ = Describe("a live cluster", Label("server"), Ordered, func() {
	var (
		env        *envtest.Environment
		kube       client.Client
		kubeconfig string
		mu         sync.Mutex
		requests   []string
		fronts     []*httptest.Server
	)
	// front records each request that a user makes of the API server.
	front := func(config *rest.Config) string {
		proxy := httputil.NewSingleHostReverseProxy(lo.Must(url.Parse(config.Host)))
		proxy.Transport = lo.Must(rest.TransportFor(config))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			requests = append(requests, r.Method+" "+r.URL.String())
			mu.Unlock()
			proxy.ServeHTTP(w, r)
		}))
		DeferCleanup(server.Close)
		fronts = append(fronts, server)
		return server.URL
	}

	BeforeAll(func() {
		env = &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute}
		DeferCleanup(env.Stop)
		admin, err := env.Start()
		Expect(err).NotTo(HaveOccurred())
		kube = lo.Must(client.New(admin, client.Options{}))
		stranger := rest.AnonymousClientConfig(admin)
		stranger.BearerToken = "expired"
		closed := httptest.NewServer(nil)
		closed.Close()

		config := clientcmdapi.NewConfig()
		config.CurrentContext = "admin"
		for name, server := range map[string]string{
			"admin": front(admin), "stranger": front(stranger), "closed": closed.URL,
			"reader": front(lo.Must(env.AddUser(envtest.User{Name: "reader"}, admin)).Config()),
		} {
			config.Clusters[name], config.Contexts[name] = &clientcmdapi.Cluster{Server: server}, &clientcmdapi.Context{Cluster: name}
		}
		kubeconfig = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		Expect(clientcmd.WriteToFile(*config, kubeconfig)).To(Succeed())
	})
	JustBeforeEach(func() { GinkgoT().Setenv("KUBECONFIG", kubeconfig) })

	DescribeTable("that cannot be read says why", func(ctx SpecContext, args, message string) {
		status, stdout, stderr := run(ctx, args, "")
		Expect(status).To(Equal(1))
		Expect(stdout).To(BeEmpty())
		Expect(stderr).To(MatchRegexp(message))
	},
		Entry(nil, "plan", "has no CRD for nodepools.karpenter.sh, ec2nodeclasses.karpenter.k8s.aws, nodeclaims.karpenter.sh;"),
		Entry(nil, "snapshot --context reader", "you may not list .*pods, .*poddisruptionbudgets.policy, .*the verb list"),
		Entry(nil, "record --context reader", "(?s)cannot list .* that you may list and watch them"),
		Entry(nil, "savings --context stranger", "does not accept your credentials"),
		Entry(nil, "plan --context closed", "connection refused\n.*check the connection"),
	)

	Context("with nodes and pods", func() {
		BeforeAll(func(ctx SpecContext) {
			_, err := envtest.InstallCRDs(env.Config, envtest.CRDInstallOptions{Paths: []string{"../../charts/stowage/crds"}, ErrorIfPathMissing: true})
			Expect(err).NotTo(HaveOccurred())
			create(ctx, kube, string(lo.Must(os.ReadFile(clusterFile))))
			// These fill the first page, so that the pods that count are on the second.
			for i := range 500 {
				Expect(kube.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("gated-", i)}, Spec: corev1.PodSpec{
					Containers: []corev1.Container{{Name: "a", Image: "a"}}, SchedulingGates: []corev1.PodSchedulingGate{{Name: "wait"}},
				}})).To(Succeed())
			}
		})

		It("gives the plan of the manifests that it was made from", func(ctx SpecContext) {
			live := planOf(ctx, "--descheduler-policy default/policy", "")
			Expect(live.Remove).NotTo(BeEmpty())
			Expect(live).To(Equal(planOf(ctx, "-f "+clusterFile, "")))
		})

		It("is only read, in pages, even by an administrator", func(ctx SpecContext) {
			mu.Lock()
			requests = nil
			mu.Unlock()
			for _, args := range []string{"plan --disrupt", "savings", "snapshot --descheduler-policy policy"} {
				succeed(ctx, args, "")
			}
			mu.Lock()
			defer mu.Unlock()
			Expect(requests).To(HaveEach(MatchRegexp(`^GET (.*limit=500|/apis/[^/]+/v1\w+\?|/api/v1/namespaces/default/configmaps/policy)`)))
			Expect(requests).To(ContainElement(HavePrefix("GET /api/v1/pods?continue=")))
			Expect(requests).NotTo(ContainElement(ContainSubstring("secrets")))
		})

		It("needs no verb but list, and takes --kubeconfig before KUBECONFIG", func(ctx SpecContext) {
			Expect(kube.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader"},
				Rules: []rbacv1.PolicyRule{{Verbs: []string{"list"}, APIGroups: []string{"*"}, Resources: []string{"*"}}}})).To(Succeed())
			Expect(kube.Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "reader"},
				RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "reader"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "reader"}}})).To(Succeed())
			GinkgoT().Setenv("KUBECONFIG", filepath.Join(GinkgoT().TempDir(), "none"))
			Eventually(func() string {
				_, stdout, stderr := run(ctx, "savings --context reader --kubeconfig "+kubeconfig, "")
				return stdout + stderr
			}, "20s").Should(ContainSubstring("Stowage would save $210.24 a month"))
		})

		It("replays from its snapshot, which has nothing private", func(ctx SpecContext) {
			saved := succeed(ctx, "snapshot --descheduler-policy default/policy", "")
			Expect(saved).To(And(ContainSubstring("RemovePodsViolatingNodeTaints"), Not(ContainSubstring("private")), Not(ContainSubstring("managedFields"))))
			Expect(planOf(ctx, "-f -", saved)).To(Equal(planOf(ctx, "--descheduler-policy default/policy", "")))
			Expect(savingsOf(ctx, "-f -", saved).After).To(Equal(savingsOf(ctx, "", "").After))
		})

		It("names a ConfigMap that is not there", func(ctx SpecContext) {
			_, _, stderr := run(ctx, "plan --disrupt --descheduler-policy default/gone", "")
			Expect(stderr).To(ContainSubstring(`ConfigMap default/gone: configmaps "gone" not found`))
		})

		It("reads overlays and buffers, and what those refer to without making pods of it", func(ctx SpecContext) {
			before := planOf(ctx, "", "")
			create(ctx, kube, `{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: half}, spec: {requirements: [], priceAdjustment: "-50%"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: unstarted, namespace: default}, spec: {replicas: 40, selector: {matchLabels: {app: u}},
  template: {metadata: {labels: {app: u}}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 1}}, env: [{name: A, value: private}]}]}}}}
---
{apiVersion: autoscaling.x-k8s.io/v1alpha1, kind: CapacityBuffer, metadata: {name: spare, namespace: default},
  spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: unstarted}, percentage: 200}}`)
			saved := succeed(ctx, "snapshot", "")
			Expect(saved).NotTo(ContainSubstring("private"))
			live := planOf(ctx, "", "")
			Expect(live).To(Equal(planOf(ctx, "-f -", saved)))
			Expect(live.Buffers).To(ConsistOf(And(HaveField("Name", "default/spare"), HaveField("Replicas", 80), HaveField("Reason", ""))))
			Expect(live.Launch).To(And(HaveEach(HaveField("PriceOverlays", ConsistOf("half"))), HaveEach(HaveField("Pods", Not(ContainElement(ContainSubstring("unstarted")))))))
			Expect(live.Unschedulable).To(Equal(before.Unschedulable))
		})

		It("is recorded across a broken watch, with nothing private, and the recording plays", func(ctx SpecContext) {
			recording, stop := context.WithCancel(ctx)
			defer stop()
			out, ended := gbytes.NewBuffer(), make(chan int)
			mu.Lock()
			requests = nil
			mu.Unlock()
			go func() { ended <- Run(recording, []string{"record"}, nil, out, io.Discard) }()
			Eventually(out, "30s").Should(gbytes.Say(`(?s)"name":"unstarted".*"observed":\{\}`))
			web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "unstarted"}}
			change := func(spec string) {
				GinkgoHelper()
				Expect(kube.Patch(ctx, web, client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec":`+spec+`}`)))).To(Succeed())
			}
			for _, front := range fronts {
				front.CloseClientConnections()
			}
			change(`{"replicas": 2}`)
			Eventually(out, "30s").Should(gbytes.Say(`"replicas":2,.*"stowage.sh/revision":"1"`))
			change(`{"template": {"spec": {"containers": [{"name": "a", "env": [{"name": "A", "value": "more private"}]}]}}}`)
			Eventually(out, "30s").Should(gbytes.Say(`"stowage.sh/revision":"2"`))
			Expect(kube.Delete(ctx, web)).To(Succeed())
			Eventually(out, "30s").Should(gbytes.Say(`"at":[0-9.]*[1-9][0-9.]*,"delete":.*"unstarted"`))
			stop()
			Eventually(ended, "30s").Should(Receive(BeZero()))

			Expect(string(out.Contents())).NotTo(ContainSubstring("private"))
			result, events := replayOf(ctx, "-f -", string(out.Contents()))
			Expect(events).To(ContainElement(HaveField("Owner", "unstarted")))
			Expect(result.Warnings).NotTo(ContainElement(ContainSubstring("cut off")))
			mu.Lock()
			defer mu.Unlock()
			Expect(requests).To(HaveEach(HavePrefix("GET ")))
		})

		It("completes --context", func(ctx SpecContext) {
			_, stdout, _ := run(ctx, "__complete plan --context=", "")
			Expect(stdout).To(HavePrefix("admin\nclosed\nreader\nstranger\n"))
		})

		It("assumes no class for a pool whose own is gone", func(ctx SpecContext) {
			class := &unstructured.Unstructured{}
			Expect(json.Unmarshal([]byte(`{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}}`), class)).To(Succeed())
			Expect(kube.Delete(ctx, class)).To(Succeed())
			status, stdout, _ := run(ctx, "plan", "")
			Expect(status).To(Equal(2))
			Expect(stdout).To(ContainSubstring(`the cluster: NodePool "general": launches nothing, because it refers to EC2NodeClass "default", which does not exist`))
		})

		It("accepts what convert writes", func(ctx SpecContext) {
			_, stdout, _ := run(ctx, "convert -f ../internal/cloud/aws/convert/testdata/v1beta1.yaml", "")
			Expect(stdout).To(ContainSubstring("default-dense"))
			create(ctx, kube, strings.ReplaceAll(stdout, "name: general", "name: converted"))
		})
	})
})
