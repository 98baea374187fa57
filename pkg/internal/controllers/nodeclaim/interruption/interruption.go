// Package interruption deletes the NodeClaims of instances that the cloud is about
// to take away, or that fail its status checks. The deletion starts the drain and
// the plan for a replacement together.
package interruption

import (
	"context"
	"path"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
)

// claimsByInstance returns the launched claims by their instances' IDs. An instance
// that is not among them is somebody else's, or gone.
func claimsByInstance(env controllers.Env) map[string]*karpv1.NodeClaim {
	claims := map[string]*karpv1.NodeClaim{}
	for _, claim := range env.State.Claims.List() {
		if claim.Status.ProviderID != "" && env.State.Manages(claim) {
			claims[path.Base(claim.Status.ProviderID)] = claim
		}
	}
	return claims
}

// giveUp deletes a claim, and reports whether it was this call that did. reason
// labels the disruption metric. Unless it is urgent, the drain takes its time to spare the pods.
func giveUp(ctx context.Context, env controllers.Env, claim *karpv1.NodeClaim, reason string, urgent bool) (bool, error) {
	const eventReason, message = "TerminatingOnInterruption", "The node is being drained because of an interruption"
	if urgent && !annotations.DrainAtOnce(claim) {
		var err error
		if claim, err = write.PatchAnyVersion(ctx, env.Client, claim, annotations.SetDrainAtOnce); err != nil {
			return false, lo.Ternary(apierrors.IsInvalid(err), nil, client.IgnoreNotFound(err))
		}
	}
	for attempt := 1; claim.DeletionTimestamp == nil; attempt++ {
		err := env.Discard(ctx, claim, reason, eventReason, message)
		if err == nil {
			env.Tell(env.Events.Warning, claim, eventReason, message)
			return true, nil
		}
		if !apierrors.IsConflict(err) || attempt == 5 {
			return false, client.IgnoreNotFound(err)
		}
		// The cache is behind, perhaps on the deletion for a duplicate of this notice.
		stored, err := env.LiveClaim(ctx, claim.Name)
		if client.IgnoreNotFound(err) != nil {
			return false, err
		}
		if stored.UID != claim.UID {
			break
		}
		claim = stored
	}
	return false, nil
}
