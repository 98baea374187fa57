// Package sandbox runs the production controller against a real Kubernetes
// control plane and a simulated AWS, all on loopback.
//
// Start brings up everything but the controller, so that a test can arrange the
// cluster first. StartController then runs the binary as the Helm chart would.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/test/sandbox/controlplane"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

// DefaultClusterName is the name that the class in examples/ selects.
const DefaultClusterName = "sandbox"

const (
	startTimeout = 5 * time.Minute
	clusterDNS   = "10.96.0.10"
)

// Options configure a Sandbox.
type Options struct {
	// Dir is an empty directory for logs and state.
	Dir string
	// Binary is the path of the stowage binary, and Chart that of its Helm chart.
	Binary, Chart string
	// ChartValues are arguments to helm's --set.
	ChartValues []string
	// ClusterName is DefaultClusterName if empty.
	ClusterName string
	// NodeRole is the one IAM role that nodes may be given. If it is empty, any may be.
	NodeRole string
	// BootTimes are given to instances in turn, each as the time from launch to a
	// ready Node. Let them differ, or the effects of boot order stay hidden.
	BootTimes []time.Duration
	// PodTimes are how long a pod takes to get ready and to stop, unless its annotations say.
	PodTimes kubelet.PodTimes
	// Proxied makes controllers reach the API server through Sandbox.Proxy.
	Proxied bool
}

// Sandbox is a running cluster. Stop must not overlap another call.
type Sandbox struct {
	// Client is an administrator's, and reads from the API server.
	Client       client.Client
	ControlPlane *controlplane.ControlPlane
	Cloud        *fakeaws.Cloud
	// Proxy is nil without Options.Proxied.
	Proxy *controlplane.Proxy

	options  Options
	cloudURL string
	release  *release
	fleet    *kubelet.Fleet
	observer *observer

	mu          sync.Mutex
	controllers []*Controller
	// cleanups run in reverse order.
	cleanups []func() error
	failures []error
}

// Start brings up the control plane, the simulated AWS and the kubelets, and
// installs the chart's CRDs and RBAC. The context bounds only the start.
func Start(ctx context.Context, options Options) (_ *Sandbox, err error) {
	options.ClusterName = cmp.Or(options.ClusterName, DefaultClusterName)
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	s := &Sandbox{options: options}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop())
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	if s.release, err = renderChart(ctx, options); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{s.startKubernetes, s.startAWS, s.startObserver} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Stop ends every process and goroutine, and deletes all but the logs. It may be
// repeated.
func (s *Sandbox) Stop() error {
	var errs []error
	for _, controller := range s.controllers {
		controller.Kill()
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		errs = append(errs, cleanup())
	}
	s.cleanups = nil
	return errors.Join(errs...)
}

// Dir returns the directory that holds the logs.
func (s *Sandbox) Dir() string { return s.options.Dir }

// TaintNewNodes makes a pool's nodes register with taints that it does not declare.
func (s *Sandbox) TaintNewNodes(pool string, taints ...corev1.Taint) {
	s.fleet.TaintNewNodes(pool, taints...)
}

// HoldBoots lets a pool's next few instances boot as usual, and keeps those after them
// from becoming ready until release is called.
func (s *Sandbox) HoldBoots(pool string, spared int) (release func()) {
	return s.fleet.HoldBoots(pool, spared)
}

// FailStarts keeps the pods of a namespace that have these labels from starting, until
// release is called. Running pods go on.
func (s *Sandbox) FailStarts(namespace string, labels map[string]string) (release func()) {
	return s.fleet.FailStarts(namespace, labels)
}

// Err reports each program that has ended by itself, each instance whose user data
// kept it from joining, each pod whose times cannot be read, and each call that the shipped IAM policy has refused.
func (s *Sandbox) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := slices.Concat(s.failures, s.fleet.Errors(), []error{s.ControlPlane.Err()})
	for _, controller := range s.controllers {
		errs = append(errs, controller.Err())
	}
	for _, refusal := range s.Cloud.Refusals() {
		errs = append(errs, refusal)
	}
	return errors.Join(errs...)
}

func (s *Sandbox) startKubernetes(ctx context.Context) (err error) {
	if s.ControlPlane, err = controlplane.Start(ctx, s.options.Dir); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.ControlPlane.Stop)
	if s.options.Proxied {
		if s.Proxy, err = controlplane.NewProxy(s.ControlPlane.Config); err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, s.Proxy.Close)
	}

	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), karpv1.AddToScheme(scheme), karpv1alpha1.AddToScheme(scheme),
		awsv1.AddToScheme(scheme), autoscalingv1beta1.AddToScheme(scheme)); err != nil {
		return err
	}
	if s.Client, err = client.New(s.ControlPlane.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if err := s.installChart(ctx); err != nil {
		return fmt.Errorf("installing the chart: %w", err)
	}
	dns := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-dns"},
		Spec:       corev1.ServiceSpec{ClusterIP: clusterDNS, Ports: []corev1.ServicePort{{Port: 53, Protocol: corev1.ProtocolUDP}}},
	}
	if err := s.Client.Create(ctx, dns); err != nil {
		return fmt.Errorf("creating the DNS Service: %w", err)
	}
	if err := s.Client.Create(ctx, &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: kubelet.Driver}}); err != nil {
		return fmt.Errorf("creating the CSIDriver: %w", err)
	}
	return s.ControlPlane.StartControllers()
}

func (s *Sandbox) startAWS(context.Context) error {
	config := s.ControlPlane.Config
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	version, err := versions.ServerVersion()
	if err != nil {
		return err
	}
	cluster := kubelet.Cluster{Name: s.options.ClusterName, Endpoint: config.Host, CA: config.CAData, ServiceCIDR: controlplane.ServiceCIDR}
	if s.Cloud, err = fakeaws.New(fakeaws.Options{
		ClusterName: cluster.Name, ClusterEndpoint: cluster.Endpoint, ClusterCA: cluster.CA, ServiceCIDR: cluster.ServiceCIDR,
		KubernetesVersion: version.Major + "." + version.Minor,
	}); err != nil {
		return err
	}
	s.Cloud.SetNodeRole(s.options.NodeRole)
	server := httptest.NewServer(s.Cloud)
	s.cloudURL = server.URL
	s.cleanups = append(s.cleanups, func() error {
		server.CloseClientConnections()
		server.Close()
		return nil
	})

	log, err := os.Create(filepath.Join(s.options.Dir, "kubelet.log"))
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, log.Close)
	if s.fleet, err = kubelet.NewFleet(kubelet.Options{
		Config: config, Cloud: s.Cloud, Cluster: cluster, BootTimes: s.options.BootTimes, PodTimes: s.options.PodTimes,
		Log: slog.New(slog.NewTextHandler(log, nil)),
	}); err != nil {
		return err
	}
	s.runUntilStop(s.fleet.Run)
	return nil
}

// runUntilStop runs a task in the background. Err reports its failure.
func (s *Sandbox) runUntilStop(task func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		err := task(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failures = append(s.failures, err)
	})
	s.cleanups = append(s.cleanups, func() error {
		cancel()
		running.Wait()
		return nil
	})
}
