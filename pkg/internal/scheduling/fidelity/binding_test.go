package fidelity_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
)

// binding is what became of plans.
type binding struct {
	nodes, planned, inPlace int
	unbound                 faults
}

// bind lets kube-scheduler do what it can with a scene, plans for the pods that are left,
// and carries out that one plan. The seed sets the order in which its nodes come up.
func bind(ctx context.Context, objects scene, seed int) (binding, error) {
	cluster, err := live.load(ctx, objects)
	if err != nil {
		return binding{}, err
	}
	scheduler, err := live.plane.StartScheduler("")
	if err != nil {
		return binding{}, err
	}
	defer scheduler.Kill()
	r := &rollout{stage: live, cluster: cluster, now: time.Now(), claims: map[string]*karpv1.NodeClaim{}, places: map[string]*karpv1.NodeClaim{}}
	if err := r.settle(ctx); err != nil {
		return binding{}, err
	}

	result := provision.Plan(ctx, cluster, provision.Options{})
	planned := map[string]string{}
	for _, place := range result.Place {
		for _, pod := range place.Pods {
			planned[pod] = place.Node
		}
	}
	for _, launch := range result.Launch {
		for _, pod := range launch.Pods {
			planned[pod] = launch.Name
		}
	}
	launches := result.Launch
	seeded(seed).Shuffle(len(launches), func(i, j int) { launches[i], launches[j] = launches[j], launches[i] })
	if err := r.carryOut(ctx, launches); err != nil {
		return binding{}, err
	}

	outcome := binding{nodes: len(launches), planned: len(planned), unbound: faults{}}
	for _, pod := range cluster.Pods {
		switch node := planned[kube.PodKey(pod)]; {
		case node == "":
		case node == pod.Spec.NodeName:
			outcome.inPlace++
		case kube.Pending(pod):
			outcome.unbound[kube.PodKey(pod)] = fmt.Sprintf("planned for %s, but %s", node, gist(kube.Rejection(pod).Message))
		}
	}
	return outcome, nil
}

var _ = It("makes plans whose every pod kube-scheduler binds", func(ctx context.Context) {
	plans := lo.Ternary(*full, 100, 1)
	var failed failures
	var total binding
	for seed := *firstSeed; seed < *firstSeed+plans; seed++ {
		objects := plannedScene(seeded(seed))
		outcome, err := bind(ctx, objects, seed)
		Expect(err).NotTo(HaveOccurred(), "seed %d", seed)
		failed.add(seed, objects, outcome.unbound)
		total.nodes += outcome.nodes
		total.planned += outcome.planned
		total.inPlace += outcome.inPlace
	}
	AddReportEntry("Plans", fmt.Sprintf("%d plans with %d new nodes and %d pods; %d pods left unbound; %d bound to the node planned for them",
		plans, total.nodes, total.planned, len(failed.lines), total.inPlace))
	failed.expectNone(ctx, func(ctx context.Context, objects scene) (faults, error) {
		outcome, err := bind(ctx, objects, failed.seed)
		return outcome.unbound, err
	})
	Expect(total.nodes).To(BeNumerically(">=", plans), "the scenes called for too few nodes")
})
