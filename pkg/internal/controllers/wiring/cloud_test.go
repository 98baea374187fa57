package wiring_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

var errTimeout = errors.New("timed out")

// fakeCloud sells one instance type of 4 CPUs, which is cheaper in zone a than b.
type fakeCloud struct {
	classes.Kind
	mu sync.Mutex
	cloudState
}

type cloudState struct {
	instances map[string]*cloud.Instance
	byToken   map[string]*cloud.Instance
	launches  []cloud.LaunchRequest
	released  []string
	// unavailable holds the zones in which a launch has found no capacity.
	unavailable map[string]bool

	fullZone  string
	noSubnets bool
	// refusal is the answer to every launch.
	refusal error
	// mute starts instances but loses the answers.
	mute bool
	// blind denies knowing any instance.
	blind     bool
	listFails bool
	// untagged has every instance lose its tags.
	untagged bool
}

func newFakeCloud() *fakeCloud {
	return &fakeCloud{cloudState: cloudState{
		instances: map[string]*cloud.Instance{}, byToken: map[string]*cloud.Instance{}, unavailable: map[string]bool{},
	}}
}

func (f *fakeCloud) set(change func(*cloudState)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.cloudState)
}

func (f *fakeCloud) running() (ids []string) {
	f.set(func(s *cloudState) { ids = lo.Keys(s.instances) })
	return ids
}

func (f *fakeCloud) requests() (requests []cloud.LaunchRequest) {
	f.set(func(s *cloudState) { requests = slices.Clone(s.launches) })
	return requests
}

func nodeSize() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110")}
}

func typeLabels() map[string]string {
	return map[string]string{corev1.LabelInstanceTypeStable: "m5.xlarge", corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux"}
}

func (f *fakeCloud) ResolveClass(_ context.Context, class *awsv1.EC2NodeClass) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit := conditions.Edit(class, &class.Status.Conditions, clk.Now())
	for _, kind := range []string{
		awsv1.ConditionAMIsReady, awsv1.ConditionSecurityGroupsReady, awsv1.ConditionInstanceProfileReady,
		awsv1.ConditionPlacementGroupReady, awsv1.ConditionValidationSucceeded,
	} {
		edit.True(kind)
	}
	if f.noSubnets {
		edit.False(awsv1.ConditionSubnetsReady, "SubnetsNotFound", "no subnet matches")
	} else {
		edit.True(awsv1.ConditionSubnetsReady)
	}
	return nil
}

func (f *fakeCloud) Preview(ctx context.Context, class model.NodeClass) (model.NodeClass, error) {
	own := classes.EC2(class).DeepCopy()
	err := f.ResolveClass(ctx, own)
	classes.Summarize(own, clk.Now())
	return own, err
}

// Subnets has no counts, so every spec also shows that launches go ahead without them.
func (*fakeCloud) Subnets(model.NodeClass) []catalog.Subnet { return nil }

func (f *fakeCloud) ReleaseClass(_ context.Context, class *awsv1.EC2NodeClass) error {
	f.set(func(s *cloudState) { s.released = append(s.released, class.Name) })
	return nil
}

func (f *fakeCloud) InstanceTypes(context.Context, model.NodeClass) ([]*catalog.InstanceType, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offerings := lo.Map([]string{"a", "b"}, func(zone string, i int) catalog.Offering {
		return catalog.Offering{Zone: zone, CapacityType: karpv1.CapacityTypeOnDemand, Price: float64(1 + 9*i), Unavailable: lo.Ternary(f.unavailable[zone], "no capacity", "")}
	})
	return []*catalog.InstanceType{{Name: "m5.xlarge", Labels: typeLabels(), Capacity: nodeSize(), Allocatable: nodeSize(), Offerings: offerings}}, nil
}

func (f *fakeCloud) Launch(_ context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.launches = append(f.launches, request)
	switch zone := request.Offerings[0].Zone; {
	case f.byToken[request.Token] != nil:
	case f.refusal != nil:
		return nil, f.refusal
	case zone == f.fullZone:
		f.unavailable[zone] = true
		return nil, &cloud.LaunchError{Failure: cloud.NoCapacity, Code: "InsufficientInstanceCapacity", Message: "zone " + zone + " is full"}
	default:
		instance := &cloud.Instance{
			ProviderID: fmt.Sprintf("aws:///%s/i-%d", zone, len(f.byToken)), ClaimName: request.Claim.Name, LaunchedAt: clk.Now(),
			Labels:   lo.Assign(typeLabels(), map[string]string{corev1.LabelTopologyZone: zone, karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand}),
			Capacity: nodeSize(), Allocatable: nodeSize(),
		}
		f.byToken[request.Token], f.instances[instance.ProviderID] = instance, instance
	}
	if f.mute {
		return nil, errTimeout
	}
	return f.byToken[request.Token], nil
}

func (f *fakeCloud) Get(_ context.Context, id string) (*cloud.Instance, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.blind || f.instances[id] == nil {
		return nil, cloud.ErrNotFound
	}
	if f.untagged {
		return nil, cloud.ErrNotOwned
	}
	return f.instances[id], nil
}

func (f *fakeCloud) List(context.Context) ([]*cloud.Instance, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.listFails:
		return nil, errTimeout
	case f.blind, f.untagged:
		return nil, nil
	}
	return lo.Values(f.instances), nil
}

func (f *fakeCloud) Terminate(ctx context.Context, id string) error {
	_, err := f.Get(ctx, id)
	if err == nil {
		f.set(func(s *cloudState) { delete(s.instances, id) })
	}
	return err
}

func (f *fakeCloud) TagRegistered(ctx context.Context, id, _, _ string) error {
	_, err := f.Get(ctx, id)
	return err
}
