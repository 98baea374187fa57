package wiring_test

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
)

// wired is the manager of the running controller.
var wired *recordingManager

// recordingManager keeps the controllers that it runs, so that a spec can call them too,
// and show that they leave something alone without waiting.
type recordingManager struct {
	manager.Manager
	reconcilers []reconcile.Reconciler
	tasks       []func(context.Context) error
}

func (m *recordingManager) Add(runnable manager.Runnable) error {
	switch added := runnable.(type) {
	case reconcile.Reconciler:
		m.reconcilers = append(m.reconcilers, added)
	case controllers.Periodic:
		var mu sync.Mutex
		task := added.Task
		added.Task = func(ctx context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			return task(ctx)
		}
		m.tasks, runnable = append(m.tasks, added.Task), added
	}
	return m.Manager.Add(runnable)
}

func awaitCaches() {
	GinkgoHelper()
	awaitCache(&corev1.PodList{}, loop.State.Pods.List, &network.laggingPods)
	awaitCache(&corev1.NodeList{}, loop.State.Nodes.List, &network.laggingNodes)
	awaitCache(&karpv1.NodeClaimList{}, loop.State.Claims.List, &network.lagging)
	awaitCache(&karpv1.NodePoolList{}, loop.State.Pools.List, new(atomic.Bool))
	awaitCache(&awsv1.EC2NodeClassList{}, loop.State.Classes.List, new(atomic.Bool))
}

// reconcileNow calls every reconciler for the objects, in enough rounds for each to act
// on the writes of the others. Specs provoke errors, so these are only logged.
func reconcileNow(objects ...client.Object) {
	GinkgoHelper()
	Expect(wired.reconcilers).NotTo(BeEmpty())
	for range 3 {
		awaitCaches()
		for _, reconciler := range wired.reconcilers {
			for _, object := range objects {
				_, err := reconciler.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
				logFailure(err)
			}
		}
	}
}

// runPeriodic moves the clock on, and returns once every periodic controller has made a pass since.
func runPeriodic(after time.Duration) {
	GinkgoHelper()
	Expect(wired.tasks).NotTo(BeEmpty())
	awaitCaches()
	clk.Step(after)
	for _, task := range wired.tasks {
		logFailure(task(ctx))
	}
}

func logFailure(err error) {
	if err != nil {
		GinkgoLogr.Error(err, "called by the spec")
	}
}
