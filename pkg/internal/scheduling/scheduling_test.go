package scheduling_test

import (
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
)

func TestScheduling(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Scheduling")
}

// accepting returns, as one string, the names of the nodes that accept the pod
// named "web". The cluster has the 4 CPU nodes a, b and c, one in each zone, of
// which a and b have the label rack.
func accepting(objects ...any) string {
	cluster := Cluster()
	for name, zone := range map[string]string{"a": A, "b": B, "c": C} {
		node := Node(name, nil, "m5.xlarge", zone)
		node.Status.Allocatable = Resources("cpu", "4", "memory", "8Gi", "pods", "4")
		node.Labels["topology.ebs.csi.aws.com/zone"] = zone
		if name != "c" {
			node.Labels["rack"] = map[string]string{"a": "1", "b": "5"}[name]
		}
		Add(cluster, node)
	}
	for _, object := range objects {
		if edit, ok := object.(nodeEdit); ok {
			edit.apply(cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(node *corev1.Node) bool { return node.Name == edit.name })])
		} else {
			Add(cluster, object)
		}
	}
	snap := model.New(cluster)
	class := snap.Pods[slices.IndexFunc(snap.Pods, func(pod *model.Pod) bool { return pod.Object.Name == "web" })].Class
	names := ""
	for _, node := range snap.Nodes {
		if class.Obstacle == nil && !scheduling.Check(class, node).Rejected() {
			names += node.Name
		}
	}
	return names
}

type nodeEdit struct {
	name  string
	apply func(*corev1.Node)
}

func taint(name string, effect corev1.TaintEffect) nodeEdit {
	return nodeEdit{name, func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: "k", Value: "v", Effect: effect}} }}
}

func cordon(name string) nodeEdit {
	return nodeEdit{name, func(node *corev1.Node) { node.Spec.Unschedulable = true }}
}

func toleration(t corev1.Toleration) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{t} }
}

func initContainer(cpu string, sidecar bool, ports ...corev1.ContainerPort) PodOption {
	return func(pod *corev1.Pod) {
		container := corev1.Container{Resources: corev1.ResourceRequirements{Requests: Resources("cpu", cpu)}, Ports: ports}
		if sidecar {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
}

// resized gives a running pod the status of one that has been granted cpu.
func resized(cpu string, conditions ...corev1.PodCondition) PodOption {
	return func(pod *corev1.Pod) {
		granted := Resources("cpu", cpu)
		pod.Status.Conditions = conditions
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "main", AllocatedResources: granted, Resources: &corev1.ResourceRequirements{Requests: granted}},
		}
	}
}

// peer is a running pod of the app "web".
func peer(name, node string, options ...PodOption) *corev1.Pod {
	return With(Pod(name, Labelled("app", "web"), On(node)), options...)
}

func check(want string, objects ...any) { Expect(accepting(objects...)).To(Equal(want)) }

var _ = Describe("the nodes that accept a pod", func() {
	// These leave 1, 2 and 3 CPUs free.
	tenants := []any{Pod("x", On("a"), Size("3", "1Mi")), Pod("y", On("b"), Size("2", "1Mi")), Pod("z", On("c"), Size("1", "1Mi"))}

	DescribeTable("by resources", check,
		Entry("an exact fit", "bc", tenants, Pod("web", Size("2", "1Mi"))),
		Entry("one millicore more", "c", tenants, Pod("web", Size("2001m", "1Mi"))),
		Entry("the largest init container", "bc", tenants, Pod("web", initContainer("2", false), initContainer("1", false))),
		Entry("a sidecar beside the containers", "bc", tenants, Pod("web", Size("1", "1Mi"), initContainer("1", true))),
		Entry("a sidecar before an init container", "c", tenants, Pod("web", initContainer("1", true), initContainer("2", false))),
		Entry("a sidecar after an init container", "bc", tenants, Pod("web", initContainer("2", false), initContainer("1", true))),
		Entry("pod-level requests plus overhead", "c", tenants, Pod("web", func(pod *corev1.Pod) {
			pod.Spec.Resources, pod.Spec.Overhead = &corev1.ResourceRequirements{Requests: Resources("cpu", "2")}, Resources("cpu", "1")
		})),
		Entry("no request on an overcommitted node", "abc", Pod("x", On("a"), Size("5", "1Mi")), Pod("web", Size("0", "1Mi"))),
		Entry("no free slot", "bc", Replicas("x", 4, On("a")), Pod("web")),
		Entry("a resource that nodes lack", "", Pod("web", Size("1", "1Mi", GPU, "1"))),
		Entry("a request too large for 64 bits", "", Pod("web", Size("1e30", "1Mi"))),
		Entry("a terminating pod", "bc", Pod("x", On("a"), Size("4", "1Mi"), Terminating), Pod("web")),
		Entry("a finished pod", "abc", Pod("x", On("a"), Size("4", "1Mi"), func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }), Pod("web")),
		Entry("a pod that is yet to shrink", "bc", Pod("x", On("a"), resized("4")), Pod("y", On("b"), resized("100m")), Pod("web")),
		Entry("a growth that is infeasible", "abc", Pod("web"),
			Pod("x", On("a"), Size("9", "1Mi"), resized("1", corev1.PodCondition{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}))),
	)

	DescribeTable("by taints", check,
		Entry("each effect", "c", taint("a", "NoSchedule"), taint("b", "NoExecute"), taint("c", "PreferNoSchedule"), Pod("web")),
		Entry("a toleration of one effect", "ac", taint("a", "NoSchedule"), taint("b", "NoExecute"), Pod("web", toleration(corev1.Toleration{Key: "k", Value: "v", Effect: "NoSchedule"}))),
		Entry("a toleration of another value", "bc", taint("a", "NoSchedule"), Pod("web", toleration(corev1.Toleration{Key: "k", Value: "w"}))),
		Entry("a toleration of everything", "abc", taint("a", "NoExecute"), cordon("b"), Pod("web", Tolerating(""))),
		Entry("a cordon without its taint", "ac", cordon("b"), Pod("web")),
	)

	DescribeTable("by node affinity", check,
		Entry("terms as alternatives", "ac", Pod("web", Requiring(Term(Zone, "In", A), Term(Zone, "In", C)))),
		Entry("a selector and a term together", "a", Pod("web", Selecting("rack", "1"), Requiring(Term(Zone, "In", A, B)))),
		Entry("NotIn on a missing label", "bc", Pod("web", Requiring(Term("rack", "NotIn", "1")))),
		Entry("Gt on a missing label", "b", Pod("web", Requiring(Term("rack", "Gt", "1")))),
		Entry("an empty and an unparsable term", "", Pod("web", Requiring(corev1.NodeSelectorTerm{}, Term("rack", "Gt", "x")))),
		Entry("the node's name", "b", Pod("web", Requiring(corev1.NodeSelectorTerm{MatchFields: Term("metadata.name", "In", "b").MatchExpressions}))),
	)

	port := corev1.ContainerPort{HostPort: 80}
	DescribeTable("by host ports", check,
		Entry("protocols", "bc", Pod("x", On("a"), HostPort(80, "TCP", "")), Pod("y", On("b"), HostPort(80, "UDP", "")), Pod("web", HostPort(80, "", ""))),
		Entry("one address", "c", Pod("x", On("a"), HostPort(80, "", "0.0.0.0")), Pod("y", On("b"), HostPort(80, "", "10.0.0.1")),
			Pod("z", On("c"), HostPort(80, "", "::")), Pod("web", HostPort(80, "", "10.0.0.1"))),
		Entry("every address", "bc", Pod("x", On("a"), HostPort(80, "", "10.0.0.1")), Pod("web", HostPort(80, "", ""))),
		Entry("sidecars but not init containers", "bc",
			Pod("x", On("a"), initContainer("0", true, port)), Pod("y", On("b"), initContainer("0", false, port)), Pod("web", HostPort(80, "", ""))),
	)

	selector := func(s *metav1.LabelSelector) func(*corev1.TopologySpreadConstraint) {
		return func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = s }
	}
	ignoreAffinity := func(c *corev1.TopologySpreadConstraint) { c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) }
	inAB := []any{peer("x", "a"), peer("y", "b")}
	DescribeTable("by topology spread", check,
		Entry("zones that are ahead", "c", inAB, Pod("web", Spread(Zone))),
		Entry("a wider skew", "abc", inAB, Pod("web", Spread(Zone, MaxSkew(2)))),
		Entry("a preference", "abc", inAB, Pod("web", Spread(Zone, Soft))),
		Entry("a node without the key", "ab", inAB, Pod("web", Spread("rack"))),
		Entry("a node without another constraint's key", "ab", inAB, Pod("web", Spread("rack"), Spread(Zone))),
		Entry("too few domains", "", inAB, Pod("web", Spread("rack", MinDomains(3)))),
		Entry("a tainted domain", "", inAB, taint("c", "NoSchedule"), Pod("web", Spread(Zone))),
		Entry("a tainted domain under Honor", "ab", inAB, taint("c", "NoSchedule"), Pod("web", Spread(Zone, HonorTaints))),
		Entry("a domain that is not selected", "ab", inAB, Pod("web", Requiring(Term("rack", "Exists")), Spread(Zone))),
		Entry("the same under Ignore", "", inAB, Pod("web", Requiring(Term("rack", "Exists")), Spread(Zone, ignoreAffinity))),
		Entry("terminating and foreign pods", "abc", peer("x", "a", Terminating), peer("y", "b", Namespace("other")), Pod("web", Spread(Zone))),
		Entry("a selector that misses the pod", "bc", peer("w", "a"), inAB, Pod("web", Spread(Zone), Labelled("app", "other"))),
		Entry("an empty selector", "ab", peer("w", "a"), inAB, Pod("web", Spread("rack", selector(&metav1.LabelSelector{})))),
		Entry("a running pod's constraint", "abc", peer("x", "a", Spread(Zone)), Pod("web")),
		Entry("matchLabelKeys", "ac", peer("x", "a", Labelled("hash", "old")), peer("y", "b", Labelled("hash", "new")),
			Pod("web", Labelled("hash", "new"), Spread(Zone, func(c *corev1.TopologySpreadConstraint) { c.MatchLabelKeys = []string{"hash", "absent"} }))),
	)

	elsewhere := []any{
		peer("x", "a", Namespace("one")), peer("y", "b", Namespace("two")), peer("z", "c"),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "two", Labels: map[string]string{"app": "team"}}},
	}
	DescribeTable("by pod affinity and anti-affinity", check,
		Entry("a peer's domain", "b", Pod("db", On("b")), Pod("web", Near("db", Zone))),
		Entry("no peer", "", Pod("web", Near("db", Zone))),
		Entry("the first of its kind, on nodes with the key", "ab", Pod("web", Near("web", "rack"))),
		Entry("the first, as its peer is on a node without the key", "ab", peer("x", "c"), Pod("web", Near("web", "rack"))),
		Entry("peers that each match one term only", "", Pod("db", On("a")), Pod("cache", On("a")), Pod("web", Near("db", Zone), Near("cache", Zone))),
		Entry("anti-affinity, with a terminating peer", "c", peer("x", "a"), peer("y", "b", Terminating), Pod("web", Avoiding("web", Host))),
		Entry("anti-affinity on a node without the key", "bc", peer("x", "a"), peer("z", "c"), Pod("web", Avoiding("web", "rack"))),
		Entry("a running pod's anti-affinity", "bc", Pod("db", On("a"), Avoiding("web", Zone)), Pod("web")),
		Entry("the same from a node without the key", "abc", Pod("db", On("c"), Avoiding("web", "rack")), Pod("web")),
		Entry("a running pod's affinity", "abc", Pod("db", On("a"), Near("web", Zone)), Pod("web")),
		Entry("the pod's own namespace", "ab", elsewhere, Pod("web", Avoiding("web", Zone))),
		Entry("named and selected namespaces", "c", elsewhere, Pod("web", Avoiding("web", Zone, func(t *corev1.PodAffinityTerm) {
			t.Namespaces, t.NamespaceSelector = []string{"one"}, App("team")
		}))),
		Entry("every namespace", "", elsewhere, Pod("web", Avoiding("web", Zone, func(t *corev1.PodAffinityTerm) { t.NamespaceSelector = &metav1.LabelSelector{} }))),
		Entry("an empty selector", "bc", Pod("db", On("a")), Pod("web", Avoiding("", Zone, func(t *corev1.PodAffinityTerm) { t.LabelSelector = &metav1.LabelSelector{} }))),
		Entry("no selector", "abc", Pod("db", On("a")), Pod("web", Avoiding("", Zone, func(t *corev1.PodAffinityTerm) { t.LabelSelector = nil }))),
		Entry("mismatchLabelKeys", "bc", peer("x", "a", Labelled("tenant", "1")), peer("y", "b", Labelled("tenant", "2")),
			Pod("web", Labelled("tenant", "2"), Avoiding("web", Zone, func(t *corev1.PodAffinityTerm) { t.MismatchLabelKeys = []string{"tenant"} }))),
	)

	user := Pod("web", Mounting("data"))
	edited := func(edit func(*storagev1.StorageClass, *corev1.PersistentVolumeClaim)) []any {
		class, claim := StorageClass(), Claim("data")
		edit(class, claim)
		return []any{class, claim}
	}
	static := edited(func(class *storagev1.StorageClass, _ *corev1.PersistentVolumeClaim) {
		class.Provisioner = "kubernetes.io/no-provisioner"
	})
	labelled := Volume("data")
	labelled.Labels = map[string]string{corev1.LabelFailureDomainBetaZone: A + "__" + C}
	inTree := Volume("old")
	inTree.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1"}}
	room := func(zone, size string) *storagev1.CSIStorageCapacity {
		return &storagev1.CSIStorageCapacity{
			StorageClassName: EBS, Capacity: new(resource.MustParse(size)), NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{Zone: zone}},
		}
	}
	DescribeTable("by volumes", check,
		Entry("a missing claim", "", user),
		Entry("a bound volume's affinity", "b", Bound(Volume("data", Term(Zone, "In", B))), user),
		Entry("a bound volume's zone label", "ac", Bound(labelled), user),
		Entry("allowed topologies", "ab", StorageClass(A, B), Claim("data"), user),
		Entry("immediate binding", "", edited(func(class *storagev1.StorageClass, _ *corev1.PersistentVolumeClaim) { class.VolumeBindingMode = nil }), user),
		Entry("a selected node", "c", user, edited(func(_ *storagev1.StorageClass, claim *corev1.PersistentVolumeClaim) {
			claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": "c"}
		})),
		Entry("a free volume and no provisioner", "b", static, Volume("free", Term(Host, "In", "b")), user),
		Entry("neither", "", static, user),
		Entry("published capacity", "a", StorageClass(), Claim("data"), room(A, "10Gi"), room(B, "9Gi"), user,
			&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: EBS}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}}),
		Entry("a slot taken by an in-tree volume", "bc", AttachLimit("a", 1), AttachLimit("b", 1), Bound(inTree), Pod("x", On("a"), Mounting("old")), Bound(Volume("data")), user),
		Entry("a slot that the pod shares", "ac", AttachLimit("a", 1), AttachLimit("b", 0), Bound(Volume("data")), Pod("x", On("a"), Mounting("data")), user),
		Entry("a leftover attachment", "bc", AttachLimit("a", 1), Bound(Volume("data")), user, Volume("old"), attached("old")),
		Entry("ReadWriteOncePod in use", "", Bound(Volume("data"), corev1.ReadWriteOncePod), Pod("x", On("a"), Mounting("data")), user),
	)
})
