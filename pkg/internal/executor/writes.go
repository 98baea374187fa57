package executor

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const createAttempts = 4

// create sends a create again while its outcome is unknown. If it stays so, later plans
// count on the claim for as long as it could still appear. reason is a metric's label.
func (e *Env) create(ctx context.Context, claim *karpv1.NodeClaim, reason string) (created *karpv1.NodeClaim, err error) {
	inDoubt := false
	for range createAttempts {
		created = claim.DeepCopy()
		switch err = e.Client.Create(ctx, created); {
		case err == nil:
			inDoubt = false
			e.State.Wrote(created)
		case apierrors.IsAlreadyExists(err) && inDoubt:
			err = nil
		case !refused(err) && !utilnet.IsConnectionRefused(err):
			inDoubt = true
			continue
		}
		break
	}
	if inDoubt {
		e.State.MayHaveCreated(claim)
	}
	if err != nil {
		return nil, fmt.Errorf("creating NodeClaim %s: %w", claim.Name, err)
	}
	metrics.ClaimsCreated.WithLabelValues(reason, kube.PoolName(claim), claim.Annotations[karpv1.MinValuesRelaxedAnnotationKey]).Inc()
	return created, nil
}

// refused reports whether an error proves that the request changed nothing.
func refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.Status().Code/100 == 4 && status.Status().Code != http.StatusRequestTimeout
}

// updateClaim outlasts conflicts, and makes later snapshots show the result.
func (e *Env) updateClaim(ctx context.Context, patch write.Func[*karpv1.NodeClaim], claim *karpv1.NodeClaim, change func(*karpv1.NodeClaim)) (*karpv1.NodeClaim, error) {
	updated, err := write.Retrying(patch, e.LiveClaim)(ctx, e.Client, claim, change)
	if err != nil {
		e.State.MayHavePatched(claim)
	} else if updated != claim {
		e.State.Wrote(updated)
	}
	return updated, err
}

// patchNode outlasts conflicts. node must be the API server's copy: against a cache that
// has yet to show a taint, its removal would look like no change, and would never be sent.
func (e *Env) patchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	_, err := write.Retrying(write.Patch[*corev1.Node], write.Reader[corev1.Node](e.Live))(ctx, e.Client, node, change)
	return err
}

// updateNode changes a claim's Node, if it has one.
func (e *Env) updateNode(ctx context.Context, claim *karpv1.NodeClaim, change func(*corev1.Node)) error {
	node, err := e.LiveNode(ctx, claim)
	if node == nil {
		return err
	}
	return e.patchNode(ctx, node, change)
}
