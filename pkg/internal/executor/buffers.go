package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// reportBuffers writes what a plan found into the status of each buffer.
func (e *launcher) reportBuffers(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) error {
	planned := lo.KeyBy(decided.Buffers, func(b plan.Buffer) string { return b.Name })
	var errs []error
	for _, b := range cluster.Buffers {
		_, err := write.PatchStatus(ctx, e.Client, b.Object, func(object *autoscalingv1beta1.CapacityBuffer) {
			setBufferStatus(object, b, planned[b.Name()], cluster.Now)
		})
		// The next plan has the buffer as it is then.
		if !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}

func setBufferStatus(object *autoscalingv1beta1.CapacityBuffer, resolved buffer.Buffer, planned plan.Buffer, now time.Time) {
	status := &object.Status
	*status = autoscalingv1beta1.CapacityBufferStatus{ProvisioningStrategy: object.Spec.ProvisioningStrategy, Conditions: status.Conditions}
	edit := conditions.Edit(object, &status.Conditions, now)
	if resolved.Problem != "" {
		edit.False(autoscalingv1beta1.ConditionReadyForProvisioning, autoscalingv1beta1.ReasonResolutionFailed, resolved.Problem)
		edit.False(autoscalingv1beta1.ConditionProvisioning, autoscalingv1beta1.ReasonResolutionFailed, resolved.Problem)
		return
	}
	status.Replicas = new(int32(min(resolved.Replicas, buffer.MaxReplicas)))
	if status.PodTemplateRef = object.Spec.PodTemplateRef; status.PodTemplateRef != nil {
		status.PodTemplateGeneration = &resolved.Generation
	}
	edit.TrueFor(autoscalingv1beta1.ConditionReadyForProvisioning, autoscalingv1beta1.ReasonResolved)
	room := fmt.Sprintf("Ready nodes have room for %d of %d pods", planned.Ready, planned.Replicas)
	switch {
	case planned.Ready == planned.Replicas:
		edit.TrueFor(autoscalingv1beta1.ConditionProvisioning, autoscalingv1beta1.ReasonFitsExistingCapacity)
	case planned.Reason == "":
		edit.False(autoscalingv1beta1.ConditionProvisioning, autoscalingv1beta1.ReasonRequiresNewCapacity, room+", and nodes for the rest are on their way")
	default:
		edit.False(autoscalingv1beta1.ConditionProvisioning, autoscalingv1beta1.ReasonUnschedulable, room+". "+planned.Reason)
	}
}
