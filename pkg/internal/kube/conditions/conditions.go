// Package conditions sets status conditions the way Karpenter's kinds have them.
package conditions

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

const maxMessageBytes = 2048

// notInReason matches what the API server refuses in a reason. Cloud error
// codes such as "InvalidAMIID.NotFound" have it.
var notInReason = regexp.MustCompile(`^[^A-Za-z]+|[^A-Za-z0-9_]`)

// Editor changes the conditions of one object. A condition's transition time
// moves only with its status.
type Editor struct {
	list       *[]metav1.Condition
	generation int64
	now        time.Time
}

// Edit returns an editor of list, which belongs to object.
func Edit(object metav1.Object, list *[]metav1.Condition, now time.Time) Editor {
	return Editor{list: list, generation: object.GetGeneration(), now: now}
}

// True marks a condition as holding.
func (e Editor) True(kind string) { e.set(kind, metav1.ConditionTrue, kind, "") }

// TrueFor is True with a reason of its own.
func (e Editor) TrueFor(kind, reason string) { e.set(kind, metav1.ConditionTrue, reason, "") }

// False marks a condition as not holding.
func (e Editor) False(kind, reason, message string) {
	e.set(kind, metav1.ConditionFalse, reason, message)
}

// TrueUnless marks a condition as not holding if there is a problem, and otherwise as holding.
func (e Editor) TrueUnless(kind, reason, problem string) {
	if problem == "" {
		e.True(kind)
	} else {
		e.False(kind, reason, problem)
	}
}

// Unknown marks a condition as undecided.
func (e Editor) Unknown(kind, reason, message string) {
	e.set(kind, metav1.ConditionUnknown, reason, message)
}

// Summarize sets Ready, which is true when every dependency is true at the
// object's generation. Dependencies that are absent become Unknown.
func (e Editor) Summarize(dependencies ...string) {
	var failed, undecided []string
	for _, kind := range dependencies {
		switch c := meta.FindStatusCondition(*e.list, kind); {
		case c == nil:
			e.Unknown(kind, karpv1.ReasonAwaitingReconciliation, "object is awaiting reconciliation")
			undecided = append(undecided, kind+"=Unknown")
		case c.ObservedGeneration != e.generation || c.Status == metav1.ConditionUnknown:
			undecided = append(undecided, kind+"=Unknown")
		case c.Status == metav1.ConditionFalse:
			failed = append(failed, strings.TrimSuffix(kind+"=False: "+c.Message, ": "))
		}
	}
	switch {
	case len(failed) > 0:
		e.False(karpv1.ConditionReady, karpv1.ReasonUnhealthyDependents, strings.Join(failed, "; "))
	case len(undecided) > 0:
		e.Unknown(karpv1.ConditionReady, karpv1.ReasonReconcilingDependents, strings.Join(undecided, ", "))
	default:
		e.True(karpv1.ConditionReady)
	}
}

func (e Editor) set(kind string, status metav1.ConditionStatus, reason, message string) {
	reason = cmp.Or(notInReason.ReplaceAllString(reason, ""), kind)
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "")
	}
	meta.SetStatusCondition(e.list, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: message,
		ObservedGeneration: e.generation, LastTransitionTime: metav1.NewTime(e.now),
	})
}

// Current returns a condition as it stands at the object's generation. One that
// is absent or older is Unknown.
func Current(object metav1.Object, list []metav1.Condition, kind string) metav1.Condition {
	if c := meta.FindStatusCondition(list, kind); c != nil && c.ObservedGeneration == object.GetGeneration() {
		return *c
	}
	return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown}
}

// TrueSince returns when a condition became true, and whether it is true.
func TrueSince(list []metav1.Condition, kind string) (time.Time, bool) {
	if c := meta.FindStatusCondition(list, kind); c != nil && c.Status == metav1.ConditionTrue {
		return c.LastTransitionTime.Time, true
	}
	return time.Time{}, false
}
