package wiring_test

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
)

// loop is that of the running controller.
var loop *stepper

// stepper calls Step at the time of clk plus a lead of its own, so that the loop's short
// waits pass while the deadlines of the reconcilers stand still.
type stepper struct {
	*autoscaler.Loop
	mu   sync.Mutex
	lead time.Duration
}

func (s *stepper) Start(ctx context.Context) error {
	const tick = 20 * time.Millisecond
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lead += tick
		if _, err := s.Step(ctx, clk.Now().Add(s.lead)); err != nil {
			GinkgoLogr.Error(err, "stepping")
		}
	}, tick)
	return nil
}

// stepFor does at once all that the loop would do in d, from one due time to the next. It
// first has the cache catch up, and plans for everything.
func stepFor(d time.Duration) {
	GinkgoHelper()
	loop.mu.Lock()
	defer loop.mu.Unlock()
	awaitCache(&corev1.PodList{}, loop.State.Pods.List, &network.laggingPods)
	awaitCache(&corev1.NodeList{}, loop.State.Nodes.List, &network.laggingNodes)
	awaitCache(&karpv1.NodeClaimList{}, loop.State.Claims.List, &network.lagging)
	awaitCache(&karpv1.NodePoolList{}, loop.State.Pools.List, new(atomic.Bool))
	loop.Notify(autoscaler.RoomChanged | autoscaler.BudgetFreed | autoscaler.MoveUnblocked)
	for start, end := clk.Now(), loop.lead+d; loop.lead < end; {
		next, err := loop.Step(ctx, start.Add(loop.lead))
		Expect(err).NotTo(HaveOccurred())
		loop.lead = min(max(next.Sub(start), loop.lead), end)
	}
}

func awaitCache[T client.Object](list client.ObjectList, cached func() []T, lagging *atomic.Bool) {
	GinkgoHelper()
	if lagging.Load() {
		return
	}
	Eventually(func(g Gomega) {
		g.Expect(api.List(ctx, list)).To(Succeed())
		stored := lo.Map(lo.Must(meta.ExtractList(list)), func(o runtime.Object, _ int) string { return lo.Must(meta.Accessor(o)).GetResourceVersion() })
		g.Expect(lo.Map(cached(), func(o T, _ int) string { return o.GetResourceVersion() })).To(ConsistOf(stored))
	}).Should(Succeed())
}
