package descheduler

// CleansUp reports whether the strategy restarts or removes pods.
func (s Strategy) CleansUp() bool { return s == TooManyRestarts || s == FailedPods || s == PodLifeTime }

// Periodic reports whether the rule runs only once in an interval. A successor may
// at once be due for cleaning up again, and measurements lag behind a move.
func (r *Rule) Periodic() bool {
	return r.Strategy.CleansUp() || r.Utilization != nil && r.Utilization.Source != Requests
}
