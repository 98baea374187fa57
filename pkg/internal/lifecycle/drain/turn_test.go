package drain_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
)

var _ = Describe("the ten nodes of a pool that is deleted", func() {
	deleted := time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)
	var queue drain.Queue
	setStage := func(claim *karpv1.NodeClaim, status metav1.ConditionStatus) {
		claim.Status.Conditions = []metav1.Condition{{Type: karpv1.ConditionDrained, Status: status, LastTransitionTime: metav1.NewTime(queue.Now)}}
	}
	BeforeEach(func() {
		queue = drain.Queue{
			Now:  deleted.Add(time.Minute),
			Node: &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}},
			Pods: []*corev1.Pod{{}}, Destinations: func(string) []*karpv1.NodeClaim { return nil },
		}
		for i := range 10 {
			claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), DeletionTimestamp: new(metav1.NewTime(deleted))}}
			setStage(claim, metav1.ConditionFalse)
			queue.Pool = append(queue.Pool, claim)
		}
	})
	running := func() []string {
		return lo.FilterMap(queue.Pool, func(claim *karpv1.NodeClaim, _ int) (string, bool) {
			queue.Claim = claim
			return claim.Name, queue.Waits() == ""
		})
	}

	It("drain two at a time", func() {
		Expect(running()).To(ConsistOf("0", "1"))
		setStage(queue.Pool[0], metav1.ConditionTrue)
		setStage(queue.Pool[1], metav1.ConditionUnknown)
		Expect(running()).To(ConsistOf("0", "1", "2"))
	})

	It("are not held up for ever by a drain that hangs", func() {
		setStage(queue.Pool[0], metav1.ConditionUnknown)
		setStage(queue.Pool[1], metav1.ConditionUnknown)
		Expect(running()).To(ConsistOf("0", "1"))
		queue.Now = queue.Now.Add(10 * time.Minute)
		Expect(running()).To(ConsistOf("0", "1", "2", "3"))
	})

	It("wait for a plan, and then for its nodes, but not for ever", func() {
		queue.Now = deleted.Add(time.Second)
		Expect(running()).To(BeEmpty())
		queue.Now, queue.Destinations = deleted.Add(9*time.Minute), func(string) []*karpv1.NodeClaim { return []*karpv1.NodeClaim{{}} }
		Expect(running()).To(BeEmpty())
		queue.Now = deleted.Add(10 * time.Minute)
		Expect(running()).To(HaveLen(2))
	})

	It("skip the queue if they are interrupted, or half the time to their deadline is over", func() {
		annotations.SetDrainAtOnce(queue.Pool[7])
		queue.Pool[8].Spec.TerminationGracePeriod, queue.Pool[9].Spec.TerminationGracePeriod = "3m", "1h"
		Expect(running()).To(ConsistOf("0", "1", "7", "8"))
	})

	It("do not wait if they have no pod to spare", func() {
		queue.Pods = nil
		Expect(running()).To(HaveLen(10))
	})
})

var _ = It("stops tolerant pods in waves, and leaves those that have come back", func() {
	began := time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)
	tolerant := func(created time.Time, owner string) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}}
		pod.CreationTimestamp, pod.OwnerReferences = metav1.NewTime(created), []metav1.OwnerReference{{Kind: owner}}
		return pod
	}
	app, agent, back := tolerant(began.Add(-time.Hour), "ReplicaSet"), tolerant(began.Add(-time.Hour), "DaemonSet"), tolerant(began, "DaemonSet")
	last := func(deadline time.Time, pods ...*corev1.Pod) drain.Step {
		return drain.Last(pods, began, began, deadline)
	}
	Expect(last(time.Time{}, app, agent, back)).To(Equal(drain.Step{Delete: []drain.Deletion{{Pod: app, GraceSeconds: 30}}, Remaining: 2}))
	Expect(last(began.Add(10*time.Second), app, agent).Delete).To(And(HaveLen(2), HaveEach(HaveField("GraceSeconds", int64(10)))))
	Expect(last(time.Time{}, back)).To(BeZero())
	Expect(last(began, app)).To(BeZero())
})
