package nomination_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

// booting returns a registered node that is not Ready.
func booting(name string, stage nomination.Stage) nomination.Node {
	node := nomination.Node{
		Node:  &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: ago(time.Minute), Labels: map[string]string{"pool": "a"}}},
		Claim: &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: ago(2 * time.Minute)}},
	}
	node.Claim.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	annotations.SetPods(node.Claim, []*corev1.Pod{pod("planned")})
	nomination.SetStage(node.Node, name, stage)
	return node
}

func setReady(node nomination.Node, since time.Duration) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(since)}}
}

func initialize(node nomination.Node, since time.Duration) nomination.Node {
	setReady(node, since)
	node.Claim.Status.Conditions = []metav1.Condition{{Type: karpv1.ConditionInitialized, Status: metav1.ConditionTrue, LastTransitionTime: ago(since)}}
	return node
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, CreationTimestamp: ago(time.Hour), Labels: map[string]string{"app": "web"}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: ago(time.Hour),
		}}},
	}
}

func waiter(p *corev1.Pod, node nomination.Node) nomination.PlannedPod {
	p.Spec.Tolerations = append(p.Spec.Tolerations, nomination.Toleration(node.Claim.Name))
	return nomination.PlannedPod{Pod: p, Class: annotations.Class(p), Claim: node.Claim}
}

func daemonSet(tolerations ...corev1.Toleration) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "plugin", UID: "plugin"}}
	set.Spec.Template.Spec.Tolerations = tolerations
	return set
}

// scene is a tainted node, just initialised, whose one planned pod is pending.
type scene struct {
	nomination.View
	node *nomination.Node
}

func newScene() *scene {
	s := &scene{View: nomination.View{Now: now, Nominated: []nomination.Node{initialize(booting("a", nomination.Tainted), time.Second)}}}
	s.node = &s.Nominated[0]
	s.Planned = []nomination.PlannedPod{waiter(pod("own"), *s.node)}
	return s
}

func (s *scene) stage(stage nomination.Stage) { nomination.SetStage(s.node.Node, "a", stage) }

func (s *scene) uninitialize() { s.node.Claim.Status.Conditions = nil }

func (s *scene) addDaemonSet() { s.DaemonSets = append(s.DaemonSets, daemonSet()) }

var _ = DescribeTable("the stage at registration",
	func(arrange func(*scene), want nomination.Stage) {
		s := newScene()
		s.stage(nomination.Open)
		arrange(s)
		Expect(nomination.First(*s.node, s.DaemonSets)).To(Equal(want))
	},
	Entry("is the cordon if the taint would stop a DaemonSet", (*scene).addDaemonSet, nomination.Cordoned),
	Entry("is no cordon yet while taints that go during boot stop it too", func(s *scene) {
		s.addDaemonSet()
		s.node.Claim.Spec.StartupTaints = []corev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}}
		s.node.Spec.Taints = append(s.node.Claim.Spec.StartupTaints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}, nomination.Closed),
	Entry("is the cordon for a DaemonSet that tolerates those, as the boot may wait for it", func(s *scene) {
		s.DaemonSets = []*appsv1.DaemonSet{daemonSet(), daemonSet(corev1.Toleration{Key: "cni", Operator: corev1.TolerationOpExists})}
		s.node.Claim.Spec.StartupTaints = []corev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}}
		s.node.Spec.Taints = append(s.node.Claim.Spec.StartupTaints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoExecute})
	}, nomination.Cordoned),
	Entry("is the taint if every DaemonSet tolerates it", func(s *scene) {
		s.DaemonSets = append(s.DaemonSets, daemonSet(corev1.Toleration{Operator: corev1.TolerationOpExists}))
	}, nomination.Tainted),
	Entry("ignores a DaemonSet for other nodes", func(s *scene) {
		s.addDaemonSet()
		s.DaemonSets[0].Spec.Template.Spec.NodeSelector = map[string]string{"pool": "b"}
	}, nomination.Tainted),
	Entry("ignores a DaemonSet that the pool's taint stops", func(s *scene) {
		s.addDaemonSet()
		s.node.Spec.Taints = []corev1.Taint{{Key: "data", Effect: corev1.TaintEffectNoSchedule}}
	}, nomination.Tainted),
	Entry("is open without planned pods", func(s *scene) { annotations.SetPods(s.node.Claim, nil) }, nomination.Open),
	Entry("is open after a refused toleration", func(s *scene) { s.node.Claim.Annotations[stowage.UnreservedAnnotation] = "x" }, nomination.Open),
	Entry("is open under a user's cordon", func(s *scene) { s.node.Spec.Unschedulable = true }, nomination.Open),
)

var _ = DescribeTable("the next stage",
	func(arrange func(*scene), want nomination.Stage, outcome nomination.Outcome) {
		s := newScene()
		arrange(s)
		steps := nomination.Steps(s.View)
		if want == nomination.StageOf(s.node.Node) {
			Expect(steps).To(BeEmpty())
		} else {
			Expect(steps).To(Equal([]nomination.Step{{Node: *s.node, To: want, Outcome: outcome}}))
		}
	},
	Entry("keeps the taint while the node's own pod is pending", func(*scene) {}, nomination.Tainted, nil),
	Entry("opens once no pod waits", func(s *scene) { s.Planned = nil }, nomination.Open, nomination.Fulfilled),
	Entry("keeps the taint for a pod that is planned elsewhere but could land here", func(s *scene) {
		s.Planned = []nomination.PlannedPod{waiter(pod("other"), booting("b", nomination.Tainted))}
	}, nomination.Tainted, nil),
	Entry("opens if the waiting pods select other nodes", func(s *scene) {
		s.Planned[0].Pod.Spec.NodeSelector = map[string]string{"pool": "b"}
	}, nomination.Open, nomination.Fulfilled),
	Entry("opens if the waiting pods do not tolerate the pool", func(s *scene) {
		s.node.Spec.Taints = append(s.node.Spec.Taints, corev1.Taint{Key: "data", Effect: corev1.TaintEffectNoSchedule})
	}, nomination.Open, nomination.Fulfilled),

	Entry("gives up on a pod that does not bind", func(s *scene) { initialize(*s.node, nomination.BindWait) }, nomination.Open, nomination.TimedOut),
	Entry("counts that time from the last node", func(s *scene) {
		initialize(*s.node, 2*nomination.BindWait)
		s.Planned = append(s.Planned, waiter(pod("other"), initialize(booting("b", nomination.Tainted), nomination.BindWait-time.Second)))
	}, nomination.Tainted, nil),
	Entry("waits for a node that is still booting", func(s *scene) {
		initialize(*s.node, nomination.ReadyCap-time.Second)
		s.Planned = append(s.Planned, waiter(pod("other"), booting("b", nomination.Tainted)))
	}, nomination.Tainted, nil),
	Entry("but not beyond the cap", func(s *scene) {
		initialize(*s.node, nomination.ReadyCap)
		s.Planned = append(s.Planned, waiter(pod("other"), booting("b", nomination.Tainted)))
	}, nomination.Open, nomination.TimedOut),
	Entry("ends on a Ready node that does not initialise", func(s *scene) {
		s.uninitialize()
		setReady(*s.node, nomination.ReadyCap)
	}, nomination.Open, nomination.TimedOut),
	Entry("ends on a node that is never Ready", func(s *scene) {
		s.uninitialize()
		s.node.Status.Conditions, s.node.CreationTimestamp = nil, ago(nomination.RegisteredCap)
	}, nomination.Open, nomination.TimedOut),

	Entry("is the cordon once the boot no longer stops the DaemonSet", func(s *scene) { s.stage(nomination.Closed); s.addDaemonSet() }, nomination.Cordoned, nil),
	Entry("replaces the cordon that an earlier release set for the whole boot", func(s *scene) {
		s.stage(nomination.Cordoned)
		s.addDaemonSet()
		s.uninitialize()
		s.node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
	}, nomination.Closed, nil),
	Entry("yields to a user's cordon during the boot", func(s *scene) {
		s.stage(nomination.Closed)
		s.addDaemonSet()
		s.node.Spec.Unschedulable = true
	}, nomination.Open, nomination.Abandoned),
	Entry("keeps the cordon until the DaemonSet pod binds", func(s *scene) { s.stage(nomination.Cordoned); s.addDaemonSet() }, nomination.Cordoned, nil),
	Entry("swaps it once that has bound", func(s *scene) {
		s.stage(nomination.Cordoned)
		s.addDaemonSet()
		s.node.Pods = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{UID: "plugin", Controller: new(true)}}}}}
	}, nomination.Tainted, nil),
	Entry("swaps it if that takes too long", func(s *scene) {
		s.stage(nomination.Cordoned)
		s.addDaemonSet()
		initialize(*s.node, nomination.DaemonWait)
	}, nomination.Tainted, nil),
	Entry("goes back to the cordon for a DaemonSet that the node may need to initialise", func(s *scene) {
		s.addDaemonSet()
		s.uninitialize()
		setReady(*s.node, time.Minute)
	}, nomination.Cordoned, nil),

	Entry("yields to a user's cordon", func(s *scene) { s.node.Spec.Unschedulable = true }, nomination.Open, nomination.Abandoned),
	Entry("yields to a user's uncordon", func(s *scene) {
		s.stage(nomination.Cordoned)
		s.addDaemonSet()
		s.node.Spec.Unschedulable = false
	}, nomination.Open, nomination.Abandoned),
	Entry("ends after a refused toleration", func(s *scene) { s.node.Claim.Annotations[stowage.UnreservedAnnotation] = "x" }, nomination.Open, nomination.Abandoned),
	Entry("ends without a claim", func(s *scene) { s.node.Claim = nil }, nomination.Open, nomination.Abandoned),
)

var _ = Describe("setting a stage", func() {
	It("swaps the cordon, its mark and its taint for the reserved taint", func() {
		node := booting("a", nomination.Cordoned).Node
		Expect(node.Spec.Unschedulable).To(BeTrue())
		node.Spec.Taints = []corev1.Taint{{Key: "data"}, {Key: corev1.TaintNodeUnschedulable}}
		nomination.SetStage(node, "a", nomination.Tainted)
		Expect(node.Spec).To(Equal(corev1.NodeSpec{Taints: []corev1.Taint{{Key: "data"}, nomination.Taint("a")}}))
		Expect(node.Annotations).To(BeEmpty())
	})

	It("closes a node to its planned pods too, without a cordon", func() {
		node := booting("a", nomination.Closed).Node
		Expect(nomination.StageOf(node)).To(Equal(nomination.Closed))
		Expect(node.Spec.Unschedulable).To(BeFalse())
		Expect(node.Spec.Taints).To(ConsistOf(And(HaveField("Effect", corev1.TaintEffectNoSchedule), Not(Equal(nomination.Taint("a"))))))
	})

	It("never marks or lifts a user's cordon", func() {
		node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable}}}}
		before := node.DeepCopy()
		for _, stage := range []nomination.Stage{nomination.Cordoned, nomination.Tainted, nomination.Open} {
			nomination.SetStage(node, "a", stage)
		}
		Expect(node).To(Equal(before))
	})
})

const patience = 15 * time.Second

func hostsOf(view nomination.View, p *corev1.Pod) []string {
	view.Unschedulable = []*corev1.Pod{p}
	for _, guest := range nomination.ExtraTolerations(view, patience) {
		return guest.Claims
	}
	return nil
}

var _ = DescribeTable("a pod of higher priority",
	func(arrange func(*scene, *corev1.Pod), want ...string) {
		s, urgent := newScene(), pod("urgent")
		urgent.Spec.Priority = new(int32(100))
		arrange(s, urgent)
		Expect(hostsOf(s.View, urgent)).To(ConsistOf(want))
	},
	Entry("may take a place if the planner found it none", func(*scene, *corev1.Pod) {}, "a"),
	Entry("may preempt a pod that has bound", func(s *scene, _ *corev1.Pod) { s.node.Pods, s.Planned = []*corev1.Pod{pod("bound")}, nil }, "a"),
	Entry("first waits for a plan", func(_ *scene, p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(patience / 2) }),
	Entry("takes none of equal priority", func(s *scene, p *corev1.Pod) { s.Planned[0].Pod.Spec.Priority = p.Spec.Priority }),
	Entry("takes none on a node that it does not select", func(_ *scene, p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": "b"} }),
	Entry("takes none on a node that is too small", func(_ *scene, p *corev1.Pod) {
		p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5")}}}}
	}),
	Entry("keeps to its own place within a plan", func(s *scene, p *corev1.Pod) {
		s.Planned = append(s.Planned, waiter(p, booting("b", nomination.Tainted)))
	}),
	Entry("may take a place of an earlier plan that is ready first", func(s *scene, p *corev1.Pod) {
		p.CreationTimestamp = ago(time.Second)
		s.Planned = append(s.Planned, waiter(p, booting("b", nomination.Tainted)))
	}, "a"),
	Entry("gets a bounded number of tolerations", func(_ *scene, p *corev1.Pod) {
		for i := range 10 {
			p.Spec.Tolerations = append(p.Spec.Tolerations, nomination.Toleration(fmt.Sprint(i)))
		}
	}),
)

var _ = DescribeTable("a pod whose spread honours taints",
	func(arrange func(s *scene, p *corev1.Pod), want ...string) {
		s := newScene()
		initialize(*s.node, nomination.StallWait)
		p := s.Planned[0].Pod
		p.Status.Conditions[0].Message = "0/4 nodes are available: 1 node(s) didn't match pod topology spread constraints."
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
			LabelSelector: &metav1.LabelSelector{MatchLabels: p.Labels},
		}}
		for _, name := range []string{"awaits-peer", "runs-peer", "unrelated"} {
			s.Nominated = append(s.Nominated, initialize(booting(name, nomination.Tainted), time.Minute))
		}
		s.Planned = append(s.Planned, waiter(pod("peer"), s.Nominated[1]))
		s.Nominated[2].Pods = []*corev1.Pod{pod("bound")}
		arrange(s, p)
		Expect(hostsOf(s.View, p)).To(ConsistOf(want))
	},
	Entry("tolerates its group's nodes once it has stalled", func(*scene, *corev1.Pod) {}, "awaits-peer", "runs-peer"),
	Entry("gets no toleration twice", func(_ *scene, p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, nomination.Toleration("runs-peer"))
	}, "awaits-peer"),
	Entry("keeps to its place while the scheduler has no quarrel with the spread", func(_ *scene, p *corev1.Pod) { p.Status.Conditions[0].Message = "untolerated taint" }),
	Entry("keeps to its place while a peer's node boots", func(s *scene, _ *corev1.Pod) { s.Nominated[1].Claim.Status.Conditions = nil }),
	Entry("does not wait long for that node", func(s *scene, _ *corev1.Pod) {
		s.Nominated[1].Claim.Status.Conditions = nil
		initialize(*s.node, nomination.BindWait)
	}, "awaits-peer", "runs-peer"),
	Entry("is the only kind that needs this", func(_ *scene, p *corev1.Pod) { p.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = nil }),
)
