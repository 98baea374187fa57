// Package election keeps two controllers from acting at once, although their Leases are
// in different namespaces.
package election

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Holder returns a Lease of that name, in any namespace but those skipped, that a
// controller holds now, as "namespace/name (holder)". It returns "" if there is none.
func Holder(ctx context.Context, reader client.Reader, name string, now time.Time, skipped ...string) (string, error) {
	var leases coordinationv1.LeaseList
	if err := reader.List(ctx, &leases, client.MatchingFields{"metadata.name": name}); err != nil {
		return "", fmt.Errorf("looking for the Lease %s in all namespaces: %w", name, err)
	}
	for _, lease := range leases.Items {
		holder, term := lo.FromPtr(lease.Spec.HolderIdentity), time.Duration(lo.FromPtr(lease.Spec.LeaseDurationSeconds))*time.Second
		if holder != "" && now.Before(lo.FromPtr(lease.Spec.RenewTime).Add(term)) && !slices.Contains(skipped, lease.Namespace) {
			return fmt.Sprintf("%s/%s (%s)", lease.Namespace, name, holder), nil
		}
	}
	return "", nil
}
