package executor

import (
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

const (
	// stallAge is the age from which a claim that has not initialised needs a user.
	stallAge = 15 * time.Minute
	// maxMessage and maxNodeName are in characters.
	maxMessage  = 256
	maxNodeName = 80
)

// stallMessage tells the pods of a claim that is overdue why they wait. It returns
// "" for any other claim, and for nil.
func stallMessage(claim *karpv1.NodeClaim, now time.Time) string {
	if claim == nil || kube.Reached(claim, karpv1.ConditionInitialized) || now.Sub(claim.CreationTimestamp.Time) < stallAge {
		return ""
	}
	lack, fix := "it has not joined the cluster", "see the conditions of its NodeClaim"
	if c := meta.FindStatusCondition(claim.Status.Conditions, karpv1.ConditionInitialized); c != nil && kube.Reached(claim, karpv1.ConditionRegistered) {
		lack = c.Message
		if cause, advice, found := strings.Cut(c.Message, "; "); found {
			lack, fix = cause, advice
		}
	}
	// The cause gives way, so that the node and the fix are always there.
	head := fmt.Sprintf("Waiting for node %s, not initialized after %.0f minutes: ",
		clip(lo.CoalesceOrEmpty(claim.Status.NodeName, claim.Name), maxNodeName), stallAge.Minutes())
	tail := "; " + clip(fix, maxMessage/4)
	return head + clip(lack, maxMessage-lo.RuneLength(head+tail)) + tail
}

func clip(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return string(runes[:length-len("...")]) + "..."
	}
	return text
}
