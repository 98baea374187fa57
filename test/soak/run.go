package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

//go:embed cluster.yaml
var clusterManifests []byte

const (
	judgeInterval = 10 * time.Second
	startTimeout  = 5 * time.Minute
)

var chartValues = []string{
	"logLevel=debug", "settings.interruptionQueue=" + sandbox.DefaultClusterName,
	// Low enough for many moves, and still with nodes that are left to empty.
	"settings.evictionCost=1m", "settings.featureGates.spotToSpotConsolidation=true",
	"deschedulerPolicyAPIVersion=descheduler/v1alpha1", "deschedulingInterval=30s",
	"deschedulerPolicy.strategies.RemovePodsViolatingNodeTaints.enabled=true",
	"deschedulerPolicy.strategies.RemovePodsViolatingTopologySpreadConstraint.enabled=true",
	"deschedulerPolicy.strategies.RemovePodsViolatingTopologySpreadConstraint.params.includeSoftConstraints=true",
}

// run is one soak.
type run struct {
	settings
	box *sandbox.Sandbox
	// api reaches the API server that is never restarted.
	api      client.Client
	witness  *watcher.Watcher
	replicas *replicas

	mu sync.Mutex
	// injected counts the faults by name, and busy holds the exclusive ones in force.
	injected map[string]int
	busy     map[string]bool
	// failures are the harness's own, and void the run.
	failures []error
	// sizes are samples of the number of running instances.
	sizes []int
}

// soak returns the violations. It ends early with errCaught once the watcher has a
// fault that wanted, which may be nil, accepts.
func soak(ctx context.Context, s settings, wanted func(error) bool) (err error) {
	r := &run{settings: s, injected: map[string]int{}, busy: map[string]bool{}}
	if r.box, err = sandbox.Start(ctx, sandbox.Options{
		Dir: s.logs, Binary: s.binary, Chart: s.chart, ChartValues: chartValues, Proxied: true,
		PodTimes:  kubelet.PodTimes{ReadyAfter: 6 * time.Second, StopsAfter: 2 * time.Second},
		BootTimes: []time.Duration{5 * time.Second, 11 * time.Second, 8 * time.Second, 15 * time.Second, 6 * time.Second},
	}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.box.Stop()) }()
	if err := r.arrange(ctx); err != nil {
		return err
	}
	defer r.witness.Stop()

	ctx, end := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer end(nil)
	r.replicas = &replicas{box: r.box}
	background.Go(func() { r.replicas.keep(ctx) })
	background.Go(func() { r.replicas.keep(ctx) })
	background.Go(func() { r.reportInstances(ctx) })
	_, err = r.awaitRest(ctx, startTimeout, 3*time.Second)
	if err = errors.Join(err, r.witness.Report().Err()); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}

	say("The cluster is up. Faults and churn begin, for %s.", s.length)
	background.Go(func() { r.judge(ctx, wanted, end) })
	stormy, calm := context.WithTimeout(ctx, s.length)
	defer calm()
	var storm sync.WaitGroup
	storm.Go(func() { r.churn(stormy) })
	storm.Go(func() { r.injectAll(stormy) })
	storm.Wait()

	say("The faults are over. The cluster has %s to come to rest.", s.settle)
	took, unsettled := r.awaitRest(ctx, s.settle, 30*time.Second)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	if unsettled == nil {
		say("At rest %s after the last fault.", took.Round(time.Second))
	}
	report := r.witness.Report()
	r.fail(r.summarize(ctx, report))
	r.fail(r.box.Dump(ctx, filepath.Join(s.logs, "cluster.json")))
	return errors.Join(report.Err(), errors.Join(report.Outages...), unsettled, r.replicas.crashes(), r.box.Err(), errors.Join(r.failures...))
}

func (r *run) arrange(ctx context.Context) error {
	config, err := r.box.ControlPlane.StartWitness(ctx)
	if err != nil {
		return err
	}
	if r.api, err = client.New(config, client.Options{Scheme: r.box.Client.Scheme()}); err != nil {
		return err
	}
	objects, err := sandbox.Decode(bytes.NewReader(clusterManifests))
	if err != nil {
		return err
	}
	if err := r.box.Apply(ctx, objects...); err != nil {
		return err
	}
	if err := r.deploy(ctx); err != nil {
		return err
	}
	r.witness, err = watcher.Start(ctx, config, watcher.Scope{})
	return err
}

// fail notes an error of the harness, unless it only means that its time was up.
func (r *run) fail(err error) {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return
	}
	say("The harness has failed: %v", err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures, err)
}

func (r *run) reportInstances(ctx context.Context) {
	for pause(ctx, 250*time.Millisecond) {
		at := time.Now()
		all := lo.Map(r.box.Cloud.Instances(), func(i fakeaws.Instance, _ int) watcher.Instance {
			return watcher.Instance{ProviderID: i.ProviderID(), Claim: i.Tags[karpv1.Group+"/nodeclaim"], LaunchedAt: i.LaunchedAt, Alive: i.Alive()}
		})
		r.witness.Tell(func(h *watcher.History) { h.Instances(at, all...) })
	}
}

// judge prints violations as they appear. One watch can be ahead of another, so a
// violation must be in two reports in a row. The verdict rests on the last report alone.
func (r *run) judge(ctx context.Context, wanted func(error) bool, end func(error)) {
	seen := map[string]int{}
	for pause(ctx, judgeInterval) {
		report := r.witness.Report()
		for _, fault := range slices.Concat(report.Faults, report.Outages) {
			if seen[fault.Error()]++; seen[fault.Error()] != 2 {
				continue
			}
			say("VIOLATION: %v", fault)
			if wanted != nil && wanted(fault) {
				end(errCaught)
			}
		}
		size := len(r.running(func(fakeaws.Instance) bool { return true }))
		r.mu.Lock()
		r.sizes = append(r.sizes, size)
		r.mu.Unlock()
	}
}

// awaitRest returns how long it took until the cluster began to have, for the whole
// of a quiet period, all its pods and no leftover.
func (r *run) awaitRest(ctx context.Context, limit, quiet time.Duration) (time.Duration, error) {
	began := time.Now()
	for since := began; pause(ctx, 2*time.Second); {
		unrest := errors.Join(slices.Concat(r.witness.Report().Leftovers, []error{r.podsExist(ctx)})...)
		switch {
		case unrest == nil && time.Since(since) >= quiet:
			return since.Sub(began), nil
		case unrest == nil:
		case time.Since(began) > limit:
			return 0, fmt.Errorf("the cluster is not at rest after %s:\n%w", limit, unrest)
		default:
			since = time.Now()
		}
	}
	return 0, context.Cause(ctx)
}

func (r *run) running(keep func(fakeaws.Instance) bool) []fakeaws.Instance {
	return lo.Filter(r.box.Cloud.Instances(), func(i fakeaws.Instance, _ int) bool { return i.Alive() && keep(i) })
}
