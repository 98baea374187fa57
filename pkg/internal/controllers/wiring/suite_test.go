package wiring_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/controllers/ec2nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/wiring"
	"github.com/stowage-sh/stowage/pkg/operator"
)

// All specs share one API server. Each has its own controller, clock and cloud,
// and plays kube-scheduler and the kubelet itself.
var (
	ctx        = context.Background()
	kubeConfig *rest.Config
	api        client.Client

	clk      *clocktesting.FakeClock
	ec2      *fakeCloud
	network  *link
	settings *options.Options
	stop     func()
)

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controllers", Label("server"))
}

var _ = BeforeSuite(func() {
	log.SetLogger(GinkgoLogr)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	SetDefaultConsistentlyDuration(time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)

	server := &envtest.Environment{
		CRDDirectoryPaths: []string{"../../../../charts/stowage/crds"}, ErrorIfCRDPathMissing: true,
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: time.Minute},
	}
	server.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	var err error
	kubeConfig, err = server.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Stop)
	api, err = client.New(kubeConfig, client.Options{Scheme: operator.Scheme()})
	Expect(err).NotTo(HaveOccurred())
})

var _ = BeforeEach(func() {
	clk = clocktesting.NewFakeClock(time.Now())
	ec2, network, stop = newFakeCloud(), &link{}, func() {}
	settings = &options.Options{}
	settings.Register(pflag.NewFlagSet("", pflag.PanicOnError))
	settings.BatchIdleDuration, settings.EvictionCost = 100*time.Millisecond, 0
})

var _ = AfterEach(func() {
	network.lagging.Store(false)
	network.laggingPods.Store(false)
	network.laggingNodes.Store(false)
	stop()
	for _, list := range []client.ObjectList{
		&corev1.PodList{}, &corev1.NodeList{}, &corev1.EventList{}, &appsv1.DaemonSetList{}, &policyv1.PodDisruptionBudgetList{},
		&storagev1.VolumeAttachmentList{}, &karpv1.NodeClaimList{}, &karpv1.NodePoolList{}, &awsv1.EC2NodeClassList{},
	} {
		Expect(api.List(ctx, list)).To(Succeed())
		Expect(meta.EachListItem(list, func(item runtime.Object) error {
			object, _ := item.(client.Object)
			forceDelete(object)
			return nil
		})).To(Succeed())
	}
})

func forceDelete(object client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(api.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))).To(Succeed())
	Expect(client.IgnoreNotFound(api.Delete(ctx, object, client.GracePeriodSeconds(0)))).To(Succeed())
}

// start runs a controller, in place of the one before, with none of its memory.
func start() {
	GinkgoHelper()
	stop()
	connection := rest.CopyConfig(kubeConfig)
	connection.Wrap(network.wrap)
	mgr, err := manager.New(connection, manager.Options{
		Scheme: operator.Scheme(), Cache: ctrlcache.Options{DefaultTransform: cache.Strip},
		Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	provider := withSignals(ec2)
	wired = &recordingManager{Manager: mgr}
	made, err := wiring.Add(ctx, wired, provider, ec2nodeclass.Register(provider), clk, new(*settings))
	Expect(err).NotTo(HaveOccurred())
	loop = &stepper{Loop: made}
	Expect(mgr.Add(loop)).To(Succeed())
	running, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(running) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Eventually(ended).Should(Receive(Succeed()))
	})
	Eventually(mgr.Elected()).Should(BeClosed())
}

// link is the controller's connection to the API server, with its faults.
type link struct {
	// lagging holds back the watch of NodeClaims.
	lagging atomic.Bool
	// laggingPods and laggingNodes do the same for those kinds.
	laggingPods, laggingNodes atomic.Bool
	// electing holds back a new leader's first look at the server's claims, and
	// elected is set once that has been asked for.
	electing, elected atomic.Bool
	// lostCreates is how many more creates of NodeClaims take effect unanswered.
	lostCreates atomic.Int32
	// refusingPods answers patches of pods as a denying admission policy does.
	refusingPods atomic.Bool
	writes       atomic.Int32
	// claimRequests counts the requests that name one NodeClaim.
	claimRequests atomic.Int32
	// compacted refuses to list the past, as the API server does some minutes later.
	compacted atomic.Bool
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (l *link) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet {
			l.writes.Add(1)
		}
		if strings.Contains(r.URL.Path, "/nodeclaims/") {
			l.claimRequests.Add(1)
		}
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/pods/") && l.refusingPods.Load() {
			return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{}, Body: http.NoBody}, nil
		}
		if r.URL.Query().Get("resourceVersionMatch") == "Exact" && l.compacted.Load() {
			return &http.Response{StatusCode: http.StatusGone, Header: http.Header{}, Body: http.NoBody}, nil
		}
		if strings.HasSuffix(r.URL.Path, "/nodeclaims") && strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList") {
			for l.elected.Store(true); l.electing.Load() && r.Context().Err() == nil; {
				time.Sleep(10 * time.Millisecond)
			}
		}
		response, err := next.RoundTrip(r)
		lags := map[string]*atomic.Bool{"nodeclaims": &l.lagging, "pods": &l.laggingPods, "nodes": &l.laggingNodes}[path.Base(r.URL.Path)]
		switch {
		case err == nil && lags != nil && r.URL.Query().Get("watch") == "true":
			response.Body = laggingBody{response.Body, lags}
		case err != nil || !strings.HasSuffix(r.URL.Path, "/nodeclaims"):
		case r.Method == http.MethodPost && l.lostCreates.Add(-1) >= 0:
			return nil, errors.Join(errors.New("the answer was lost"), response.Body.Close())
		}
		return response, err
	})
}

type laggingBody struct {
	io.ReadCloser
	lagging *atomic.Bool
}

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for b.lagging.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	return n, err
}
