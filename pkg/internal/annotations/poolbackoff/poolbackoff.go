// Package poolbackoff decides when a pool's nodes have failed so often that launching
// more would only waste money. All that it knows is in an annotation on the pool, so
// a new leader carries on where the last one stopped.
package poolbackoff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
)

const (
	// tolerated failures cause no back-off.
	tolerated = 2
	// The wait doubles from the first to the longest.
	firstWait   = time.Minute
	longestWait = 16 * time.Minute
	// memory is how long a record lasts after its last failure.
	memory = time.Hour
	// These bound the size of the annotation.
	namesKept, causeLength = 50, 110
)

// Record holds a pool's failures since a node like theirs last worked. The zero value has none.
type Record struct {
	// Spec stands for the pool and class that launched the nodes.
	Spec     string `json:"spec"`
	Failures int    `json:"failures"`
	// Claims names the latest claims that failed, and Born is when the youngest was created.
	Claims []string  `json:"claims"`
	Born   time.Time `json:"born"`
	// Zone and InstanceType are set if all the nodes had the same. Only launches that
	// match them are held back.
	Zone         string `json:"zone,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	// Cause and Last are those of the latest failure.
	Cause string    `json:"cause"`
	Last  time.Time `json:"last"`
	// Waits counts the back-offs so far, of which the latest ends at Until.
	Waits int       `json:"waits,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

func specOf(pool *karpv1.NodePool) string {
	return fmt.Sprint(pool.Generation, "/", pool.Status.NodeClassObservedGeneration)
}

// Of returns a pool's record. One that is damaged, old, or from before an edit of the
// pool or its class counts as none.
func Of(pool *karpv1.NodePool, now time.Time) Record {
	var r Record
	err := json.Unmarshal([]byte(pool.Annotations[stowage.FailedNodesAnnotation]), &r)
	if err != nil || r.Spec != specOf(pool) || now.Sub(r.Last) > memory || r.Waits < 0 {
		return Record{}
	}
	return r
}

// Store writes the record on a pool, or removes the annotation if it has no failure.
func (r Record) Store(pool *karpv1.NodePool) {
	if r.Failures == 0 {
		delete(pool.Annotations, stowage.FailedNodesAnnotation)
		return
	}
	r.Spec = specOf(pool)
	metav1.SetMetaDataAnnotation(&pool.ObjectMeta, stowage.FailedNodesAnnotation, string(lo.Must(json.Marshal(r))))
}

// With returns the record after a claim's failure, which counts once. cause
// completes "the last ...".
func (r Record) With(claim *karpv1.NodeClaim, cause string, now time.Time) Record {
	if slices.Contains(r.Claims, claim.Name) {
		return r
	}
	common := func(known, label string) string {
		return lo.Ternary(r.Failures == 0 || known == claim.Labels[label], claim.Labels[label], "")
	}
	r.Zone, r.InstanceType = common(r.Zone, corev1.LabelTopologyZone), common(r.InstanceType, corev1.LabelInstanceTypeStable)
	r.Claims = slices.Concat(r.Claims[max(0, len(r.Claims)+1-namesKept):], []string{claim.Name})
	r.Born, r.Cause, r.Last = lo.Latest(r.Born, claim.CreationTimestamp.Time), lo.Ellipsis(cause, causeLength), now
	// Nodes that fail during a wait were launched before it, and do not lengthen it.
	if r.Failures++; r.Failures > tolerated && !r.Waiting(now) {
		// A claim's creation time has whole seconds.
		r.Until = now.Add(min(firstWait<<min(r.Waits, 10), longestWait)).Truncate(time.Second)
		r.Waits++
	}
	return r
}

// BackingOff reports whether launches are held back: at first wholly, then to one at a time.
func (r Record) BackingOff() bool { return r.Waits > 0 }

// Waiting reports whether no launch that the record covers is allowed.
func (r Record) Waiting(now time.Time) bool { return now.Before(r.Until) }

// Covers reports whether a launch would be like those that failed. What is not
// known yet may be.
func (r Record) Covers(instanceType, zone string) bool {
	like := func(failed, other string) bool { return failed == "" || other == "" || failed == other }
	return like(r.InstanceType, instanceType) && like(r.Zone, zone)
}

func (r Record) coversClaim(claim *karpv1.NodeClaim) bool {
	return claim.DeletionTimestamp == nil && r.Covers(claim.Labels[corev1.LabelInstanceTypeStable], claim.Labels[corev1.LabelTopologyZone])
}

// Allowed returns how many nodes that the record covers may be launched during a
// back-off: one, once the wait is over and no such node is on trial.
func (r Record) Allowed(pool string, claims []*karpv1.NodeClaim, now time.Time) int {
	onTrial := func(claim *karpv1.NodeClaim) bool {
		undecided := !kube.Reached(claim, karpv1.ConditionInitialized) || annotations.HasPods(claim)
		return claim.Labels[karpv1.NodePoolLabelKey] == pool && undecided && r.coversClaim(claim) &&
			!claim.CreationTimestamp.Time.Before(r.Until) && !slices.Contains(r.Claims, claim.Name)
	}
	return lo.Ternary(r.Waiting(now) || slices.ContainsFunc(claims, onTrial), 0, 1)
}

// DisprovedBy reports whether it would end the record if a claim of the pool ran a
// pod. An older node says nothing of what a launch gets today.
func (r Record) DisprovedBy(claim *karpv1.NodeClaim) bool {
	return r.coversClaim(claim) && (!claim.CreationTimestamp.Time.Before(r.Born) || slices.Contains(r.Claims, claim.Name))
}

// Message says why a pool is backing off, and until when.
func (r Record) Message(pool string) message.Message {
	what := cmp.Or(r.InstanceType, "any type") + " in " + cmp.Or(r.Zone, "any zone")
	return message.Newf("NodePool %q is backing off from %s: %d nodes failed, and the last %s",
		pool, what, r.Failures, r.Cause).Fixf("from %s UTC it tries one at a time", r.Until.UTC().Format(time.TimeOnly))
}
