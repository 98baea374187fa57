package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox"
)

// scrapeInterval is a usual one for Prometheus. Scrapes count towards the CPU time.
const scrapeInterval = 30 * time.Second

// status is what the controller's metrics say of its work.
type status struct {
	nodes int
	// rounds counts those of disruption, and moves the ones that they have begun.
	rounds, moves int
	// waiting counts the nodes that only time keeps from being considered.
	waiting int
	// queued counts the objects that wait for a reconciler.
	queued int
}

func scrape(ctx context.Context, url string) (status, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return status{}, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return status{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	// sum adds the series of a metric, or those that have one of the label values.
	sum := func(name string, values ...string) int {
		return lo.SumBy(families[name].GetMetric(), func(m *dto.Metric) int {
			if len(values) > 0 && !slices.ContainsFunc(m.Label, func(label *dto.LabelPair) bool { return slices.Contains(values, label.GetValue()) }) {
				return 0
			}
			return int(m.GetGauge().GetValue()+m.GetCounter().GetValue()) + int(m.GetHistogram().GetSampleCount())
		})
	}
	return status{
		nodes:   sum("karpenter_cluster_state_node_count"),
		rounds:  sum("karpenter_voluntary_disruption_decision_evaluation_duration_seconds"),
		moves:   sum("karpenter_voluntary_disruption_decisions_total"),
		waiting: sum("stowage_blocked_nodes", string(plan.HoldBudget), string(plan.HoldConsolidateAfter), "BackOff"),
		queued:  sum("workqueue_depth"),
	}, errors.Join(err, response.Body.Close())
}

// restJudge decides from successive looks whether the controller has run out of work.
// Silence does not show that, as minutes can pass between two rounds of disruption.
type restJudge struct {
	// since is the status at the first look, or at the last that found nodes changing.
	since *status
}

// judge returns nil at rest, and otherwise says what is going on. changing is what the
// cluster shows, and writes are the controller's since the last look.
func (j *restJudge) judge(now status, changing error, writes []string) error {
	if j.since != nil && now.moves != j.since.moves {
		changing = errors.Join(changing, errors.New("a move has begun"))
	}
	if j.since == nil || changing != nil {
		j.since = &now
	}
	return errors.Join(changing,
		// The first to end may have begun before the last change.
		lo.Validate(now.rounds >= j.since.rounds+2, "two rounds of disruption have yet to find nothing"),
		lo.Validate(now.waiting == 0, "%d nodes wait for a budget, consolidateAfter or a back-off", now.waiting),
		lo.Validate(now.queued == 0, "%d objects wait for a reconciler", now.queued),
		lo.Validate(len(writes) == 0, "the controller still writes, as in %v", lo.Slice(writes, 0, 5)))
}

// awaitRest returns the cluster once the controller has nothing left to do. writes returns
// the controller's since its last call.
func awaitRest(ctx context.Context, box *sandbox.Sandbox, controller *sandbox.Controller, writes func() []string) (*sandbox.Outcome, error) {
	var judge restJudge
	for began := time.Now(); ; {
		now, scrapeErr := scrape(ctx, controller.MetricsURL)
		outcome, err := box.Observe(ctx)
		if err = errors.Join(scrapeErr, err, box.Err()); err != nil {
			return nil, err
		}
		// An instance that was copied for a fed node has no Node here.
		outcome.Machines = slices.DeleteFunc(outcome.Machines, func(m sandbox.Machine) bool { return m.NeverJoins })
		unrest := judge.judge(now, errors.Join(outcome.Settled(0), lo.Validate(!slices.ContainsFunc(outcome.Machines, leaving), "a node is leaving")), writes())
		if unrest == nil {
			return outcome, nil
		}
		if time.Since(began) > patience {
			return nil, fmt.Errorf("the cluster is not at rest after %s: %w", patience, unrest)
		}
		if err := sleep(ctx, scrapeInterval); err != nil {
			return nil, err
		}
	}
}

func leaving(m sandbox.Machine) bool {
	return m.Node != nil && (m.Node.DeletionTimestamp != nil ||
		slices.ContainsFunc(m.Node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == karpv1.DisruptedTaintKey }))
}

// watchIdle scrapes as Prometheus would for at least a span, in which the controller must
// see that many nodes. It ends just after a round of disruption, as rest begins just after
// one. A span that stopped short of the next would leave out the costliest idle work.
func watchIdle(ctx context.Context, controller *sandbox.Controller, span time.Duration, nodes int) error {
	last, err := scrape(ctx, controller.MetricsURL)
	for began := time.Now(); err == nil; {
		if err := sleep(ctx, scrapeInterval); err != nil {
			return err
		}
		before := last
		switch last, err = scrape(ctx, controller.MetricsURL); {
		case err != nil:
		case last.nodes < nodes:
			err = fmt.Errorf("the controller's metrics show %d nodes, and not %d", last.nodes, nodes)
		case time.Since(began) >= span && last.rounds > before.rounds:
			return nil
		case time.Since(began) > span+patience:
			err = errors.New("the controller no longer plans disruption")
		}
	}
	return err
}
