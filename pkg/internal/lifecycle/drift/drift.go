// Package drift decides whether a NodeClaim still is what its pool and class
// would launch. Data that is missing or stale never makes a claim drifted.
package drift

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

// The reasons of the Drifted condition, in the order in which they are tried. Those of
// the provider follow.
const (
	ReasonNodePool      = "NodePoolDrifted"
	ReasonRequirements  = "RequirementsDrifted"
	ReasonUninitialized = "NotInitialized"
	ReasonInstanceType  = "InstanceTypeNotFound"
	ReasonNodeClass     = "NodeClassDrift"
)

// catalogLag is how long the catalog may take to learn of a type that has launched.
const catalogLag = time.Hour

// ClassKind is a provider's share in a judgement. It needs no network.
type ClassKind interface {
	Cloud() *catalog.Cloud
	// Stamp hashes the parts of a class's spec whose change drifts its claims.
	Stamp(model.NodeClass) drifthash.Stamp
	// Drift compares a claim and its instance with what its class, which is usable,
	// selects. instanceType is nil if it is not known.
	Drift(f Facts, instanceType *catalog.InstanceType) Verdict
}

// Facts are what is known of a claim. All but Kind, Claim and Now may be missing.
type Facts struct {
	Kind  ClassKind
	Now   time.Time
	Claim *karpv1.NodeClaim
	Pool  *karpv1.NodePool
	// Class is the one that the claim refers to, and Types are what it can launch.
	Class    model.NodeClass
	Types    []*catalog.InstanceType
	Instance *Instance
}

// Instance is what the cloud says of a claim's machine.
type Instance struct {
	SubnetID         string
	SecurityGroupIDs []string
	// Unpriced means that Types lacks the offering only for want of a price.
	Unpriced bool
	// ReservationID is empty outside a capacity reservation, and once that has ended.
	ReservationID string
}

// Verdict is why a claim has drifted. It is zero for a claim that is not known to.
type Verdict struct{ Reason, Message string }

// Judge returns the first reason for which a claim has drifted. A claim that has
// no instance or no valid pool has none.
func (f Facts) Judge() Verdict {
	if f.Claim.Status.ProviderID == "" || f.Pool == nil || validation.NodePool(f.Kind.Cloud(), f.Pool) != nil {
		return Verdict{}
	}
	if !Usable(f.Class) {
		f.Class, f.Types = nil, nil
	}
	kind, _ := lo.Find(f.Types, func(t *catalog.InstanceType) bool { return t.Name == f.Claim.Labels[corev1.LabelInstanceTypeStable] })
	if verdict := cmp.Or(f.poolHash(), f.requirements(kind), f.uninitialized()); verdict.Reason != "" || f.Class == nil {
		return verdict
	}
	return cmp.Or(f.offering(kind), f.classHash(), f.Kind.Drift(f, kind))
}

// Usable reports whether a class exists and may launch. Nothing drifts on account of any other.
func Usable(class model.NodeClass) bool { return class != nil && model.ClassFault(class) == "" }

// Record sets a claim's Drifted condition, or removes it for the zero Verdict. A
// change of reason keeps the time since which the claim has been drifted.
func (v Verdict) Record(claim *karpv1.NodeClaim, now time.Time) {
	if v.Reason == "" {
		meta.RemoveStatusCondition(&claim.Status.Conditions, karpv1.ConditionDrifted)
		return
	}
	meta.SetStatusCondition(&claim.Status.Conditions, metav1.Condition{
		Type: karpv1.ConditionDrifted, Status: metav1.ConditionTrue, Reason: v.Reason, Message: v.Message,
		ObservedGeneration: claim.Generation, LastTransitionTime: metav1.NewTime(now),
	})
}

// Because returns a verdict with a formatted message.
func Because(reason, format string, args ...any) Verdict {
	return Verdict{reason, fmt.Sprintf(format, args...)}
}

func (f Facts) poolHash() Verdict {
	if !drifthash.PoolChanged(f.Claim, f.Pool) {
		return Verdict{}
	}
	return Because(ReasonNodePool, "spec.template of NodePool %q has changed", f.Pool.Name)
}

// uninitialized gets a move for a node that is overdue but runs a workload. Any other is deleted.
func (f Facts) uninitialized() Verdict {
	if !kube.Reached(f.Claim, karpv1.ConditionRegistered) || kube.Reached(f.Claim, karpv1.ConditionInitialized) || !Overdue(f.Claim, f.Now) {
		return Verdict{}
	}
	return Because(ReasonUninitialized, "the node is not initialized after %.0f minutes", InitializationTimeout.Minutes())
}

// InitializationTimeout is how long after its claim's creation a node may become initialised.
const InitializationTimeout = 30 * time.Minute

// Overdue reports whether a claim has had its time to become initialised.
func Overdue(claim *karpv1.NodeClaim, now time.Time) bool {
	return !claim.CreationTimestamp.IsZero() && now.Sub(claim.CreationTimestamp.Time) >= InitializationTimeout
}

func (f Facts) classHash() Verdict {
	if !drifthash.ClassChanged(f.Claim, f.Class, f.Kind.Stamp) {
		return Verdict{}
	}
	return Because(ReasonNodeClass, "the spec of %s %q has changed", f.Kind.Cloud().Class.Kind, f.Class.GetName())
}

// requirements takes a well-known label that the claim lacks from its type, since
// an older controller may not have written it.
func (f Facts) requirements(kind *catalog.InstanceType) Verdict {
	keys := f.Kind.Cloud().Labels
	for _, r := range f.Pool.Spec.Template.Spec.Requirements {
		key := requirements.Normalize(r.Key)
		value, present := f.Claim.Labels[key]
		if !present && kind != nil {
			value, present = kind.Labels[key]
		}
		unknown := !present && (slices.Contains(keys.OfOffering(), key) || kind == nil && slices.Contains(keys.OfType(), key))
		if !unknown && !requirements.Allows(r, value, present) {
			return Because(ReasonRequirements, "NodePool %q requires %s, and the node has %s",
				f.Pool.Name, requirements.Describe(r.Key, r.Operator, r.Values), lo.Ternary(present, fmt.Sprintf("%q", value), "no such label"))
		}
	}
	return Verdict{}
}

func (f Facts) offering(kind *catalog.InstanceType) Verdict {
	name, zone, capacityType := f.Claim.Labels[corev1.LabelInstanceTypeStable], f.Claim.Labels[corev1.LabelTopologyZone], f.Claim.Labels[karpv1.CapacityTypeLabelKey]
	created := f.Claim.CreationTimestamp
	if len(f.Types) == 0 || f.Instance == nil || f.Instance.Unpriced || name == "" || zone == "" || created.IsZero() || f.Now.Sub(created.Time) <= catalogLag {
		return Verdict{}
	}
	// A reservation can leave the catalog before its nodes do, so any offering in the zone stands for one.
	listed := capacityType == karpv1.CapacityTypeSpot || capacityType == karpv1.CapacityTypeOnDemand
	if kind != nil && slices.ContainsFunc(kind.Offerings, func(o catalog.Offering) bool {
		return o.Zone == zone && (!listed || o.CapacityType == capacityType)
	}) {
		return Verdict{}
	}
	return Because(ReasonInstanceType, "%s %q can no longer launch %s in %s", f.Kind.Cloud().Class.Kind, f.Class.GetName(), strings.TrimSpace(capacityType+" "+name), zone)
}
