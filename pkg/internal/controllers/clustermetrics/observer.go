// Package clustermetrics serves metrics about the cluster's pools, nodes and pods.
// Gauges are worked out from the cache at each scrape, so none outlives its object.
package clustermetrics

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

var (
	nodeCount = describe("karpenter_cluster_state_node_count", "Nodes in the cluster.")
	poolUsage = describe("karpenter_nodepools_usage", "Capacity of a NodePool's nodes.", "nodepool", "resource_type")
	poolLimit = describe("karpenter_nodepools_limit", "Limits of a NodePool.", "nodepool", "resource_type")
	podState  = describe("karpenter_pods_state", "1 for each pod.",
		"name", "namespace", "owner", "node", "scheduled", "nodepool", "zone", "arch", "capacity_type", "instance_type", "phase", "ready", "managed")
)

// nodeGauges are those of each node, whose labels depend on the provider.
type nodeGauges struct {
	// keys are the well-known labels that each node's series repeats.
	keys []string

	allocatable, overhead, podRequests, podLimits, daemonRequests, daemonLimits *gauge
}

func newNodeGauges(provider catalog.LabelKeys) (g nodeGauges) {
	g.keys = slices.Concat(provider.OfType(), provider.OfOffering(), []string{karpv1.NodePoolLabelKey})
	labels := slices.Concat([]string{"node_name", "phase", "managed"},
		lo.Map(g.keys, func(key string, _ int) string { return snakeCase(path.Base(key)) }), []string{"resource_type"})
	g.allocatable = describe("karpenter_nodes_allocatable", "Resources of a node that pods can have.", labels...)
	g.overhead = describe("karpenter_nodes_system_overhead", "Capacity of a node that is not allocatable.", labels...)
	g.podRequests = describe("karpenter_nodes_total_pod_requests", "Requests of a node's pods, DaemonSet pods included.", labels...)
	g.podLimits = describe("karpenter_nodes_total_pod_limits", "Limits of a node's pods, DaemonSet pods included.", labels...)
	g.daemonRequests = describe("karpenter_nodes_total_daemon_requests", "Requests of a node's DaemonSet pods.", labels...)
	g.daemonLimits = describe("karpenter_nodes_total_daemon_limits", "Limits of a node's DaemonSet pods.", labels...)
	return g
}

func snakeCase(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

// mostDetailedNodes is the largest cluster that has series for each node and pod.
// Beyond it, gathering them would take more memory than the rest of the controller.
const mostDetailedNodes = 1000

// Observer runs on the leader, so that replicas do not count anything twice.
type Observer struct {
	controllers.Env
	Informers ctrlcache.Informers
	// Brief leaves out the series for each node and pod.
	Brief bool

	node    nodeGauges
	nodes   kind[*corev1.Node]
	claims  kind[*karpv1.NodeClaim]
	pools   kind[*karpv1.NodePool]
	classes kind[model.NodeClass]
}

// Start serves the metrics until ctx ends.
func (o *Observer) Start(ctx context.Context) error {
	o.node, o.nodes = newNodeGauges(o.State.Cloud.Labels), newKind("node", nodeConditions)
	o.claims = newKind("nodeclaim", func(claim *karpv1.NodeClaim) []metav1.Condition { return claim.Status.Conditions })
	o.pools = newKind("nodepool", func(pool *karpv1.NodePool) []metav1.Condition { return pool.Status.Conditions })
	o.classes = newKind(strings.ToLower(o.State.Cloud.Class.Kind), model.NodeClass.StatusConditions)
	if err := errors.Join(
		controllers.Watch(ctx, o.Informers, &corev1.Pod{}, o.podChanged),
		o.nodes.watch(ctx, o, &corev1.Node{}), o.claims.watch(ctx, o, &karpv1.NodeClaim{}),
		o.pools.watch(ctx, o, &karpv1.NodePool{}), o.classes.watch(ctx, o, o.Cloud.NewClass()),
	); err != nil && ctx.Err() == nil {
		return err
	}
	if err := ctrlmetrics.Registry.Register(o); err != nil {
		return fmt.Errorf("registering cluster metrics: %w", err)
	}
	defer ctrlmetrics.Registry.Unregister(o)
	<-ctx.Done()
	return nil
}

func (o *Observer) podChanged(old, pod *corev1.Pod) {
	if old == nil || pod == nil {
		return
	}
	if old.Status.Phase == corev1.PodPending && pod.Status.Phase == corev1.PodRunning {
		metrics.PodStartupSeconds.WithLabelValues().Observe(metrics.Seconds(pod.CreationTimestamp.Time, o.Clock.Now()))
	}
	if old.Spec.NodeName != "" || pod.Spec.NodeName == "" {
		return
	}
	claims, node := o.State.ClaimsWithPlaceFor(kube.PodKey(pod)), o.State.Nodes.Get(pod.Spec.NodeName)
	if len(claims) > 0 && node != nil {
		planned := slices.ContainsFunc(claims, func(claim *karpv1.NodeClaim) bool { return claim.Status.ProviderID == node.Spec.ProviderID })
		metrics.PodsBound.WithLabelValues(lo.Ternary(planned, "planned", "other")).Inc()
	}
}

// Describe implements prometheus.Collector. A registry knows a collector by what it
// describes, and checks no more than that unless it is pedantic.
func (o *Observer) Describe(out chan<- *prometheus.Desc) { out <- nodeCount.desc }

// Collect implements prometheus.Collector. It hands the series over in one go, as a
// receiver that waits for each would be woken for each.
func (o *Observer) Collect(out chan<- prometheus.Metric) {
	all := &scrape{pairs: map[[2]string]*dto.LabelPair{}}
	o.collect(all)
	for _, sample := range all.samples {
		out <- sample
	}
}

func (o *Observer) collect(out *scrape) {
	nodes := o.State.Nodes.List()
	out.send(nodeCount, float64(len(nodes)))
	for _, pool := range o.State.Pools.List() {
		o.collectPool(out, pool)
	}
	o.collectPending(out)
	o.collectTypes(out)
	now := o.Clock.Now()
	o.pools.collect(out, o.State.Pools.List(), now)
	o.classes.collect(out, o.State.Classes.List(), now)
	if o.Brief || len(nodes) > mostDetailedNodes {
		return
	}
	o.nodes.collect(out, nodes, now)
	o.claims.collect(out, o.State.Claims.List(), now)
	for _, node := range nodes {
		o.collectNode(out, node)
	}
	for _, pod := range o.State.Pods.List() {
		o.collectPod(out, pod)
	}
}

func (o *Observer) collectNode(out *scrape, node *corev1.Node) {
	labels := []string{node.Name, string(node.Status.Phase), o.managed(node.Labels)}
	for _, key := range o.node.keys {
		labels = append(labels, node.Labels[key])
	}
	requests, limits, daemonRequests, daemonLimits := amounts{}, amounts{}, amounts{}, amounts{}
	for _, pod := range o.State.PodsOn(node.Name) {
		if kube.Finished(pod) {
			continue
		}
		requested := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		limited := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
		requests.add(requested, 1)[string(corev1.ResourcePods)]++
		limits.add(limited, 1)
		if kube.Daemon(pod) {
			daemonRequests.add(requested, 1)[string(corev1.ResourcePods)]++
			daemonLimits.add(limited, 1)
		}
	}
	amounts{}.add(node.Status.Allocatable, 1).send(out, o.node.allocatable, labels...)
	amounts{}.add(node.Status.Capacity, 1).add(node.Status.Allocatable, -1).send(out, o.node.overhead, labels...)
	requests.send(out, o.node.podRequests, labels...)
	limits.send(out, o.node.podLimits, labels...)
	daemonRequests.send(out, o.node.daemonRequests, labels...)
	daemonLimits.send(out, o.node.daemonLimits, labels...)
}

func (o *Observer) collectPod(out *scrape, pod *corev1.Pod) {
	var node map[string]string
	if found := o.State.Nodes.Get(pod.Spec.NodeName); found != nil {
		node = found.Labels
	}
	owner := ""
	if len(pod.OwnerReferences) > 0 {
		ref := pod.OwnerReferences[0]
		owner = fmt.Sprintf("/apis/%s/namespaces/%s/%ss/%s", ref.APIVersion, pod.Namespace, strings.ToLower(ref.Kind), ref.Name)
	}
	out.send(podState, 1,
		pod.Name, pod.Namespace, strings.ToValidUTF8(owner, ""), pod.Spec.NodeName, strconv.FormatBool(pod.Spec.NodeName != ""),
		node[karpv1.NodePoolLabelKey], node[corev1.LabelTopologyZone], node[corev1.LabelArchStable], node[karpv1.CapacityTypeLabelKey],
		node[corev1.LabelInstanceTypeStable], string(pod.Status.Phase), strconv.FormatBool(kube.PodReady(pod)), o.managed(node))
}

func (o *Observer) managed(nodeLabels map[string]string) string {
	return strconv.FormatBool(nodeLabels[o.State.Cloud.Labels.NodeClass] != "")
}
