// Package operator runs Stowage's controller against a cluster and AWS.
package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strconv"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/controllers/ec2nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/election"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/wiring"
	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// renewDeadline is how long a leader goes on acting while it cannot renew its Lease.
const renewDeadline = 10 * time.Second

// Operator is the controller process.
type Operator struct {
	flags    *pflag.FlagSet
	settings options.Options
}

// New defines the controller's settings as flags, for the caller to parse. A flag
// that is not given is read from the environment variable of the same name, in
// upper case with underscores.
func New(flags *pflag.FlagSet) *Operator {
	o := &Operator{flags: flags}
	o.settings.Register(flags)
	return o
}

// Run runs the controller until ctx ends or it loses its Lease, after which the
// process must exit. It takes over the process's loggers. The cluster is that of
// KUBECONFIG, or else the one that the process runs in.
func (o *Operator) Run(ctx context.Context) error {
	settings := &o.settings
	if err := options.ApplyEnvironment(o.flags, os.Getenv); err != nil {
		return err
	}
	if err := settings.Validate(); err != nil {
		return err
	}
	logger, flush, err := installLogger(settings)
	if err != nil {
		return err
	}
	defer flush()
	ctx = log.IntoContext(ctx, logger)
	for _, sentence := range settings.Ignored(o.flags) {
		logger.Info(sentence)
	}
	mgr, err := newManager(settings)
	if err != nil {
		return err
	}
	provider, err := aws.New(ctx, aws.Options{
		ClusterName: settings.ClusterName, ClusterEndpoint: settings.ClusterEndpoint, ClusterCABundle: settings.ClusterCABundle,
		ClusterDNS: clusterDNS(ctx, mgr.GetAPIReader()), IsolatedVPC: settings.IsolatedVPC,
		VMMemoryOverheadPercent: settings.VMMemoryOverheadPercent, ReservedENIs: settings.ReservedENIs, Clock: clock.RealClock{},
		ReservedCapacity: settings.FeatureGates.ReservedCapacity, DisableDryRun: settings.DisableDryRun, ReadOnly: settings.ShadowMode,
	})
	if err != nil {
		return fmt.Errorf("connecting to AWS: %w", err)
	}
	if err := mgr.Add(manager.RunnableFunc(provider.Start)); err != nil {
		return err
	}
	loop, err := wiring.Add(ctx, mgr, provider, ec2nodeclass.Register(provider), clock.RealClock{}, settings)
	if err != nil {
		return err
	}
	if err := mgr.Add(manager.RunnableFunc(loop.Run)); err != nil {
		return err
	}
	if settings.MemoryLimit > 0 {
		go limitMemory(ctx, settings.MemoryLimit, mgr.GetCache().WaitForCacheSync)
	}
	logger.Info("starting", "version", version.Version, "cluster", settings.ClusterName,
		"shadowMode", settings.ShadowMode, "pauseDisruption", settings.PauseDisruption, "disruptAdoptedNodes", settings.DisruptAdoptedNodes)
	return mgr.Start(ctx)
}

// Scheme returns a scheme with every kind that the controller uses.
func Scheme() *runtime.Scheme {
	kinds := runtime.NewScheme()
	lo.Must0(errors.Join(scheme.AddToScheme(kinds), karpv1.AddToScheme(kinds), karpv1alpha1.AddToScheme(kinds), awsv1.AddToScheme(kinds), autoscalingv1beta1.AddToScheme(kinds)))
	return kinds
}

func newManager(settings *options.Options) (manager.Manager, error) {
	kube, err := config.GetConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster (set KUBECONFIG when running outside one): %w", err)
	}
	kube.QPS, kube.Burst = float32(settings.KubeClientQPS), settings.KubeClientBurst
	kube.UserAgent = "stowage/" + version.Version
	kube.Wrap(metrics.MeasuredTransport)
	if settings.ShadowMode {
		kube.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	}

	address := func(port int) string { return net.JoinHostPort(settings.BindAddress, strconv.Itoa(port)) }
	serving := metricsserver.Options{BindAddress: address(settings.MetricsPort)}
	if settings.EnableProfiling {
		serving.ExtraHandlers = map[string]http.Handler{
			"/debug/pprof/":        http.HandlerFunc(pprof.Index),
			"/debug/pprof/profile": http.HandlerFunc(pprof.Profile),
			"/debug/pprof/trace":   http.HandlerFunc(pprof.Trace),
		}
	}
	elected, lock := !settings.DisableLeaderElection && !settings.ShadowMode, &election.Lock{Clock: clock.RealClock{}}
	mgr, err := manager.New(kube, manager.Options{
		Scheme:                              Scheme(),
		Cache:                               ctrlcache.Options{DefaultTransform: cache.Strip},
		Metrics:                             serving,
		HealthProbeBindAddress:              address(settings.HealthProbePort),
		LeaderElection:                      elected,
		LeaderElectionID:                    settings.LeaderElectionName,
		LeaderElectionResourceLockInterface: lock,
		RenewDeadline:                       new(renewDeadline),
		LeaderElectionReleaseOnCancel:       true,
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the controller: %w", err)
	}
	// The lock needs the manager's reader and events, and the manager does not use it before it starts.
	lock.Reader = mgr.GetAPIReader()
	lock.Interface, err = leaderelection.NewResourceLock(rest.CopyConfig(kube), mgr, leaderelection.Options{
		LeaderElection: elected, LeaderElectionID: settings.LeaderElectionName, LeaderElectionNamespace: settings.LeaderElectionNamespace,
		RenewDeadline: renewDeadline,
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the election: %w", err)
	}
	return mgr, nil
}

// clusterDNS returns the address of the kube-dns Service, or nil, in which case
// a node works it out from the service CIDR.
func clusterDNS(ctx context.Context, reader client.Reader) net.IP {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var service corev1.Service
	if err := reader.Get(ctx, client.ObjectKey{Namespace: "kube-system", Name: "kube-dns"}, &service); err != nil {
		log.FromContext(ctx).V(1).Info("found no cluster DNS address", "cause", err.Error())
	}
	return net.ParseIP(service.Spec.ClusterIP)
}
