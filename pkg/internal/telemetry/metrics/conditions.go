package metrics

import "github.com/prometheus/client_golang/prometheus"

// Kind holds the metrics that follow the changes to objects of one kind.
type Kind struct {
	Transitions        *prometheus.CounterVec
	TransitionSeconds  *prometheus.HistogramVec
	TerminationSeconds prometheus.Observer
}

// Karpenter's metrics of conditions and deletions.
var (
	Nodes   = newKind("node")
	Claims  = newKind("nodeclaim")
	Pools   = newKind("nodepool")
	Classes = newKind("ec2nodeclass")
)

func newKind(name string) Kind {
	prefix := "operator_" + name
	return Kind{
		counter(prefix+"_status_condition_transitions_total", "Times that a condition took a status.", "type", "status", "reason"),
		histogram(prefix+"_status_condition_transition_seconds", "Time that a condition had a status before it changed.", waitBuckets, "type", "status"),
		histogram(prefix+"_termination_duration_seconds", "Time from an object's deletion to its end.", waitBuckets).WithLabelValues(),
	}
}
