package cache

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// createWindow is how long an API server may go on with a request by default, so
// a create whose answer was lost can land this much later.
const createWindow = time.Minute

// write is a change to a claim that the cache may not show yet.
type write struct {
	// version is empty while the outcome is unknown.
	version string
	// assumed stands in, until its time, for a claim that may be being created.
	assumed *karpv1.NodeClaim
	until   time.Time
}

// Wrote makes later snapshots show this version of a claim, or a newer one.
func (s *State) Wrote(claim *karpv1.NodeClaim) {
	s.note(claim.Name, write{version: claim.ResourceVersion})
}

// MayHavePatched makes the next snapshot read a claim from the API server.
func (s *State) MayHavePatched(claim *karpv1.NodeClaim) { s.note(claim.Name, write{}) }

// MayHaveCreated makes later snapshots show a claim until it is certain that it
// was not created.
func (s *State) MayHaveCreated(claim *karpv1.NodeClaim) {
	s.note(claim.Name, write{assumed: claim, until: s.clock.Now().Add(createWindow)})
}

func (s *State) note(name string, w write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Before the first snapshot there is no need, as that lists the server's claims.
	if s.writes != nil {
		s.writes[name] = w
	}
}

// currentClaims returns the claims with every write of this leader and of earlier
// ones. It asks the API server for just those that the cache is behind on.
func (s *State) currentClaims(ctx context.Context) ([]*karpv1.NodeClaim, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writes == nil {
		if err := s.inherit(ctx); err != nil {
			return nil, err
		}
	}
	fresh := map[string]*karpv1.NodeClaim{}
	for name, w := range s.writes {
		if cached := s.Claims.Get(name); cached != nil && atLeast(cached.ResourceVersion, w.version) {
			delete(s.writes, name)
			continue
		}
		claim := &karpv1.NodeClaim{}
		switch err := s.live.Get(ctx, client.ObjectKey{Name: name}, claim); {
		case err == nil:
			fresh[name], s.writes[name] = claim, write{version: claim.ResourceVersion}
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("reading NodeClaim %s, which the cache is behind on: %w", name, err)
		case w.assumed != nil && s.clock.Now().Before(w.until):
			fresh[name] = w.assumed
		default:
			fresh[name] = nil
			delete(s.writes, name)
		}
	}
	claims := slices.DeleteFunc(s.Claims.List(), func(claim *karpv1.NodeClaim) bool { return lo.HasKey(fresh, claim.Name) })
	return append(claims, lo.Compact(lo.Values(fresh))...), nil
}

// inherit treats all that an earlier leader wrote as this one's own writes.
func (s *State) inherit(ctx context.Context) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(karpv1.GroupVersion.WithKind(karpv1.NodeClaimKind + "List"))
	if err := s.live.List(ctx, list); err != nil {
		return fmt.Errorf("listing NodeClaims: %w", err)
	}
	s.writes = make(map[string]write, len(list.Items))
	for i := range list.Items {
		s.writes[list.Items[i].Name] = write{version: list.Items[i].ResourceVersion}
	}
	return nil
}

func atLeast(version, wanted string) bool {
	order, err := resourceversion.CompareResourceVersion(version, wanted)
	return err == nil && order >= 0
}
