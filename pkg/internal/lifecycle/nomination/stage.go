// Package nomination decides how new nodes are kept for their planned pods. It
// reads no clock and calls no API. designs/reservations.md has the reasons.
package nomination

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

// Stage is how a node keeps other pods off.
type Stage int

const (
	// Open means that the node has no nomination. Only a move closes one again.
	Open Stage = iota
	// Closed admits no pod. The node waits for DaemonSet pods that its boot still keeps off.
	Closed
	// Cordoned admits DaemonSet pods only, which no taint can do. It is kept short,
	// because kubectl sends nothing to cordon a node that is cordoned already.
	Cordoned
	// Tainted admits the pods that tolerate the node's own taint.
	Tainted
)

// AwaitsDaemons reports whether the stage keeps planned pods off until DaemonSet pods have bound.
func (s Stage) AwaitsDaemons() bool { return s == Closed || s == Cordoned }

// closedValue is the taint's value at the stage Closed. No claim can have it as its name.
const closedValue = "DaemonSets"

// Taint returns the taint that nominates a claim's node.
func Taint(claim string) corev1.Taint {
	return corev1.Taint{Key: stowage.ReservedTaintKey, Value: claim, Effect: corev1.TaintEffectNoSchedule}
}

// Toleration returns the toleration that opens a claim's node, and no other.
func Toleration(claim string) corev1.Toleration {
	return corev1.Toleration{Key: stowage.ReservedTaintKey, Operator: corev1.TolerationOpEqual, Value: claim, Effect: corev1.TaintEffectNoSchedule}
}

// StageOf returns the stage that a node is marked with.
func StageOf(node *corev1.Node) Stage {
	switch {
	case annotations.OwnCordon(node):
		return Cordoned
	case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return isNominationTaint(t) && t.Value == closedValue }):
		return Closed
	case slices.ContainsFunc(node.Spec.Taints, isNominationTaint):
		return Tainted
	}
	return Open
}

// SetStage changes a node to be at a stage. It never undoes a cordon that is not
// marked as Stowage's.
func SetStage(node *corev1.Node, claim string, stage Stage) {
	if StageOf(node) == Cordoned && stage != Cordoned {
		annotations.SetOwnCordon(node, false)
		node.Spec.Unschedulable = false
		// The node controller mirrors a cordon in this taint. Leaving its removal to
		// that controller would cost each planned pod a failed attempt.
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isNominationTaint)
	switch stage {
	case Cordoned:
		if !node.Spec.Unschedulable {
			annotations.SetOwnCordon(node, true)
			node.Spec.Unschedulable = true
		}
	case Closed:
		node.Spec.Taints = append(node.Spec.Taints, Taint(closedValue))
	case Tainted:
		node.Spec.Taints = append(node.Spec.Taints, Taint(claim))
	case Open:
	}
}

func isNominationTaint(taint corev1.Taint) bool { return taint.Key == stowage.ReservedTaintKey }
