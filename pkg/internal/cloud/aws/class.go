package aws

import (
	"context"
	"errors"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/fleet"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Preview implements cloud.Provider.
func (p *Provider) Preview(ctx context.Context, class model.NodeClass) (model.NodeClass, error) {
	own := classes.EC2(class).DeepCopy()
	err := p.ResolveClass(ctx, own)
	classes.Summarize(own, p.Clock.Now())
	return own, err
}

// ResolveClass implements ec2nodeclass.Resolver.
func (p *Provider) ResolveClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	return errors.Join(
		p.record(class, awsv1.ConditionSubnetsReady, p.network.ResolveSubnets(ctx, class)),
		p.record(class, awsv1.ConditionSecurityGroupsReady, p.network.ResolveSecurityGroups(ctx, class)),
		p.record(class, awsv1.ConditionAMIsReady, p.images.Resolve(ctx, class)),
		p.record(class, awsv1.ConditionInstanceProfileReady, p.resolveProfile(ctx, class)),
		p.record(class, awsv1.ConditionPlacementGroupReady, p.Groups.Resolve(ctx, class)),
		p.record(class, awsv1.ConditionCapacityReservationsReady, p.Reservations.Resolve(ctx, class)),
		p.record(class, awsv1.ConditionValidationSucceeded, p.validate(ctx, class)),
		p.reportIgnored(class),
	)
}

// record sets a condition from the outcome of its lookup, and returns the outcome
// if the lookup failed. A failure leaves alone a condition that is true for the
// present spec, so an outage of one API stops no launches.
func (p *Provider) record(class *awsv1.EC2NodeClass, conditionType string, outcome error) error {
	condition := metav1.Condition{
		Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType,
		ObservedGeneration: class.Generation, LastTransitionTime: metav1.NewTime(p.Clock.Now()),
	}
	if problem, ok := errors.AsType[*nodeclass.Problem](outcome); ok {
		condition.Status = lo.Ternary(problem.Harmless, metav1.ConditionTrue, metav1.ConditionFalse)
		condition.Reason, condition.Message, outcome = problem.Reason, problem.Message, nil
	} else if outcome != nil {
		if conditions.Current(class, class.Status.Conditions, conditionType).Status == metav1.ConditionTrue {
			return outcome
		}
		condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, "LookupFailed", awsapi.Summary(outcome)
		if awsapi.Denied(awsapi.Code(outcome)) {
			condition.Status, condition.Reason = metav1.ConditionFalse, "Unauthorized"
		}
	}
	meta.SetStatusCondition(&class.Status.Conditions, condition)
	return outcome
}

func (p *Provider) resolveProfile(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if err := tags.Validate(class); err != nil && class.Spec.Role != "" {
		return nodeclass.Failed("InvalidSpec", err.Error())
	}
	if p.options.ReadOnly {
		return nil
	}
	return p.profiles.Resolve(ctx, class)
}

// validate renders the user data of a node without a pool's labels and taints. A
// pool that adds enough of those to pass the size limit fails at its launch.
func (p *Provider) validate(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if err := fleet.Validate(class); err != nil {
		return nodeclass.Failed("InvalidSpec", err.Error())
	}
	info, err := p.Cluster.Info(ctx)
	if err != nil {
		return err
	}
	if _, err := userdata.Render(class, info, userdata.NodeOf(&karpv1.NodeClaim{}, karpv1.CapacityTypeOnDemand)); err != nil {
		return nodeclass.Failed("InvalidUserData", err.Error())
	}
	// A class that lacks one of these is not ready anyway, and says why.
	if p.options.DisableDryRun || p.options.ReadOnly || len(class.Status.Subnets) == 0 || len(class.Status.AMIs) == 0 ||
		!lo.EveryBy(classes.Prerequisites, func(need string) bool { return meta.IsStatusConditionTrue(class.Status.Conditions, need) }) {
		return nil
	}
	return p.DryRun(ctx, class, info)
}

// reportIgnored keeps a false condition on a class for as long as it has settings
// that its family cannot apply. Such a class still launches nodes.
func (p *Provider) reportIgnored(class *awsv1.EC2NodeClass) error {
	if faults := nodeclass.Ignored(class); len(faults) > 0 {
		return p.record(class, stowage.ConditionFullyHonored, nodeclass.Failed("SettingsNotActedOn", strings.Join(faults, ". ")))
	}
	meta.RemoveStatusCondition(&class.Status.Conditions, stowage.ConditionFullyHonored)
	return nil
}

// ReleaseClass implements ec2nodeclass.Resolver.
func (p *Provider) ReleaseClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	p.Forget(class.Name)
	return errors.Join(p.Templates.DeleteClass(ctx, class.Name), p.profiles.Release(ctx, class))
}
