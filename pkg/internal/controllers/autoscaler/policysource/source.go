// Package policysource keeps the DeschedulerPolicy that is in force, and the
// measurements that it needs.
package policysource

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/usage"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

const (
	// recheckInterval is how soon a change to a PriorityClass is noticed.
	recheckInterval = 30 * time.Second
	namespaceFile   = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// Source follows one ConfigMap. It runs on every replica, so that a standby also
// knows the last good policy, but only the leader measures and raises events.
type Source struct {
	env      controllers.Env
	key      client.ObjectKey
	store    toolscache.Store
	informer toolscache.Controller
	meter    *usage.Meter
	elected  <-chan struct{}

	current atomic.Pointer[descheduler.Policy]
	// edited wakes the loader, and remeasure the poller.
	edited, remeasure signal
	// Changed is told that the policy has changed, or that measurements have begun to
	// arrive. It must be set before the source starts, and must not block.
	Changed func()

	// These belong to the loader.
	loaded  inputs
	problem string
	// These belong to the poller.
	failure  string
	measured bool
}

// signal folds any number of notices into one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New adds a source to the manager, which has not started. If the settings name no
// ConfigMap, the source never has a policy.
func New(env controllers.Env, mgr manager.Manager, settings *options.Options) (*Source, error) {
	env.Name = "policy"
	s := &Source{env: env, elected: mgr.Elected(), edited: make(signal, 1), remeasure: make(signal, 1)}
	if settings.DeschedulerPolicy == "" {
		return s, nil
	}
	s.key = client.ObjectKey{Namespace: settings.LeaderElectionNamespace, Name: settings.DeschedulerPolicy}
	if s.key.Namespace == "" {
		own, err := os.ReadFile(namespaceFile)
		if err != nil {
			return nil, errors.New("--descheduler-policy needs the controller's namespace; outside a cluster, give it as --leader-election-namespace")
		}
		s.key.Namespace = strings.TrimSpace(string(own))
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making a client for the policy: %w", err)
	}
	if s.meter, err = usage.NewMeter(mgr.GetConfig(), settings.PrometheusURL, env.Clock); err != nil {
		return nil, err
	}
	// The manager's cache would watch every ConfigMap, and need the right to.
	s.store, s.informer = toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(core.RESTClient(), "configmaps", s.key.Namespace, fields.OneTermEqualSelector("metadata.name", s.key.Name)),
		ObjectType:    &corev1.ConfigMap{},
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { s.edited.raise() },
			UpdateFunc: func(_, _ any) { s.edited.raise() },
			DeleteFunc: func(any) { s.edited.raise() },
		},
	})
	return s, mgr.Add(s)
}

// Current returns the policy in force and the fresh measurements. If the policy is
// nil, nothing is to be rebalanced.
func (s *Source) Current() (*descheduler.Policy, descheduler.Usage) {
	p := s.current.Load()
	if p == nil {
		return nil, descheduler.Usage{}
	}
	return p, s.meter.Usage()
}

// NeedLeaderElection has the manager start the source on every replica.
func (*Source) NeedLeaderElection() bool { return false }

// Start follows the ConfigMap until ctx ends.
func (s *Source) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("ConfigMap", s.key.String()))
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { s.informer.RunWithContext(ctx) })
	if !toolscache.WaitForCacheSync(ctx.Done(), s.informer.HasSynced) {
		return nil
	}
	group.Go(func() {
		select {
		case <-ctx.Done():
		case <-s.elected:
			s.edited.raise()
			_ = controllers.Periodic{Env: s.env, Interval: usage.Interval, Wake: s.remeasure, Task: s.measure}.Start(ctx) // It has no error.
		}
	})
	return controllers.Periodic{Env: s.env, Interval: recheckInterval, Wake: s.edited, Task: s.load}.Start(ctx)
}

// measure reports a run of failures in the words of the first, as those of
// network errors differ each time.
func (s *Source) measure(ctx context.Context) error {
	switch err := s.meter.Poll(ctx, s.current.Load()); {
	case err == nil || ctx.Err() != nil:
		s.failure = ""
	case s.failure == "":
		s.failure = "Nodes without a fresh measurement are not rebalanced by utilisation: " + err.Error()
		log.FromContext(ctx).Error(err, "measuring utilisation")
	}
	if configMap := s.configMap(); s.failure != "" && configMap != nil {
		s.env.Events.Warning(configMap, "MeasurementFailed", s.failure)
	}
	before, now := s.measured, s.meter.Usage()
	if s.measured = len(now.Nodes)+len(now.Queries) > 0; s.measured && !before {
		s.Changed()
	}
	return nil
}

// configMap returns nil if there is none.
func (s *Source) configMap() *corev1.ConfigMap {
	item, _, _ := s.store.GetByKey(s.key.String())
	configMap, _ := item.(*corev1.ConfigMap)
	return configMap
}
