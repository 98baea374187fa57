package clustermetrics

import (
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

var (
	claimKind = newKind("nodeclaim", metrics.Claims, func(claim *karpv1.NodeClaim) []metav1.Condition { return claim.Status.Conditions })
	poolKind  = newKind("nodepool", metrics.Pools, func(pool *karpv1.NodePool) []metav1.Condition { return pool.Status.Conditions })
	classKind = newKind("ec2nodeclass", metrics.Classes, func(class *awsv1.EC2NodeClass) []metav1.Condition { return class.Status.Conditions })
	nodeKind  = newKind("node", metrics.Nodes, func(node *corev1.Node) []metav1.Condition {
		return lo.Map(node.Status.Conditions, func(c corev1.NodeCondition, _ int) metav1.Condition {
			return metav1.Condition{Type: string(c.Type), Status: metav1.ConditionStatus(c.Status), Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
		})
	})
)

// kind serves the metrics of the conditions and deletions of one kind's objects.
type kind[T any, P controllers.Object[T]] struct {
	metrics.Kind
	conditions              func(P) []metav1.Condition
	count, age, terminating *gauge
}

func newKind[T any, P controllers.Object[T]](name string, changes metrics.Kind, conditions func(P) []metav1.Condition) kind[T, P] {
	prefix, labels := "operator_"+name, []string{"name", "namespace", "type", "status", "reason"}
	return kind[T, P]{
		Kind: changes, conditions: conditions,
		count:       describe(prefix+"_status_condition_count", "1 for each condition of each object.", labels...),
		age:         describe(prefix+"_status_condition_current_status_seconds", "Time for which a condition has had its status.", labels...),
		terminating: describe(prefix+"_termination_current_time_seconds", "Time since an object that still exists was deleted.", "name", "namespace"),
	}
}

func (k kind[T, P]) watch(ctx context.Context, o *Observer) error {
	return controllers.Watch(ctx, o.Informers, func(old, current P) {
		switch {
		case old == nil:
		case current != nil:
			k.changed(k.conditions(old), k.conditions(current))
		case old.GetDeletionTimestamp() != nil:
			k.TerminationSeconds.Observe(metrics.Seconds(old.GetDeletionTimestamp().Time, o.Clock.Now()))
		}
	})
}

func (k kind[T, P]) changed(old, current []metav1.Condition) {
	for _, c := range current {
		before := meta.FindStatusCondition(old, c.Type)
		if before != nil && before.Status == c.Status {
			continue
		}
		k.Transitions.WithLabelValues(c.Type, string(c.Status), c.Reason).Inc()
		if before != nil {
			k.TransitionSeconds.WithLabelValues(c.Type, string(before.Status)).Observe(metrics.Seconds(before.LastTransitionTime.Time, c.LastTransitionTime.Time))
		}
	}
}

func (k kind[T, P]) collect(out *scrape, objects []*T, now time.Time) {
	for _, item := range objects {
		object := P(item)
		// A series that is sent twice would fail the whole scrape.
		for _, c := range lo.UniqBy(k.conditions(object), func(c metav1.Condition) string { return c.Type }) {
			labels := []string{object.GetName(), "", c.Type, string(c.Status), c.Reason}
			out.send(k.count, 1, labels...)
			if !c.LastTransitionTime.IsZero() {
				out.send(k.age, metrics.Seconds(c.LastTransitionTime.Time, now), labels...)
			}
		}
		if deleted := object.GetDeletionTimestamp(); deleted != nil {
			out.send(k.terminating, metrics.Seconds(deleted.Time, now), object.GetName(), "")
		}
	}
}
