package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/feed"
)

const (
	replicasPerNode = 20
	// podsPerWave is what a control plane that shares two cores with its nodes can start
	// without missing their heartbeats.
	podsPerWave = 1000
)

// running is a cluster that the controller builds in the sandbox, wave by wave, for pods
// that need at least size nodes.
type running struct{ size int }

func (running) prepare(context.Context, *sandbox.Sandbox) (feed.Objects, error) { return nil, nil }

func (r running) await(ctx context.Context, box *sandbox.Sandbox) (figures, error) {
	began, services, pods := time.Now(), servicesFor(r.size, replicasPerNode), 0
	for i, s := range services {
		if err := s.create(ctx, box); err != nil {
			return figures{}, err
		}
		before := pods
		if pods += s.replicas; pods/podsPerWave == before/podsPerWave && i < len(services)-1 {
			continue
		}
		if err := awaitPods(ctx, box, pods); err != nil {
			return figures{}, err
		}
		fmt.Printf("%d pods run after %.0f s\n", pods, time.Since(began).Seconds())
	}
	return figures{least: r.size, scaleUp: time.Since(began)}, nil
}

func awaitPods(ctx context.Context, box *sandbox.Sandbox, pods int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := box.Await(ctx, 0, func(o *sandbox.Outcome) error {
		// Looking at every pod is costly, and takes the control plane's cores.
		time.Sleep(time.Second)
		return errors.Join(o.Settled(0), lo.Validate(len(o.Pods) >= seedNodes+pods, "%d of %d pods exist", len(o.Pods), seedNodes+pods))
	})
	if err != nil {
		return fmt.Errorf("the cluster did not settle: %w", err)
	}
	return nil
}

func (s service) create(ctx context.Context, box *sandbox.Sandbox) error {
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, s.deployment()}
	if budget := s.budget(); budget != nil {
		objects = append(objects, budget)
	}
	for _, object := range objects {
		if err := box.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// deployment makes the pods that a fed service has, for nodes of the seed's type.
func (s service) deployment() *appsv1.Deployment {
	spec := s.pod(0, "").Spec
	spec.Hostname, spec.Volumes[0].Name = "", spec.Containers[0].VolumeMounts[0].Name
	spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: "m5.2xlarge"}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: s.name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(s.replicas)), Selector: s.selector(),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.selector().MatchLabels}, Spec: spec},
		},
	}
}
