package operator

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
)

var _ = Describe("controllers in different namespaces", Label("server"), Ordered, ContinueOnFailure, func() {
	var api client.Client
	BeforeAll(func() {
		log.SetLogger(logr.Discard())
		server := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute}
		server.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
		config, err := server.Start()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Stop)
		api = lo.Must(client.New(config, client.Options{}))
		kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		Expect(os.WriteFile(kubeconfig, server.KubeConfig, 0o600)).To(Succeed())
		GinkgoT().Setenv("KUBECONFIG", kubeconfig)
	})

	type replica struct {
		elected <-chan struct{}
		ended   chan error
	}
	start := func(namespace, lease string) replica {
		GinkgoHelper()
		var settings options.Options
		settings.Register(pflag.NewFlagSet("", pflag.PanicOnError))
		settings.LeaderElectionNamespace, settings.LeaderElectionName = namespace, lease
		settings.BindAddress, settings.MetricsPort, settings.HealthProbePort = "127.0.0.1", 0, 0
		mgr, err := newManager(&settings)
		Expect(err).NotTo(HaveOccurred())
		ctx, cancel := context.WithCancel(context.Background())
		r := replica{elected: mgr.Elected(), ended: make(chan error, 1)}
		go func() {
			r.ended <- mgr.Start(ctx)
			close(r.ended)
		}()
		DeferCleanup(func() {
			cancel()
			Eventually(r.ended).Within(time.Minute).Should(BeClosed())
		})
		return r
	}

	It("elect one of two that start together", func() {
		replicas := []replica{start("default", "together"), start("kube-system", "together")}
		leaders := func() int {
			return lo.CountBy(replicas, func(r replica) bool {
				select {
				case <-r.elected:
					return true
				default:
					return false
				}
			})
		}
		Eventually(leaders).Within(2 * time.Minute).ShouldNot(BeZero())
		Consistently(leaders).Within(5 * time.Second).Should(Equal(1))
	})

	It("stop the leader once a Karpenter leads too, as that will not stop", func(ctx context.Context) {
		leader := start("kube-system", "late")
		Eventually(leader.elected).Within(time.Minute).Should(BeClosed())
		Expect(api.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "late"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("karpenter"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
		})).To(Succeed())
		Eventually(leader.ended).Within(30 * time.Second).Should(Receive(MatchError(ContainSubstring("leader election lost"))))
		Consistently(start("kube-system", "late").elected).Within(3 * time.Second).ShouldNot(BeClosed())
	})
})
