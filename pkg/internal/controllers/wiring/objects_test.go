package wiring_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
)

const classRef = `nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}`

func create[T any, P controllers.Object[T]](manifest string, changes ...func(P)) P {
	GinkgoHelper()
	object := P(new(T))
	Expect(yaml.UnmarshalStrict([]byte(manifest), object)).To(Succeed())
	for _, change := range changes {
		change(object)
	}
	Expect(api.Create(ctx, object)).To(Succeed())
	return object
}

func createClass() *awsv1.EC2NodeClass {
	GinkgoHelper()
	return create[awsv1.EC2NodeClass](`{metadata: {name: default}, spec: {role: node, amiSelectorTerms: [{alias: al2023@latest}],
  subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}}`)
}

func createPool(changes ...func(*karpv1.NodePool)) *karpv1.NodePool {
	GinkgoHelper()
	return create(`{metadata: {name: default}, spec: {disruption: {consolidateAfter: Never},
  template: {metadata: {labels: {team: web}}, spec: {requirements: [], `+classRef+`}}}}`, changes...)
}

// createClaim creates a claim as a user would.
func createClaim(changes ...func(*karpv1.NodeClaim)) *karpv1.NodeClaim {
	GinkgoHelper()
	return create(`{metadata: {generateName: own-}, spec: {requirements: [], `+classRef+`}}`, changes...)
}

func createPod(name, cpu string, changes ...func(*corev1.Pod)) *corev1.Pod {
	GinkgoHelper()
	return create(fmt.Sprintf(`{metadata: {namespace: default, name: %s, labels: {app: web}},
  spec: {containers: [{name: main, image: pause, env: [{name: A, value: b}], resources: {requests: {cpu: %q}}}]}}`, name, cpu), changes...)
}

// unschedulable creates a pod for which kube-scheduler has found no node.
func unschedulable(name, cpu string, changes ...func(*corev1.Pod)) *corev1.Pod {
	GinkgoHelper()
	return reject(createPod(name, cpu, changes...))
}

func reject(pod *corev1.Pod) *corev1.Pod {
	GinkgoHelper()
	editStatus(pod, func() {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(clk.Now()),
		}}
	})
	return pod
}

// running creates a ready pod on a node.
func running(name string, node *corev1.Node, changes ...func(*corev1.Pod)) *corev1.Pod {
	GinkgoHelper()
	pod := createPod(name, "1", append(changes, func(pod *corev1.Pod) { pod.Spec.NodeName = node.Name })...)
	editStatus(pod, func() {
		pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	})
	return pod
}

func bind(pod *corev1.Pod, node *corev1.Node) {
	GinkgoHelper()
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node.Name}}
	Expect(api.SubResource("binding").Create(ctx, pod, binding)).To(Succeed())
}

// join creates the Node of a claim once that has launched, as a kubelet would.
func join(claim *karpv1.NodeClaim) *corev1.Node {
	GinkgoHelper()
	Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "True"))
	claim = get(claim)
	node := create[corev1.Node](fmt.Sprintf(`{metadata: {name: node-%s}, spec: {providerID: %q, taints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}`,
		claim.Name, claim.Status.ProviderID))
	Eventually(current(claim)).Should(haveCondition(karpv1.ConditionRegistered, "True"))
	return get(node)
}

func setReady(node *corev1.Node, status corev1.ConditionStatus) {
	GinkgoHelper()
	editStatus(node, func() {
		node.Status.Capacity, node.Status.Allocatable = nodeSize(), nodeSize()
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(clk.Now())}}
	})
	removeTaint(node, corev1.TaintNodeNotReady)
}

func removeTaint(node *corev1.Node, key string) {
	GinkgoHelper()
	edit(node, func() {
		node.Spec.Taints = lo.Reject(node.Spec.Taints, func(t corev1.Taint, _ int) bool { return t.Key == key })
	})
}

// boot takes a claim all the way to a ready node.
func boot(claim *karpv1.NodeClaim) *corev1.Node {
	GinkgoHelper()
	node := join(claim)
	setReady(node, corev1.ConditionTrue)
	Eventually(current(claim)).Should(haveCondition(karpv1.ConditionReady, "True"))
	return get(node)
}

func edit(object client.Object, change func()) {
	GinkgoHelper()
	rewrite(object, change, func() error { return api.Update(ctx, object) })
}

func editStatus(object client.Object, change func()) {
	GinkgoHelper()
	rewrite(object, change, func() error { return api.Status().Update(ctx, object) })
}

func rewrite(object client.Object, change func(), write func() error) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		Expect(api.Get(ctx, client.ObjectKeyFromObject(object), object)).To(Succeed())
		change()
		return write()
	})).To(Succeed())
}

// pass moves the clock on. The controllers' queues run on real time, so it then
// touches the objects whose deadlines are to be looked at.
func pass(d time.Duration, objects ...client.Object) {
	GinkgoHelper()
	clk.Step(d)
	for _, object := range objects {
		touch := fmt.Sprintf(`{"metadata":{"annotations":{"touched":%q}}}`, time.Now())
		Expect(client.IgnoreNotFound(api.Patch(ctx, write.Copy(object), client.RawPatch(client.Merge.Type(), []byte(touch))))).To(Succeed())
	}
}

// get returns an object as it is now, or nil if it is gone.
func get[T any, P controllers.Object[T]](object P) P {
	GinkgoHelper()
	stored := P(new(T))
	err := api.Get(ctx, client.ObjectKeyFromObject(object), stored)
	if apierrors.IsNotFound(err) {
		return nil
	}
	Expect(err).NotTo(HaveOccurred())
	return stored
}

func current[T any, P controllers.Object[T]](object P) func() P {
	return func() P { return get(object) }
}

// ticking is current with a second passing at each look.
func ticking[T any, P controllers.Object[T]](object P) func() P {
	return func() P {
		clk.Step(time.Second)
		return get(object)
	}
}

func claims() []*karpv1.NodeClaim {
	var list karpv1.NodeClaimList
	Expect(api.List(ctx, &list)).To(Succeed())
	return lo.ToSlicePtr(list.Items)
}

func awaitClaims(count int) []*karpv1.NodeClaim {
	GinkgoHelper()
	Eventually(claims).Should(HaveLen(count))
	return claims()
}

// messages returns the messages of an object's events with this reason.
func messages(object client.Object, reason string) func() []string {
	return func() []string {
		var list corev1.EventList
		Expect(api.List(ctx, &list, client.MatchingFields{"involvedObject.uid": string(object.GetUID()), "reason": reason})).To(Succeed())
		return lo.Map(list.Items, func(event corev1.Event, _ int) string { return event.Message })
	}
}

func haveCondition(kind string, status metav1.ConditionStatus, reason ...string) types.GomegaMatcher {
	fields := []types.GomegaMatcher{HaveField("Type", kind), HaveField("Status", status)}
	for _, r := range reason {
		fields = append(fields, HaveField("Reason", r))
	}
	return HaveField("Status.Conditions", ContainElement(And(fields...)))
}

func haveTaint(key string) types.GomegaMatcher {
	return HaveField("Spec.Taints", ContainElement(HaveField("Key", key)))
}

func beTerminating() types.GomegaMatcher { return HaveField("DeletionTimestamp", Not(BeNil())) }

func beIntact() types.GomegaMatcher {
	return And(Not(BeNil()), HaveField("DeletionTimestamp", BeNil()))
}

func quantity(value string) types.GomegaMatcher { return BeComparableTo(resource.MustParse(value)) }
