// Package kubelet turns simulated instances into Nodes. It stands in for nodeadm,
// the kubelet, AWS's cloud controller, the EBS driver and NVIDIA's device plugin.
// No container runs: a pod gets ready, succeeds and stops by the clock.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

const (
	instancePollInterval = 100 * time.Millisecond
	workersPerQueue      = 4
	podsByNode           = "node"
)

// Options configure a Fleet. All but PodTimes are required.
type Options struct {
	// Config needs an administrator's rights.
	Config *rest.Config
	Cloud  *fakeaws.Cloud
	// Cluster is what user data must say for an instance to join.
	Cluster Cluster
	// BootTimes are given to instances in turn. Each is the time from launch to a
	// ready Node, which registers halfway.
	BootTimes []time.Duration
	PodTimes  PodTimes
	Log       *slog.Logger
}

type queue = workqueue.TypedRateLimitingInterface[string]

// Fleet runs the kubelets of all instances, on one watch of each kind.
type Fleet struct {
	options                                   Options
	client                                    kubernetes.Interface
	nodes, pods, claims, volumes, attachments cache.SharedIndexInformer
	nodeQueue, podQueue, attachmentQueue      queue

	mu sync.Mutex
	// machines are keyed by node name. An instance that cannot join has nil.
	machines map[string]*machine
	errs     []error
	// strayTaints are keyed by pool.
	strayTaints map[string][]corev1.Taint
	// holds are keyed by pool.
	holds         map[string]*bootHold
	startFailures []*startFailure
	lifetimes     map[types.UID]*lifetime
	// lastAddress is the latest pod's. None is used twice.
	lastAddress netip.Addr
}

// bootHold keeps a pool's new nodes from becoming ready.
type bootHold struct {
	// spared is how many more instances boot as usual.
	spared   int
	released atomic.Bool
}

// NewFleet returns a Fleet that does nothing until it is run.
func NewFleet(options Options) (*Fleet, error) {
	if len(options.BootTimes) == 0 {
		return nil, errors.New("at least one boot time is needed")
	}
	config := rest.CopyConfig(options.Config)
	config.ContentType, config.UserAgent = runtime.ContentTypeProtobuf, "kubelet"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	byNode := cache.Indexers{podsByNode: func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil }}
	f := &Fleet{
		options:  options,
		client:   client,
		machines: map[string]*machine{}, strayTaints: map[string][]corev1.Taint{}, holds: map[string]*bootHold{},
		lifetimes: map[types.UID]*lifetime{}, lastAddress: netip.MustParseAddr("100.64.0.0"),
		nodes:       coreinformers.NewNodeInformer(client, 0, nil),
		claims:      coreinformers.NewPersistentVolumeClaimInformer(client, metav1.NamespaceAll, 0, nil),
		volumes:     coreinformers.NewPersistentVolumeInformer(client, 0, nil),
		attachments: storageinformers.NewVolumeAttachmentInformer(client, 0, nil),
		pods: coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, byNode, func(list *metav1.ListOptions) {
			list.FieldSelector = "spec.nodeName!="
		}),
	}
	return f, nil
}

// Run works until the context ends. It may be called once.
func (f *Fleet) Run(ctx context.Context) error {
	f.nodeQueue, f.podQueue, f.attachmentQueue = newQueue(), newQueue(), newQueue()
	kinds := []struct {
		informer cache.SharedIndexInformer
		queue    queue
		sync     func(context.Context, string) error
	}{
		{f.nodes, f.nodeQueue, f.syncNode}, {f.pods, f.podQueue, f.syncPod}, {f.attachments, f.attachmentQueue, f.syncAttachment},
		{f.claims, newQueue(), f.syncClaim}, {f.volumes, newQueue(), f.syncVolume},
	}
	var running sync.WaitGroup
	defer running.Wait()
	errs := []error{f.watchPodsThatChangeNodes()}
	for _, kind := range kinds {
		defer kind.queue.ShutDown()
		errs = append(errs, feed(kind.informer, kind.queue))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, kind := range kinds {
		running.Go(func() { kind.informer.RunWithContext(ctx) })
		for range workersPerQueue {
			running.Go(func() { f.work(ctx, kind.queue, kind.sync) })
		}
	}
	wait.UntilWithContext(ctx, func(context.Context) { f.followInstances() }, instancePollInterval)
	return nil
}

// Errors says why instances could not become Nodes, and which pods have times that
// cannot be read. Instances that the Cloud was told should never join are not among them.
func (f *Fleet) Errors() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.errs)
}

// TaintNewNodes makes a pool's nodes register with further taints from now on, as an
// image or an admission webhook might. No taints end that.
func (f *Fleet) TaintNewNodes(pool string, taints ...corev1.Taint) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.strayTaints[pool] = taints
}

// HoldBoots lets a pool's next few instances boot as usual. Those after them register,
// but do not become ready until release is called.
func (f *Fleet) HoldBoots(pool string, spared int) (release func()) {
	hold := &bootHold{spared: spared}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holds[pool] = hold
	return func() { hold.released.Store(true) }
}

func (f *Fleet) followInstances() {
	instances := f.options.Cloud.Instances()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, instance := range instances {
		name := instance.PrivateDNSName()
		m, known := f.machines[name]
		switch {
		case instance.NeverJoins:
		case !known && instance.Alive():
			m, err := newMachine(instance, f.options.Cluster, f.options.BootTimes[len(f.machines)%len(f.options.BootTimes)])
			if f.machines[name] = m; err != nil {
				f.recordBootError(instance, err)
				continue
			}
			pool := instance.Tags["karpenter.sh/nodepool"]
			m.node.Spec.Taints = append(m.node.Spec.Taints, f.strayTaints[pool]...)
			if hold := f.holds[pool]; hold != nil && hold.spared > 0 {
				hold.spared--
			} else {
				m.hold = hold
			}
			f.nodeQueue.Add(name)
		case m != nil && !instance.Alive() && !m.stopped.Swap(true):
			f.options.Log.Info("kubelet stopped", "node", name)
			f.nodeQueue.Add(name)
		}
	}
}

// recordBootError needs the lock held.
func (f *Fleet) recordBootError(instance fakeaws.Instance, err error) {
	f.options.Log.Error("instance cannot join", "instance", instance.ID, "error", err)
	f.errs = append(f.errs, fmt.Errorf("instance %s cannot join: %w", instance.ID, err))
}

// machine returns nil for a Node that the Fleet did not make.
func (f *Fleet) machine(nodeName string) *machine {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.machines[nodeName]
}

func newQueue() queue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 5*time.Second))
}

// feed queues each object that appears or changes, and keeps the cache small.
func feed(informer cache.SharedIndexInformer, q queue) error {
	if err := informer.SetTransform(func(object any) (any, error) {
		if meta, ok := object.(metav1.Object); ok {
			meta.SetManagedFields(nil)
		}
		return object, nil
	}); err != nil {
		return err
	}
	add := func(object any) { q.Add(cache.MetaObjectToName(object.(metav1.Object)).String()) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: add, UpdateFunc: func(_, object any) { add(object) }})
	return err
}

func (f *Fleet) work(ctx context.Context, q queue, syncKey func(context.Context, string) error) {
	for {
		key, closed := q.Get()
		if closed {
			return
		}
		if err := syncKey(ctx, key); err != nil && ctx.Err() == nil {
			f.options.Log.Info("will retry", "object", key, "error", err)
			q.AddRateLimited(key)
		} else {
			q.Forget(key)
		}
		q.Done(key)
	}
}

// cached returns nil for an object that the informer does not hold.
func cached[T any](informer cache.SharedIndexInformer, key string) *T {
	object, _, _ := informer.GetStore().GetByKey(key) // An informer's store never fails.
	typed, _ := object.(*T)
	return typed
}
