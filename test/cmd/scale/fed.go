package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/feed"
)

// fed is a cluster of which only the seed's nodes exist. The controller is told of the rest.
type fed struct {
	size     int
	nodes    []*corev1.Node
	claims   []*karpv1.NodeClaim
	services []service
}

// launchModels has a controller launch the seed's nodes, and returns them with their claims.
func launchModels(ctx context.Context, box *sandbox.Sandbox) ([]sandbox.Machine, map[string]karpv1.NodeClaim, error) {
	controller, err := box.StartController(ctx, everyRoundSearches)
	if err != nil {
		return nil, nil, err
	}
	defer controller.Stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := box.Await(ctx, 0, func(o *sandbox.Outcome) error {
		return errors.Join(o.Settled(0), lo.Validate(len(o.Machines) == seedNodes, "%d nodes are up", len(o.Machines)))
	}); err != nil {
		return nil, nil, err
	}
	// Each claim needs its tags and conditions now, as a copy cannot be written to.
	outcome, err := awaitRest(ctx, box, controller, func() []string { return nil })
	if err != nil {
		return nil, nil, err
	}
	var claims karpv1.NodeClaimList
	err = box.Client.List(ctx, &claims)
	return outcome.Machines, lo.KeyBy(claims.Items, func(claim karpv1.NodeClaim) string { return claim.Status.NodeName }), err
}

// prepare copies the seed's nodes, each with a claim and an instance of its own.
func (c *fed) prepare(ctx context.Context, box *sandbox.Sandbox) (feed.Objects, error) {
	models, claims, err := launchModels(ctx, box)
	if err != nil {
		return nil, err
	}
	c.services = servicesFor(c.size, podsPerNode-daemonsPerNode)
	for i := range c.size {
		model, name := models[i%len(models)], fmt.Sprintf("general-%05d", i)
		instance := box.Cloud.CloneInstance(model.Instance, fakeaws.Tags{"karpenter.sh/nodeclaim": name})

		claim := new(claims[model.Node.Name]).DeepCopy()
		claim.SetGroupVersionKind(karpv1.GroupVersion.WithKind(karpv1.NodeClaimKind))
		claim.Name, claim.UID = name, types.UID(name)
		claim.Status.ProviderID, claim.Status.NodeName = instance.ProviderID(), instance.PrivateDNSName()
		delete(claim.Annotations, stowage.PlannedPodsAnnotation)

		node := model.Node.DeepCopy()
		node.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
		node.Name, node.UID, node.Spec.ProviderID = instance.PrivateDNSName(), types.UID(instance.ID), instance.ProviderID()
		node.Labels[corev1.LabelHostname] = node.Name
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: instance.PrivateIP}}
		for i := range node.OwnerReferences {
			node.OwnerReferences[i].Name, node.OwnerReferences[i].UID = claim.Name, claim.UID
		}
		c.nodes, c.claims = append(c.nodes, node), append(c.claims, claim)
	}
	return feed.Objects{
		"/api/v1/pods": c.pods, "/api/v1/nodes": all(c.nodes),
		"/apis/karpenter.sh/v1/nodeclaims": all(c.claims), "/apis/policy/v1/poddisruptionbudgets": c.budgets,
	}, nil
}

func (c *fed) await(context.Context, *sandbox.Sandbox) (figures, error) {
	return figures{nodes: c.size, least: c.size + seedNodes, pods: c.size * podsPerNode}, nil
}

func all[T runtime.Object](objects []T) func(func(runtime.Object) bool) {
	return func(yield func(runtime.Object) bool) {
		lo.EveryBy(objects, func(object T) bool { return yield(object) })
	}
}
