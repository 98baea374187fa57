package clustermetrics

import (
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

func nodeConditions(node *corev1.Node) []metav1.Condition {
	return lo.Map(node.Status.Conditions, func(c corev1.NodeCondition, _ int) metav1.Condition {
		return metav1.Condition{Type: string(c.Type), Status: metav1.ConditionStatus(c.Status), Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
	})
}

// kind serves the metrics of the conditions and deletions of one kind's objects.
type kind[P client.Object] struct {
	metrics.Kind
	conditions              func(P) []metav1.Condition
	count, age, terminating *gauge
}

func newKind[P client.Object](name string, conditions func(P) []metav1.Condition) kind[P] {
	prefix, labels := "operator_"+name, []string{"name", "namespace", "type", "status", "reason"}
	return kind[P]{
		Kind: metrics.OfKind(name), conditions: conditions,
		count:       describe(prefix+"_status_condition_count", "1 for each condition of each object.", labels...),
		age:         describe(prefix+"_status_condition_current_status_seconds", "Time for which a condition has had its status.", labels...),
		terminating: describe(prefix+"_termination_current_time_seconds", "Time since an object that still exists was deleted.", "name", "namespace"),
	}
}

func (k kind[P]) watch(ctx context.Context, o *Observer, like P) error {
	return controllers.Watch(ctx, o.Informers, like, func(old, current P) {
		switch {
		case lo.IsNil(old):
		case !lo.IsNil(current):
			k.changed(k.conditions(old), k.conditions(current))
		case old.GetDeletionTimestamp() != nil:
			k.TerminationSeconds.Observe(metrics.Seconds(old.GetDeletionTimestamp().Time, o.Clock.Now()))
		}
	})
}

func (k kind[P]) changed(old, current []metav1.Condition) {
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

func (k kind[P]) collect(out *scrape, objects []P, now time.Time) {
	for _, object := range objects {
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
