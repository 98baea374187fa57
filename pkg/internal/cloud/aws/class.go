package aws

import (
	"context"
	"errors"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/apierror"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/fleet"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/profiles"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// problem is a definite answer that a condition is false, unlike an error, which
// leaves that open.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

// remark is something to know about a condition that is true.
type remark problem

func (r *remark) Error() string { return r.message }

// Preview implements cloud.Provider.
func (p *Provider) Preview(ctx context.Context, class model.NodeClass) (model.NodeClass, error) {
	own := classes.EC2(class).DeepCopy()
	err := p.ResolveClass(ctx, own)
	classes.Summarize(own, p.clock.Now())
	return own, err
}

// ResolveClass implements ec2nodeclass.Resolver.
func (p *Provider) ResolveClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	return errors.Join(
		p.record(class, awsv1.ConditionSubnetsReady, p.resolveSubnets(ctx, class)),
		p.record(class, awsv1.ConditionSecurityGroupsReady, p.resolveSecurityGroups(ctx, class)),
		p.record(class, awsv1.ConditionAMIsReady, p.resolveImages(ctx, class)),
		p.record(class, awsv1.ConditionInstanceProfileReady, p.resolveProfile(ctx, class)),
		p.record(class, awsv1.ConditionPlacementGroupReady, p.resolvePlacementGroup(ctx, class)),
		p.record(class, awsv1.ConditionCapacityReservationsReady, p.resolveReservations(ctx, class)),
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
		ObservedGeneration: class.Generation, LastTransitionTime: metav1.NewTime(p.clock.Now()),
	}
	if found, ok := errors.AsType[*problem](outcome); ok {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, found.reason, found.message
		outcome = nil
	} else if found, ok := errors.AsType[*remark](outcome); ok {
		condition.Reason, condition.Message, outcome = found.reason, found.message, nil
	} else if outcome != nil {
		previous := meta.FindStatusCondition(class.Status.Conditions, conditionType)
		if previous != nil && previous.Status == metav1.ConditionTrue && previous.ObservedGeneration == class.Generation {
			return outcome
		}
		condition.Status, condition.Reason, condition.Message = metav1.ConditionUnknown, "LookupFailed", apierror.Summary(outcome)
		if apierror.Denied(apierror.Code(outcome)) {
			condition.Status, condition.Reason = metav1.ConditionFalse, "Unauthorized"
		}
	}
	meta.SetStatusCondition(&class.Status.Conditions, condition)
	return outcome
}

func (p *Provider) resolveProfile(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if err := tags.Validate(class); err != nil && class.Spec.Role != "" {
		return &problem{"InvalidSpec", err.Error()}
	}
	if p.options.ReadOnly {
		return nil
	}
	name, err := p.profiles.Ensure(ctx, class)
	if errors.Is(err, profiles.ErrUnusable) {
		return &problem{"InstanceProfileUnusable", err.Error()}
	}
	if err != nil {
		return err
	}
	class.Status.InstanceProfile = name
	if err := p.profiles.Prune(ctx, class, p.profilesInUse); err != nil {
		log.FromContext(ctx).Error(err, "Could not delete the instance profiles of earlier roles")
	}
	return nil
}

func (p *Provider) profilesInUse(ctx context.Context) ([]string, error) {
	all, err := p.instances.List(ctx)
	return lo.Map(all, func(i *instances.Instance, _ int) string { return i.Profile }), err
}

// validate renders the user data of a node without a pool's labels and taints. A
// pool that adds enough of those to pass the size limit fails at its launch.
func (p *Provider) validate(ctx context.Context, class *awsv1.EC2NodeClass) error {
	if err := fleet.Validate(class); err != nil {
		return &problem{"InvalidSpec", err.Error()}
	}
	info, err := p.cluster.Info(ctx)
	if err != nil {
		return err
	}
	if _, err := userdata.Render(class, info, userdata.NodeOf(&karpv1.NodeClaim{}, karpv1.CapacityTypeOnDemand)); err != nil {
		return &problem{"InvalidUserData", err.Error()}
	}
	// A class that lacks one of these is not ready anyway, and says why.
	needs := []string{
		awsv1.ConditionSubnetsReady, awsv1.ConditionSecurityGroupsReady, awsv1.ConditionAMIsReady,
		awsv1.ConditionInstanceProfileReady, awsv1.ConditionPlacementGroupReady,
	}
	if p.options.DisableDryRun || len(class.Status.Subnets) == 0 || len(class.Status.AMIs) == 0 ||
		!lo.EveryBy(needs, func(need string) bool { return meta.IsStatusConditionTrue(class.Status.Conditions, need) }) {
		return nil
	}
	err = p.launcher.DryRun(ctx, class)
	if rejected, ok := errors.AsType[*fleet.Rejection](err); ok {
		return &problem{rejected.Reason, rejected.Message}
	}
	return err
}

// ReleaseClass implements ec2nodeclass.Resolver.
func (p *Provider) ReleaseClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	p.classes.Forget(class.Name)
	return errors.Join(p.templates.DeleteClass(ctx, class.Name), p.profiles.Release(ctx, class))
}
