package fidelity_test

import (
	"context"
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	probesPerCluster = 200
	// leastRejections is how often each rule must decide a verdict in a full run.
	leastRejections = 100
)

// verdicts holds, by pending pod and node, the simulator's cause of rejection or "".
type verdicts map[string]map[string]plan.Cause

func simulate(cluster *model.Cluster) verdicts {
	snap := model.New(cluster)
	result := verdicts{}
	for _, pod := range snap.Pods {
		if pod.Node != nil {
			continue
		}
		result[pod.Name] = lo.SliceToMap(snap.Nodes, func(node *model.Node) (string, plan.Cause) {
			if pod.Class.Obstacle != nil {
				return node.Name, pod.Class.Obstacle.Cause
			}
			return node.Name, scheduling.Check(pod.Class, node).Cause
		})
	}
	return result
}

func (v verdicts) accepted(pod string) []string {
	return slices.Sorted(maps.Keys(lo.PickByValues(v[pod], []plan.Cause{""})))
}

// comparison is both sides' view of a scene.
type comparison struct {
	cluster   *model.Cluster
	real      map[string]answer
	simulated verdicts
}

func compare(ctx context.Context, objects scene) (comparison, error) {
	cluster, err := live.load(ctx, objects)
	if err != nil {
		return comparison{}, err
	}
	answers, err := live.probe(ctx, cluster)
	return comparison{cluster, answers, simulate(cluster)}, err
}

func (c comparison) disagreements() faults {
	found := faults{}
	for pod, answer := range c.real {
		if simulated := c.simulated.accepted(pod); !slices.Equal(simulated, answer.accepted) {
			extra, missing := lo.Difference(simulated, answer.accepted)
			found[pod] = fmt.Sprintf("only the simulator accepts %v, and only the simulator rejects %v; kube-scheduler says %q",
				extra, lo.PickByKeys(c.simulated[pod], missing), gist(answer.message))
		}
	}
	return found
}

var _ = It("accepts the nodes that kube-scheduler accepts", func(ctx context.Context) {
	clusters := lo.Ternary(*full, 50, 1)
	var failed failures
	var pods, nowhere, pairs, accepted int
	rejections := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+clusters; seed++ {
		objects := probedScene(seeded(seed))
		result, err := compare(ctx, objects)
		Expect(err).NotTo(HaveOccurred(), "seed %d", seed)
		failed.add(seed, objects, result.disagreements())
		for _, answer := range result.real {
			pods++
			pairs += len(result.cluster.Nodes)
			accepted += len(answer.accepted)
			nowhere += lo.Ternary(len(answer.accepted) == 0, 1, 0)
		}
		for _, rule := range rules {
			rejections[rule.name] += rule.rejections(result)
		}
	}

	report := fmt.Sprintf("%d pods in %d clusters, %d disagreements; %d pods fit no node; %d of %d pairs of pod and node accepted\n",
		pods, clusters, len(failed.lines), nowhere, accepted, pairs)
	for _, rule := range rules {
		report += fmt.Sprintf("%6d rejections by %s\n", rejections[rule.name], rule.name)
	}
	AddReportEntry("Accepted nodes", report)
	failed.expectNone(ctx, func(ctx context.Context, objects scene) (faults, error) {
		result, err := compare(ctx, objects)
		return result.disagreements(), err
	})
	Expect(pods).To(Equal(clusters * probesPerCluster))
	if *full {
		Expect(lo.PickBy(rejections, func(_ string, count int) bool { return count < leastRejections })).To(BeEmpty(), "these rules decided too few verdicts")
	}
})
