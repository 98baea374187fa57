package policysource_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/policysource"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
	"github.com/stowage-sh/stowage/test/sandbox/process"
)

var (
	ctx        = context.Background()
	kubeConfig *rest.Config
	kube       client.Client
)

func TestPolicySource(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Policy source", Label("server"))
}

var _ = BeforeSuite(func() {
	log.SetLogger(GinkgoLogr)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	server := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute}
	server.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	var err error
	kubeConfig, err = server.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Stop)
	kube, err = client.New(kubeConfig, client.Options{})
	Expect(err).NotTo(HaveOccurred())
})

// install applies the chart's policy and RBAC as a release named after its
// namespace. The policy names the Secret "token" there.
func install(namespace string) {
	GinkgoHelper()
	helm, err := process.Find("helm")
	Expect(err).NotTo(HaveOccurred())
	command := exec.CommandContext(ctx, helm, "template", namespace, "../../../../../charts/stowage", "--namespace", namespace,
		"--show-only", "templates/policy.yaml", "--show-only", "templates/rbac.yaml", "--set", "settings.clusterName=a,fullnameOverride="+namespace,
		"--set-json", `deschedulerPolicy={"maxNoOfPodsToEvictTotal": 9, "metricsProviders": [{"source": "Prometheus",
			"prometheus": {"url": "https://p.test", "authToken": {"secretReference": {"namespace": "`+namespace+`", "name": "token"}}}}]}`)
	command.Stderr = GinkgoWriter
	manifests, err := command.Output()
	Expect(err).NotTo(HaveOccurred())
	for _, document := range strings.Split(string(manifests), "---\n")[1:] {
		var object unstructured.Unstructured
		Expect(yaml.Unmarshal([]byte(document), &object)).To(Succeed())
		Expect(kube.Create(ctx, &object)).To(Succeed())
	}
}

// changed has a notice once the newest source has told of a change.
var changed <-chan struct{}

var _ = Describe("a source with the chart's rights", func() {
	var (
		clk       *clocktesting.FakeClock
		configMap *corev1.ConfigMap
		source    *policysource.Source
		// prometheus answers once it is up, and only to the Secret's token.
		prometheus *httptest.Server
		up         atomic.Bool
	)
	BeforeEach(func() {
		up.Store(false)
		prometheus = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if up.Load() && r.Header.Get("Authorization") == "Bearer open" {
				_, _ = w.Write([]byte(`{"status":"success","data":{"resultType":"vector","result":[{"metric":{"instance":"a"},"value":[1,"0.5"]}]}}`))
			}
		}))
		DeferCleanup(prometheus.Close)
	})
	// start runs a replica, and returns it with a function that stops it.
	start := func() (*policysource.Source, context.CancelFunc) {
		account := rest.CopyConfig(kubeConfig)
		account.Impersonate.UserName = "system:serviceaccount:" + configMap.Namespace + ":" + configMap.Namespace
		mgr, err := manager.New(account, manager.Options{
			Metrics: metricsserver.Options{BindAddress: "0"}, RetryPeriod: new(100 * time.Millisecond),
			LeaderElection: true, LeaderElectionID: "karpenter-leader-election", LeaderElectionNamespace: configMap.Namespace, LeaderElectionReleaseOnCancel: true,
		})
		Expect(err).NotTo(HaveOccurred())
		env := controllers.Env{Access: cluster.Access{Live: mgr.GetAPIReader(), Events: events.NewRecorder(mgr.GetClient(), clk), Clock: clk}}
		Expect(mgr.Add(env.Events)).To(Succeed())
		s, err := policysource.New(env, mgr, &options.Options{DeschedulerPolicy: configMap.Name, LeaderElectionNamespace: configMap.Namespace, PrometheusURL: prometheus.URL})
		Expect(err).NotTo(HaveOccurred())
		notices := make(chan struct{}, 1)
		changed, s.Changed = notices, func() {
			select {
			case notices <- struct{}{}:
			default:
			}
		}
		running, cancel := context.WithCancel(ctx)
		ended := make(chan error, 1)
		go func() { ended <- mgr.Start(running) }()
		DeferCleanup(func() {
			cancel()
			Eventually(ended).Should(Receive(Succeed()))
		})
		return s, cancel
	}
	write := func(fields string) {
		GinkgoHelper()
		configMap.Data = map[string]string{descheduler.ConfigMapKey: "{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy, " + fields + "}"}
		Expect(kube.Update(ctx, configMap)).To(Succeed())
	}
	current := func() *descheduler.Policy {
		p, _ := source.Current()
		return p
	}
	capOf := func(n int) types.GomegaMatcher { return And(Not(BeNil()), HaveField("MaxTotal", &n)) }
	expectEvent := func(kind, reason, message string) {
		GinkgoHelper()
		Eventually(func() ([]corev1.Event, error) {
			var list corev1.EventList
			err := kube.List(ctx, &list, client.InNamespace(configMap.Namespace))
			return list.Items, err
		}).Should(ContainElement(And(HaveField("InvolvedObject.UID", configMap.UID),
			HaveField("Type", kind), HaveField("Reason", reason), HaveField("Message", MatchRegexp(message)))))
	}

	var stop context.CancelFunc
	BeforeEach(func() {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "policy-"}}
		Expect(kube.Create(ctx, namespace)).To(Succeed())
		install(namespace.Name)
		configMap = &corev1.ConfigMap{}
		Expect(kube.Get(ctx, client.ObjectKey{Namespace: namespace.Name, Name: namespace.Name + "-policy"}, configMap)).To(Succeed())
		clk = clocktesting.NewFakeClock(time.Now())
		source, stop = start()
		expectEvent("Normal", "PolicyLoaded", "in force")
		Expect(current()).To(capOf(9))
		Expect(changed).To(Receive())
	})

	It("has no policy if it starts with an invalid one", func() {
		stop()
		configMap.Data = nil
		Expect(kube.Update(ctx, configMap)).To(Succeed())
		source, _ = start()
		expectEvent("Warning", "PolicyInvalid", "nothing is rebalanced.*under the key policy.yaml")
		Expect(current()).To(BeNil())
	})

	It("reloads, keeps the last good policy, and drops it with the ConfigMap", func() {
		write("maxNoOfPodsToEvictTotal: 1, profile: []")
		Eventually(changed).Should(Receive())
		Expect(current()).To(capOf(1))
		expectEvent("Warning", "PolicyWarning", `did you mean "profiles"`)

		write("maxNoOfPodsToEvictTotal: -2")
		expectEvent("Warning", "PolicyInvalid", "last good policy.*maxNoOfPodsToEvictTotal is -2")
		Expect(current()).To(capOf(1))
		Expect(changed).NotTo(Receive())

		write("maxNoOfPodsToEvictTotal: 2")
		expectEvent("Normal", "PolicyLoaded", "resourceVersion "+configMap.ResourceVersion+" ")
		Expect(current()).To(capOf(2))
		Expect(changed).To(Receive())

		Expect(kube.Delete(ctx, configMap)).To(Succeed())
		Eventually(changed).Should(Receive())
		Expect(current()).To(BeNil())
	})

	It("has the last good policy on a standby that takes over", func() {
		write("maxNoOfPodsToEvictTotal: 1")
		source, _ = start()
		Eventually(current).Should(capOf(1))
		stop()
		write("nodeSelector: 7")
		expectEvent("Warning", "PolicyInvalid", "last good policy.*nodeSelector")
		Expect(current()).To(capOf(1))
	})

	It("takes up a policy once its PriorityClass exists", func() {
		write("maxNoOfPodsToEvictTotal: 1, profiles: [{pluginConfig: [{name: DefaultEvictor, args: {priorityThreshold: {name: late}}}]}]")
		expectEvent("Warning", "PolicyInvalid", "no such PriorityClass")
		Expect(kube.Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Value: 5})).To(Succeed())
		clk.Step(time.Minute)
		Eventually(current).Should(capOf(1))
	})

	It("reports a failing Prometheus, and announces its first answer", func() {
		Expect(kube.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: configMap.Namespace, Name: "token"}, StringData: map[string]string{"prometheusAuthToken": "open"},
		})).To(Succeed())
		write(`metricsProviders: [{source: Prometheus, prometheus: {url: "` + prometheus.URL + `",
 authToken: {secretReference: {namespace: ` + configMap.Namespace + `, name: token}}}}], profiles: [{plugins: {balance: {enabled: [LowNodeUtilization]}},
 pluginConfig: [{name: LowNodeUtilization, args: {thresholds: {MetricResource: 1}, targetThresholds: {MetricResource: 2}, metricsUtilization: {source: Prometheus, prometheus: {query: load}}}}]}]`)
		expectEvent("Warning", "MeasurementFailed", `asking Prometheus for "load"`)
		Expect(changed).To(Receive())
		up.Store(true)
		clk.Step(time.Minute)
		Eventually(changed).Should(Receive())
		_, measured := source.Current()
		Expect(measured.Queries).To(HaveKeyWithValue("load", map[string]float64{"a": 0.5}))
	})
})
