// Package cloud is what the controllers need from a cloud provider.
package cloud

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// ClassKind is what a provider knows of its node classes without a network.
type ClassKind interface {
	drift.ClassKind

	// NewClass returns an empty class.
	NewClass() model.NodeClass
	// Conditions returns a class's conditions for changing.
	Conditions(model.NodeClass) *[]metav1.Condition
	// SelectedSubnets returns the subnets in a class's status.
	SelectedSubnets(model.NodeClass) []Subnet
	// LaunchAnnotations returns what a claim is to record of the class that launches it.
	LaunchAnnotations(model.NodeClass) map[string]string
	// TaggedAnnotations returns the keys, at least one, that are "true" on a claim once
	// TagRegistered has succeeded. The first alone is read.
	TaggedAnnotations() []string
}

// Subnet is a network that a class launches into.
type Subnet struct{ ID, Zone, ZoneID string }

// Provider launches and ends instances. It is safe for concurrent use, and it
// only ever lists or touches instances that are tagged as this cluster's. Given the
// ID of any other, it returns ErrNotOwned.
type Provider interface {
	ClassKind

	// Preview returns a copy of a class with the status, Ready included, that Stowage
	// would give it. If a lookup fails, it returns the copy along with the error.
	Preview(ctx context.Context, class model.NodeClass) (model.NodeClass, error)
	// InstanceTypes returns what a resolved class can launch. Offerings that
	// failed recently are marked unavailable. It answers from memory once warm.
	InstanceTypes(ctx context.Context, class model.NodeClass) ([]*catalog.InstanceType, error)
	// Subnets returns, from memory, the free addresses of a resolved class's subnets.
	// It returns nil unless it has a recent count of them all.
	Subnets(class model.NodeClass) []catalog.Subnet

	// Launch starts one instance, or returns the one that an earlier call started
	// for the same claim. After a *LaunchError no instance exists for the token,
	// and the next attempt needs a new one. After any other error the outcome is
	// unknown, and the request must be repeated with the same token.
	Launch(ctx context.Context, request LaunchRequest) (*Instance, error)
	// Get returns ErrNotFound for an instance that is terminated or unknown. An
	// instance can be unknown for some minutes after its launch.
	Get(ctx context.Context, providerID string) (*Instance, error)
	// List returns every instance that is not terminated, or an error: never a
	// part of them.
	List(ctx context.Context) ([]*Instance, error)
	// Terminate asks for the instance's end, and returns ErrNotFound once it is
	// terminated or unknown. It may be repeated.
	Terminate(ctx context.Context, providerID string) error
	// TagRegistered adds the tags that name the instance's Node and claim. It may
	// return ErrBusy.
	TagRegistered(ctx context.Context, providerID, nodeName, claimName string) error
}

// ErrNotFound reports an instance that is terminated or unknown.
var ErrNotFound = errors.New("instance not found")

// ErrNotOwned reports an instance that exists, but is not tagged as this cluster's.
// It may well be running pods.
var ErrNotOwned = errors.New("instance lacks this cluster's tags")

// ErrBusy reports a call that was not made, because too many like it are waiting.
var ErrBusy = errors.New("too many calls are waiting for the cloud's rate limit")

// LaunchRequest asks for one instance.
type LaunchRequest struct {
	Claim *karpv1.NodeClaim
	Class model.NodeClass
	// Offerings are ranked, best first, and share one capacity type.
	Offerings []plan.Offering
	// Subnets holds, by zone, the IDs of the subnets that have addresses for the
	// node and its pods, best first. If it is nil, any subnet of the class will do.
	Subnets map[string][]string
	// Token identifies the attempt, in at most 64 ASCII characters.
	Token string
	// Replay is set when the token may have been sent before.
	Replay bool
	// Record durably replaces the claim's token, which lets the launch share one
	// request with those of other claims. From then on, a replay must bring the new
	// token. It is called at most once, and returns before Launch does. If it is
	// nil, the launch is made alone.
	Record func(ctx context.Context, token string) error
}

// Instance is a machine that is running, or starting or ceasing to.
type Instance struct {
	ProviderID string
	ImageID    string
	LaunchedAt time.Time
	// Terminating is set once the instance is shutting down.
	Terminating bool
	// ClaimName is empty if the instance has no tag that names its claim.
	ClaimName string
	// SharedToken is set if the instance was launched together with others. The
	// tokens of their claims start with it.
	SharedToken string
	// ReservationID names the capacity reservation that the instance is in. It is
	// empty once that has ended.
	ReservationID string

	// SubnetID and SecurityGroupIDs are those of the primary network interface.
	// Launch may leave them empty.
	SubnetID         string
	SecurityGroupIDs []string
	// Unpriced is set by List if InstanceTypes leaves out the instance's offering
	// for want of a price, although it is on sale.
	Unpriced bool

	// The remaining fields are set by Launch only.

	// Labels are the well-known labels of the type and offering.
	Labels      map[string]string
	Capacity    corev1.ResourceList
	Allocatable corev1.ResourceList
}

// LaunchFailure says how to react to a launch that started nothing.
type LaunchFailure int

const (
	// NoCapacity means that none of the offerings can be had now. They are marked
	// unavailable, so a new plan will avoid them.
	NoCapacity LaunchFailure = iota + 1
	// Misconfigured means that the class or the account must change first.
	Misconfigured
	// Transient means that another attempt may succeed.
	Transient
)

// LaunchError is a definite answer that a launch started nothing.
type LaunchError struct {
	Failure LaunchFailure
	// Code is the provider's error code, fit for a condition's reason.
	Code string
	// Message is one sentence for the user.
	Message string
}

func (e *LaunchError) Error() string { return e.Message }
