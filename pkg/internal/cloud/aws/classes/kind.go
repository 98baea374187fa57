// Package classes answers, without a network, what the rest of Stowage asks about
// EC2NodeClasses.
package classes

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Kind implements cloud.ClassKind.
type Kind struct{}

// EC2 returns a class in its own type. It panics on another provider's.
func EC2(class model.NodeClass) *awsv1.EC2NodeClass {
	own, ok := class.(*awsv1.EC2NodeClass)
	lo.Must0(ok, "a %T is no EC2NodeClass", class)
	return own
}

// Cloud implements cloud.ClassKind.
func (Kind) Cloud() *catalog.Cloud { return nodeclass.Cloud }

// NewClass implements cloud.ClassKind.
func (Kind) NewClass() model.NodeClass { return &awsv1.EC2NodeClass{} }

// Conditions implements cloud.ClassKind.
func (Kind) Conditions(class model.NodeClass) *[]metav1.Condition {
	return &EC2(class).Status.Conditions
}

// SelectedSubnets implements cloud.ClassKind.
func (Kind) SelectedSubnets(class model.NodeClass) []cloud.Subnet {
	return lo.Map(EC2(class).Status.Subnets, func(s awsv1.Subnet, _ int) cloud.Subnet { return cloud.Subnet(s) })
}

// LaunchAnnotations implements cloud.ClassKind.
func (Kind) LaunchAnnotations(class model.NodeClass) map[string]string {
	return map[string]string{awsv1.InstanceProfileAnnotationKey: EC2(class).Status.InstanceProfile}
}

// TaggedAnnotations implements cloud.ClassKind.
func (Kind) TaggedAnnotations() []string {
	return []string{awsv1.TaggedAnnotationKey, awsv1.ClusterNameTaggedAnnotationKey}
}

// Prerequisites are the conditions of the lookups that every launch needs.
var Prerequisites = []string{
	awsv1.ConditionAMIsReady, awsv1.ConditionSubnetsReady, awsv1.ConditionSecurityGroupsReady,
	awsv1.ConditionInstanceProfileReady, awsv1.ConditionPlacementGroupReady,
}

// Summarize sets a class's Ready condition from its others.
func Summarize(class *awsv1.EC2NodeClass, now time.Time) {
	dependencies := append(slices.Clone(Prerequisites), awsv1.ConditionValidationSucceeded)
	if meta.FindStatusCondition(class.Status.Conditions, awsv1.ConditionCapacityReservationsReady) != nil {
		dependencies = append(dependencies, awsv1.ConditionCapacityReservationsReady)
	}
	conditions.Edit(class, &class.Status.Conditions, now).Summarize(dependencies...)
}
