// Package drifthash fingerprints the parts of pools and classes that shape a
// node, and records the result in Karpenter's hash annotations.
package drifthash

import (
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
)

// Version names the way that hashes are computed here, and must change with it.
// Karpenter compares only hashes of equal version and never uses this one, so a
// roll-back to it drifts no node.
const Version = versionPrefix + "v1"

const versionPrefix = "stowage-"

// versionSuffix makes the key of a hash's version from the key of the hash.
const versionSuffix = "-version"

// Stamp is a hash, with the annotation that holds it on an owner and its claims.
type Stamp struct{ key, hash string }

// OfPool covers the pool's template, apart from its requirements.
func OfPool(pool *karpv1.NodePool) Stamp {
	template := pool.Spec.Template
	template.Spec.Requirements = nil
	for _, duration := range []*karpv1.Duration{&template.Spec.ExpireAfter, &template.Spec.TerminationGracePeriod} {
		if length, finite := duration.Finite(); finite {
			*duration = karpv1.Duration(length.String())
		}
	}
	return Stamp{karpv1.NodePoolHashAnnotationKey, hash(template)}
}

// OfCopy is OfPool for the template that a claim was made from, as far as the claim's copy
// of it shows. A label or annotation that the pool no longer has does not show.
func OfCopy(claim *karpv1.NodeClaim, pool *karpv1.NodePool) Stamp {
	pool = pool.DeepCopy()
	template, spec := &pool.Spec.Template, &pool.Spec.Template.Spec
	template.Labels = lo.PickByKeys(claim.Labels, lo.Keys(template.Labels))
	template.Annotations = lo.PickByKeys(claim.Annotations, lo.Keys(template.Annotations))
	spec.NodeClassRef, spec.Taints, spec.StartupTaints = claim.Spec.NodeClassRef, claim.Spec.Taints, claim.Spec.StartupTaints
	spec.ExpireAfter, spec.TerminationGracePeriod = claim.Spec.ExpireAfter, claim.Spec.TerminationGracePeriod
	return OfPool(pool)
}

// OfClass covers what a provider takes of the spec of a class of that group and kind.
func OfClass(group, kind string, spec any) Stamp { return Stamp{classKey(group, kind), hash(spec)} }

func classKey(group, kind string) string { return group + "/" + strings.ToLower(kind) + "-hash" }

// PoolChanged reports whether a claim was made from another template than its
// pool's present one.
func PoolChanged(claim *karpv1.NodeClaim, pool *karpv1.NodePool) bool {
	return differ(claim, pool, karpv1.NodePoolHashAnnotationKey) && !OfPool(pool).On(claim)
}

// ClassChanged is PoolChanged for the spec of a claim's class.
func ClassChanged[C metav1.Object](claim *karpv1.NodeClaim, class C, stamp func(C) Stamp) bool {
	return differ(claim, class, classKey(claim.Spec.NodeClassRef.Group, claim.Spec.NodeClassRef.Kind)) && !stamp(class).On(claim)
}

// differ is Karpenter's rule: all four annotations, equal versions, unequal hashes.
func differ(claim, owner metav1.Object, key string) bool {
	own, owners, versionKey := claim.GetAnnotations(), owner.GetAnnotations(), key+versionSuffix
	return own[versionKey] != "" && own[versionKey] == owners[versionKey] && own[key] != "" && owners[key] != "" && own[key] != owners[key]
}

// On reports whether an object bears the stamp. A claim can do so before its owner,
// whose annotations follow an edit only after a moment.
func (s Stamp) On(object metav1.Object) bool {
	return s.Native(object) && object.GetAnnotations()[s.key] == s.hash
}

// Apply writes the stamp on an object.
func (s Stamp) Apply(object metav1.Object) {
	object.SetAnnotations(lo.Assign(object.GetAnnotations(), map[string]string{s.key: s.hash, s.key + versionSuffix: Version}))
}

// Foreign reports whether an object bears a hash of another version.
func (s Stamp) Foreign(object metav1.Object) bool {
	version, stamped := object.GetAnnotations()[s.key+versionSuffix]
	return stamped && version != Version
}

// Native reports whether an object bears a hash of this version.
func (s Stamp) Native(object metav1.Object) bool {
	return object.GetAnnotations()[s.key+versionSuffix] == Version
}

// Rehashed reports whether a controller changed an owner's hash between two of its versions.
func (s Stamp) Rehashed(before, after metav1.Object) bool { return differ(before, after, s.key) }

// Adopt moves a claim with a foreign hash to this version, keeping the verdict
// of the old hashes: a claim that differed from its owner still differs. The
// owner must not have been stamped yet.
func (s Stamp) Adopt(claim, owner metav1.Object) {
	if fromKarpenter(claim, s.key) {
		claim.SetAnnotations(lo.Assign(claim.GetAnnotations(), map[string]string{stowage.AdoptedAnnotation: "true"}))
	}
	if differ(claim, owner, s.key) {
		s.hash = claim.GetAnnotations()[s.key]
	}
	s.Apply(claim)
}

// Adopted reports whether Karpenter created a claim, or has managed it since. The
// answer is the same before Adopt and after it.
func Adopted(claim *karpv1.NodeClaim) bool {
	return claim.Annotations[stowage.AdoptedAnnotation] == "true" ||
		fromKarpenter(claim, karpv1.NodePoolHashAnnotationKey) || fromKarpenter(claim, classKey(claim.Spec.NodeClassRef.Group, claim.Spec.NodeClassRef.Kind))
}

// fromKarpenter is false for the hash of any release of Stowage.
func fromKarpenter(object metav1.Object, key string) bool {
	version := object.GetAnnotations()[key+versionSuffix]
	return version != "" && !strings.HasPrefix(version, versionPrefix)
}

// hash depends on JSON names and values only: not on Go's names, the order of
// lists, or fields that are unset.
func hash(value any) string {
	// Neither step can fail for an API type.
	var tree any
	lo.Must0(json.Unmarshal(lo.Must(json.Marshal(value)), &tree))
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(canonical(tree)))
	return strconv.FormatUint(sum.Sum64(), 10)
}

func canonical(tree any) string {
	var parts []string
	switch tree := tree.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			if value := canonical(tree[key]); value != "" {
				parts = append(parts, strconv.Quote(key)+":"+value)
			}
		}
	case []any:
		for _, item := range tree {
			parts = append(parts, canonical(item))
		}
		slices.Sort(parts)
	default:
		return string(lo.Must(json.Marshal(tree)))
	}
	if len(parts) == 0 {
		return ""
	}
	return "(" + strings.Join(parts, ",") + ")"
}
