package annotations

import (
	"encoding/json"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Move is what each source of a move in flight stores. Only Place differs
// between the sources.
type Move struct {
	ID      string    `json:"id"`
	Reason  string    `json:"reason"`
	Started time.Time `json:"started"`
	// Sources and Replacements name NodeClaims.
	Sources      []string `json:"sources"`
	Replacements []string `json:"replacements,omitempty"`
	HourlySaving float64  `json:"hourlySaving"`
	// KeepOpen leaves the sources untainted until the replacements are ready, as a buffer
	// needs their room until then.
	KeepOpen bool `json:"keepOpen,omitempty"`
	// Place holds this source's pods, by the NodeClaim that holds room for them.
	Place map[string][]string `json:"place,omitempty"`
}

// SetMove records that a claim is a source of a move.
func SetMove(claim *karpv1.NodeClaim, move Move) {
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, stowage.MoveAnnotation, string(lo.Must(json.Marshal(move))))
}

// RemoveMove undoes SetMove.
func RemoveMove(claim *karpv1.NodeClaim) { delete(claim.Annotations, stowage.MoveAnnotation) }

// HasMove reports whether a claim has the record of a move, even a damaged one.
func HasMove(claim *karpv1.NodeClaim) bool {
	return metav1.HasAnnotation(claim.ObjectMeta, stowage.MoveAnnotation)
}

// MoveOf returns what SetMove recorded. A record that does not name its own
// claim as a source is damaged, and counts as none.
func MoveOf(claim *karpv1.NodeClaim) (Move, bool) {
	var move Move
	if !HasMove(claim) || json.Unmarshal([]byte(claim.Annotations[stowage.MoveAnnotation]), &move) != nil ||
		move.ID == "" || !lo.Contains(move.Sources, claim.Name) {
		return Move{}, false
	}
	return move, true
}

// SetHeldFor records the ID of the move that a claim is a replacement in. "" releases it.
func SetHeldFor(claim *karpv1.NodeClaim, id string) {
	set(&claim.ObjectMeta, stowage.ReplacementAnnotation, id)
}

// HeldFor returns the ID of the move that a claim is a replacement in, or "".
func HeldFor(claim *karpv1.NodeClaim) string { return claim.Annotations[stowage.ReplacementAnnotation] }

// Holds returns the claim that holds room for each pod that has yet to leave a
// source of a move. pod returns the pod "namespace/name", or nil.
func Holds(claims []*karpv1.NodeClaim, pod func(key string) *corev1.Pod) map[string]string {
	holds := map[string]string{}
	for _, claim := range claims {
		move, _ := MoveOf(claim)
		for destination, keys := range move.Place {
			for _, key := range keys {
				if needsRoom(pod(key), claim.Status.NodeName) {
					holds[key] = destination
				}
			}
		}
	}
	return holds
}

// needsRoom is false for most outgoing pods, as their successors exist and
// count for themselves. A StatefulSet's comes only afterwards, under the same name.
func needsRoom(pod *corev1.Pod, source string) bool {
	if pod == nil || kube.Finished(pod) {
		return false
	}
	return kube.Pending(pod) || pod.Spec.NodeName == source && (!kube.Outgoing(pod) || kube.Stateful(pod))
}

// Rebalancing stands for a move's ID on a claim that was launched for rebalancing.
const Rebalancing = "rebalancing"
