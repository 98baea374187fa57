package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

//go:embed cluster.yaml
var clusterManifests []byte

const (
	drift = `{"spec": {"disruption": {"budgets": [{"nodes": "20%"}]}, "template": {"metadata": {"labels": {"example.com/revision": "2"}}}}}`

	startTimeout = 5 * time.Minute
	pollInterval = time.Second
	lineInterval = 30 * time.Second
	// quiet is how long the cluster must stay at rest.
	quiet = 15 * time.Second
)

// run is one roll.
type run struct {
	settings
	apps       []app
	box        *sandbox.Sandbox
	controller *sandbox.Controller
	witness    *watcher.Watcher
	// first are the instances that ran at the drift, by ID.
	first  map[string]bool
	killed int
}

func roll(ctx context.Context, s settings) (err error) {
	r := &run{settings: s, apps: fill(s.nodes)}
	if r.box, err = sandbox.Start(ctx, sandbox.Options{
		Dir: s.logs, Binary: s.binary, Chart: s.chart, ChartValues: []string{"logLevel=debug"}, PodTimes: s.podTimes,
		BootTimes: []time.Duration{5 * time.Second, 11 * time.Second, 8 * time.Second},
	}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.box.Stop()) }()
	if err := r.arrange(ctx); err != nil {
		return fmt.Errorf("before the drift: %w", err)
	}
	if r.witness, err = watcher.Start(ctx, r.box.ControlPlane.Config, watcher.Scope{}); err != nil {
		return err
	}
	defer r.witness.Stop()
	if err := r.drift(ctx); err != nil {
		return err
	}
	last, err := r.follow(ctx)
	if err != nil {
		return err
	}
	say("%d nodes were launched and %d pods evicted. At most %d nodes were disrupted at once.", last.Launches, last.Evictions, last.MostAtOnce)
	return errors.Join(last.verdict(), r.box.Dump(ctx, filepath.Join(s.logs, "cluster.json")))
}

// arrange starts the controller once all pods exist, so that one plan packs them.
func (r *run) arrange(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	objects, err := sandbox.Decode(bytes.NewReader(clusterManifests))
	if err != nil {
		return err
	}
	if err := r.box.Apply(ctx, objects...); err != nil {
		return err
	}
	for _, a := range r.apps {
		for _, object := range a.objects(r.jobTime) {
			if err := r.box.Client.Create(ctx, object); err != nil {
				return err
			}
		}
	}
	if _, err := r.box.Await(ctx, time.Second, (*sandbox.Outcome).PodsExist); err != nil {
		return err
	}
	if r.controller, err = r.box.StartController(ctx); err != nil {
		return err
	}
	outcome, err := r.box.Await(ctx, 3*time.Second, func(o *sandbox.Outcome) error { return o.Settled(0) })
	if err != nil {
		return err
	}
	r.first = lo.SliceToMap(outcome.Machines, func(m sandbox.Machine) (string, bool) { return m.ID, true })
	return nil
}

// drift edits the pool, unless the roll would then prove less than it claims.
func (r *run) drift(ctx context.Context) error {
	p, err := r.observe(ctx)
	jobs := lo.CountBy(r.apps, func(a app) bool { return a.kind == job })
	switch {
	case err != nil:
		return err
	case p.nodes < r.nodes:
		return fmt.Errorf("the workloads fill only %d nodes", p.nodes)
	case p.Served != p.services:
		return fmt.Errorf("only %d of the %d Services have a ready endpoint before the drift", p.Served, p.services)
	case len(p.unfinished) < jobs:
		return errors.New("a Job has finished before the drift; raise --job-time")
	}
	say("%d nodes run %d Deployments, %d StatefulSets and %d Jobs. The pool drifts.", p.nodes, p.services, len(r.apps)-p.services-jobs, jobs)
	return r.box.Client.Patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}, client.RawPatch(types.MergePatchType, []byte(drift)))
}

// follow returns the last state, once the roll is over or its time is up.
func (r *run) follow(ctx context.Context) (progress, error) {
	began, seen := time.Now(), map[string]int{}
	for busyAt, saidAt := began, began; ; time.Sleep(pollInterval) {
		p, err := r.observe(ctx)
		if err != nil {
			return p, err
		}
		// One watch can be ahead of another. The verdict rests on the last report alone.
		for _, violation := range p.violations() {
			if seen[violation.Error()]++; seen[violation.Error()] == 3 {
				say("VIOLATION: %v", violation)
			}
		}
		if time.Since(saidAt) >= lineInterval {
			saidAt = time.Now()
			say("Old nodes: %d. Being disrupted: %d. Evictions: %d. Running Jobs: %d.", len(p.old), p.InFlight, p.Evictions, len(p.unfinished))
		}
		if p.remaining() != nil {
			busyAt = time.Now()
		}
		switch {
		case time.Since(busyAt) >= quiet:
			say("At rest %s after the drift.", busyAt.Sub(began).Round(time.Second))
			return p, nil
		case busyAt.Sub(began) > r.timeout:
			say("The roll has not ended within %s.", r.timeout)
			return p, nil
		case p.killIsDue():
			say("The controller is killed. Being disrupted: %d. Pods outside their ReplicaSet: %d.", p.InFlight, p.Orphans)
			r.controller.Kill()
			r.killed++
			if r.controller, err = r.box.StartController(ctx); err != nil {
				return p, err
			}
		}
	}
}

func (r *run) observe(ctx context.Context) (progress, error) {
	p := progress{nodes: len(r.first), services: lo.CountBy(r.apps, app.isDeployment), killed: r.killed}
	at, instances := time.Now(), r.box.Cloud.Instances()
	for _, instance := range instances {
		if r.first[instance.ID] && instance.Alive() {
			p.old = append(p.old, instance.PrivateDNSName())
		}
	}
	r.witness.Tell(func(h *watcher.History) {
		h.Instances(at, lo.Map(instances, func(i fakeaws.Instance, _ int) watcher.Instance {
			return watcher.Instance{ProviderID: i.ProviderID(), Claim: i.Tags[karpv1.Group+"/nodeclaim"], LaunchedAt: i.LaunchedAt, Alive: i.Alive()}
		})...)
	})
	p.Report = r.witness.Report()

	var jobs batchv1.JobList
	outcome, err := r.box.Observe(ctx)
	if err := errors.Join(err, r.box.Client.List(ctx, &jobs), r.box.Err()); err != nil {
		return p, err
	}
	p.unsettled = outcome.Settled(0)
	for _, job := range jobs.Items {
		if job.Status.CompletionTime == nil {
			p.unfinished = append(p.unfinished, job.Name)
		}
	}
	return p, nil
}
