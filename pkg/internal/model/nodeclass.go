package model

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

// NodeClass is a provider's node class. Only that provider looks further into it.
type NodeClass interface {
	kube.Object
	StatusConditions() []metav1.Condition
}

// Readiness returns a class's Ready condition, which is unknown until the present
// spec has been resolved.
func Readiness(class NodeClass) metav1.Condition {
	return conditions.Current(class, class.StatusConditions(), karpv1.ConditionReady)
}

// ClassFault says why a class of a live cluster may launch nothing, as a phrase that
// follows its name. It is "" for a class that may.
func ClassFault(class NodeClass) string {
	switch ready := Readiness(class); {
	case class.GetDeletionTimestamp() != nil:
		return "is being deleted"
	case ready.Status == metav1.ConditionFalse:
		return fmt.Sprintf("is not ready (%s)", ready.Message)
	case ready.Status != metav1.ConditionTrue:
		return "is not ready yet"
	}
	return ""
}
