package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	// PassedFor and FailedFor are how long the result of a dry run stands.
	PassedFor = 30 * time.Minute
	FailedFor = time.Minute
	// dryRunPool fills the pool's tag, which the stock policy demands.
	dryRunPool = "dry-run"
)

// dryRunResult holds for one version of a class.
type dryRunResult struct {
	version string
	outcome error
}

// errTooEarly reports that EC2 does not see a new template or profile yet.
var errTooEarly = errors.New("too early for a dry run")

// DryRun asks EC2 whether a class whose status is complete may launch. It returns a
// *nodeclass.Problem if not, and any other error if EC2 gave no answer.
func (l *Launcher) DryRun(ctx context.Context, class *awsv1.EC2NodeClass, cluster userdata.Cluster) error {
	version := fmt.Sprint(class.UID, class.Generation, class.Status.InstanceProfile, class.Status.SecurityGroups, class.Status.AMIs)
	cached, _ := l.dryRuns.Get(class.Name)
	if known, ok := cached.(dryRunResult); ok && known.version == version {
		return known.outcome
	}
	err := l.tryLaunch(ctx, class, cluster)
	switch _, rejected := errors.AsType[*nodeclass.Problem](err); {
	case errors.Is(err, errTooEarly):
		return nil // The next resolution tries again.
	case rejected:
		l.dryRuns.Set(class.Name, dryRunResult{version, err}, FailedFor)
	case err == nil:
		l.dryRuns.Set(class.Name, dryRunResult{version, nil}, PassedFor)
	}
	return err
}

func (l *Launcher) tryLaunch(ctx context.Context, class *awsv1.EC2NodeClass, cluster userdata.Cluster) error {
	fr, err := l.trialRequest(ctx, class, cluster)
	if err != nil {
		return err
	}
	g := fr.groups[0]
	if g.template, err = l.Templates.Ensure(ctx, g.spec); err != nil {
		if refused := (refusal{code: awsapi.Code(err)}); refused.cause().failure != cloud.Misconfigured {
			return err
		}
		return rejection("CreateLaunchTemplate", err)
	}
	err = l.authorize(ctx, fr)
	if _, rejected := errors.AsType[*nodeclass.Problem](err); !rejected {
		return err
	}
	// A policy may allow some instance types only, so one that the class runs is tried too.
	running, listErr := l.Instances.List(ctx)
	running = lo.Filter(running, func(i *instances.Instance, _ int) bool { return i.ClassName == class.Name })
	if listErr != nil || len(running) == 0 {
		return err
	}
	newest := slices.MaxFunc(running, func(a, b *instances.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	g.overrides[0].instanceType, g.overrides[0].image = newest.InstanceType, newest.ImageID
	return l.authorize(ctx, fr)
}

// trialRequest returns a request for a common type, since a class knows nothing of its pools.
func (l *Launcher) trialRequest(ctx context.Context, class *awsv1.EC2NodeClass, cluster userdata.Cluster) (*fleetRequest, error) {
	placed, err := l.Groups.Of(ctx, class)
	if err != nil {
		return nil, err
	}
	image, subnet := class.Status.AMIs[0], class.Status.Subnets[0]
	only := override{instanceType: "m5.large", zone: subnet.Zone, subnet: subnet.ID, image: image.ID}
	if slices.ContainsFunc(image.Requirements, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == corev1.LabelArchStable && !requirements.Allows(karpv1.Requirement{Operator: r.Operator, Values: r.Values}, "amd64", true)
	}) {
		only.instanceType = "m6g.large"
	}
	fr := &fleetRequest{class: class, size: 1, capacityType: catalog.OnDemand, placement: templates.Placement{GroupID: placed.ID}, groups: []*group{{overrides: []override{only}}}}
	return fr, fr.render(cluster, dryRunPool, userdata.NodeOf(&karpv1.NodeClaim{}, catalog.OnDemand))
}

// authorize tries RunInstances too, which a real fleet calls with the same rights.
func (l *Launcher) authorize(ctx context.Context, fr *fleetRequest) error {
	fleet := fr.input()
	fleet.DryRun, fleet.ClientToken = new(true), nil
	_, err := l.EC2.CreateFleet(ctx, fleet)
	if err := l.classify("CreateFleet", fr, err); err != nil {
		return err
	}
	g := fr.groups[0]
	_, err = l.EC2.RunInstances(ctx, &ec2.RunInstancesInput{
		DryRun: new(true), MinCount: new(int32(1)), MaxCount: new(int32(1)),
		LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateName: &g.template, Version: new("$Latest")},
		InstanceType:   types.InstanceType(g.overrides[0].instanceType), ImageId: &g.overrides[0].image,
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: new(int32(0)), SubnetId: &g.overrides[0].subnet,
			Groups: nodeclass.SecurityGroupIDs(fr.class),
		}},
		TagSpecifications: fr.tagSpecifications(types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface),
	})
	return l.classify("RunInstances", fr, err)
}

// classify takes only a denial as a rejection. Any other fault that EC2 finds may be
// one of the trial's instance type.
func (l *Launcher) classify(action string, fr *fleetRequest, err error) error {
	switch refused := (refusal{code: awsapi.Code(err), message: awsapi.Message(err)}); {
	case refused.cause() == denied:
		return rejection(action, err)
	case refused.cause() == templateUnseen:
		l.Templates.Forget(fr.groups[0].template)
		return errTooEarly
	case refused.cause() == profileUnseen:
		return errTooEarly
	case awsapi.Refused(err) && !awsapi.Throttled(refused.code):
		return nil // This includes DryRunOperation, the answer to a call that is allowed.
	default:
		return err
	}
}

func rejection(action string, err error) error {
	if awsapi.Denied(awsapi.Code(err)) {
		return nodeclass.Failed(action+"AuthCheckFailed",
			awsapi.Summary(err)+" Grant the controller's role this action or, if a policy refuses only the trial launch, set DISABLE_DRY_RUN.")
	}
	return nodeclass.Failed("InvalidLaunchTemplate", awsapi.Summary(err))
}
