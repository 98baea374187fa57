// Package usage measures the utilisation of nodes and pods, for the policies that
// rebalance by it.
package usage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

const (
	// Interval is how often to poll, which is how often metrics-server usually does.
	Interval = 15 * time.Second
	// maxAge outlasts two of metrics-server's slowest rounds.
	maxAge  = 150 * time.Second
	timeout = 10 * time.Second
)

// Meter holds the latest measurements. One goroutine may poll while others read.
type Meter struct {
	kube      *rest.Config
	core      corev1client.CoreV1Interface
	transport http.RoundTripper
	clock     clock.PassiveClock
	// trusted is the one URL that is sent a token.
	trusted string

	// latest is nil before the first poll.
	latest atomic.Pointer[readings]
}

// readings are never changed once they are the latest.
type readings struct {
	nodes, pods map[string]sample
	// answers holds, by query, what server said.
	server  descheduler.Prometheus
	answers map[string]answer
}

// NewMeter returns a meter that has measured nothing. It sends a token to the Prometheus at
// prometheusURL, which may be empty, and to no other that a policy names.
func NewMeter(kube *rest.Config, prometheusURL string, clk clock.PassiveClock) (*Meter, error) {
	core, err := corev1client.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("making a client for metrics-server: %w", err)
	}
	return &Meter{kube: kube, core: core, transport: newTransport(kube), clock: clk, trusted: prometheusURL}, nil
}

// Poll measures what the policy needs, and forgets the rest. p may be nil. What
// cannot be measured keeps its last value until that is stale.
func (m *Meter) Poll(ctx context.Context, p *descheduler.Policy) error {
	before := lo.FromPtr(m.latest.Load())
	var next readings
	var errs [3]error
	if p != nil && p.NeedsMetricsServer() {
		next.nodes, errs[0] = m.pollMetricsServer(ctx, "nodes", before.nodes)
		next.pods, errs[1] = m.pollMetricsServer(ctx, "pods", before.pods)
	}
	if p != nil && len(p.Queries()) > 0 {
		next.server = *p.Prometheus
		next.answers, errs[2] = m.pollPrometheus(ctx, next.server, p.Queries(), lo.Ternary(before.server == next.server, before.answers, nil))
	}
	m.latest.Store(&next)
	return errors.Join(errs[:]...)
}

// Usage returns the measurements that are fresh. Its caller must not change them.
func (m *Meter) Usage() descheduler.Usage {
	latest, now := lo.FromPtr(m.latest.Load()), m.clock.Now()
	amounts := func(samples map[string]sample) map[string]corev1.ResourceList {
		lists := make(map[string]corev1.ResourceList, len(samples))
		for key, s := range samples {
			if fresh(s.at, now) {
				lists[key] = s.resources()
			}
		}
		return lists
	}
	usage := descheduler.Usage{Nodes: amounts(latest.nodes), Pods: amounts(latest.pods), Queries: map[string]map[string]float64{}}
	for query, a := range latest.answers {
		if fresh(a.at, now) {
			usage.Queries[query] = a.byNode
		}
	}
	return usage
}

// fresh also distrusts a time far in the future, which would never grow old.
func fresh(at, now time.Time) bool { return now.Sub(at).Abs() <= maxAge }
