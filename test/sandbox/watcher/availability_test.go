package watcher_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

const templateHash = "pod-template-hash"

func (s *story) ready(pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Status.Conditions[0].Status = corev1.ConditionTrue
		s.write(pod)
	}
}

func (s *story) unguarded(replicas int32) []*corev1.Pod {
	s.scale(replicas)
	return s.pods(int(replicas), corev1.ConditionTrue)
}

// replace evicts a pod, and returns its successor, which is not ready.
func (s *story) replace(pod *corev1.Pod) *corev1.Pod {
	s.evict(pod)
	return s.pods(1, corev1.ConditionFalse)[0]
}

// surge takes a pod out of its ReplicaSet.
func (s *story) surge(pod *corev1.Pod) {
	delete(pod.Labels, templateHash)
	pod.Annotations, pod.OwnerReferences[0].Controller = map[string]string{"stowage.sh/surge": "{}"}, nil
	s.write(pod)
}

func (s *story) judgeDoomed() watcher.Report {
	return s.judgeWith(func(h *watcher.History) { h.Doomed("i-1", noon) })
}

var _ = Describe("A workload", func() {
	var s *story
	BeforeEach(func() {
		s = &story{}
		s.write(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "host"}, Spec: corev1.NodeSpec{ProviderID: "i-1"}})
	})

	Describe("without a PodDisruptionBudget", func() {
		DescribeTable("has an outage at the first eviction beyond a quarter", func(replicas, allowed int) {
			pods := s.unguarded(int32(replicas))
			for _, pod := range pods[:allowed] {
				s.replace(pod)
			}
			Expect(s.judge().Outages).To(BeEmpty())
			s.evict(pods[allowed])
			Expect(s.judge().Outages).To(ConsistOf(MatchError(HaveSuffix(
				"%d of the %d replicas of web unready through evictions, where %d may be", allowed+1, replicas, allowed))))
			Expect(s.judgeDoomed().Outages).To(BeEmpty())
		},
			Entry("which is at least one", 2, 1),
			Entry("rounded down", 7, 1),
			Entry("of eight", 8, 2),
		)

		It("may lose another pod for each successor that is ready, in any order", func() {
			pods := s.unguarded(8)
			s.replace(pods[0])
			s.ready(s.replace(pods[1]))
			s.replace(pods[2])
			Expect(s.judge().Outages).To(BeEmpty())
			s.evict(pods[3])
			Expect(s.judge().Outages).To(saying("3 of the 8"))
		})

		It("neither counts a pod that was unready anyway, nor takes it for a successor", func() {
			s.scale(4)
			late, pods := s.pods(1, corev1.ConditionFalse), s.pods(3, corev1.ConditionTrue)
			s.replace(pods[0])
			Expect(s.judge().Outages).To(BeEmpty())
			s.ready(late...)
			s.evict(pods[1])
			Expect(s.judge().Outages).To(saying("2 of the 4"))
		})

		It("still lacks a successor that was itself evicted", func() {
			pods := s.unguarded(4)
			s.replace(s.replace(pods[0]))
			Expect(s.judge().Outages).To(BeEmpty())
			s.evict(pods[1])
			Expect(s.judge().Outages).To(saying("2 of the 4"))
		})

		It("lacks no successor that a scale-down has made needless", func() {
			pods := s.unguarded(4)
			successor := s.replace(pods[0])
			s.scale(3)
			s.remove(successor)
			s.evict(pods[1])
			Expect(s.judge().Outages).To(BeEmpty())
		})
	})

	It("is held to its PodDisruptionBudget instead, if it has one", func() {
		s.evict(s.deploy(4, policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(3))})[:3]...)
		Expect(s.judge()).To(Equal(watcher.Report{Evictions: 3}))
	})

	Describe("whose only pod is taken out of its ReplicaSet", func() {
		var pod *corev1.Pod
		guard := func(spec policyv1.PodDisruptionBudgetSpec, selected map[string]string) {
			spec.Selector = &metav1.LabelSelector{MatchLabels: selected}
			s.write(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "guard"}, Spec: spec})
		}
		successor := func(ready corev1.ConditionStatus) *corev1.Pod {
			next := s.pods(1, ready)[0]
			next.Labels[templateHash] = "1"
			s.write(next)
			return next
		}
		BeforeEach(func() {
			s.scale(1)
			pod = successor(corev1.ConditionTrue)
			s.surge(pod)
		})
		app := map[string]string{"app": "web"}

		DescribeTableSubtree("under a PodDisruptionBudget", func(spec policyv1.PodDisruptionBudgetSpec, selected map[string]string) {
			BeforeEach(func() { guard(spec, selected) })
			It("may lose it once the successor is ready", func() {
				successor(corev1.ConditionTrue)
				s.evict(pod)
				Expect(s.judge()).To(Equal(watcher.Report{Evictions: 1}))
			})
			It("may not before", func() {
				successor(corev1.ConditionFalse)
				s.evict(pod)
				Expect(s.judge().Faults).To(saying("0 healthy pods where it needs 1"))
			})
			It("may not have it deleted while there is no successor", func() {
				s.delete(pod)
				Expect(s.judge().Faults).To(saying("0 healthy pods where it needs 1"))
			})
		},
			Entry("with minAvailable: 1", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))}, app),
			Entry("with minAvailable: 100%", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromString("100%"))}, app),
			Entry("with maxUnavailable: 0", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(0))}, app),
			Entry("that selects the hash", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))}, map[string]string{templateHash: "1"}),
		)

		It("awaits nothing after an eviction for which the successor was ready", func() {
			next := successor(corev1.ConditionTrue)
			s.evict(pod, next)
			Expect(s.judge()).To(Equal(watcher.Report{Evictions: 2}))
		})

		It("has an orphan until the pod is put back, which costs no eviction", func() {
			guard(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))}, app)
			next := successor(corev1.ConditionFalse)
			Expect(s.judge()).To(And(HaveField("Orphans", 1), HaveField("Leftovers", saying("without a controller"))))

			pod.Labels[templateHash], pod.OwnerReferences = "1", ownedBy("ReplicaSet", "web-1")
			s.write(pod)
			s.remove(next)
			Expect(s.judge().Leftovers).To(saying("keeps the annotation"))

			pod.Annotations = nil
			s.write(pod)
			Expect(s.judge()).To(BeZero())
		})

		It("has an orphan even if nothing on the pod tells of it, but not in a bare pod", func() {
			pod.Annotations, pod.OwnerReferences = nil, nil
			s.write(pod)
			s.write(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}})
			Expect(s.judge().Leftovers).To(saying(pod.Name + " is left without a controller"))
		})

		It("loses nothing when the pod goes with its ReplicaSet", func() {
			s.remove(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "web-1"}})
			s.remove(pod)
			Expect(s.judge()).To(BeZero())
		})
	})

	Describe("behind a Service", func() {
		var deployment *appsv1.Deployment
		var service *corev1.Service
		slice := func(name string, ready ...bool) *discoveryv1.EndpointSlice {
			slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: "front"}}}
			for _, is := range ready {
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{NodeName: new("host"), Conditions: discoveryv1.EndpointConditions{Ready: &is}})
			}
			return slice
		}
		BeforeEach(func() {
			deployment = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
			deployment.Spec.Template.Labels = map[string]string{"app": "web", "tier": "front"}
			service = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "front"}, Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}}}
			s.write(deployment)
			s.write(service)
			s.write(slice("a", false))
			Expect(s.judge()).To(BeZero())
			s.write(slice("a", true))
		})

		It("has an outage whenever no slice has a ready endpoint, however briefly", func() {
			s.write(slice("b", true, false))
			s.remove(slice("a", true))
			Expect(s.judge()).To(Equal(watcher.Report{Served: 1}))

			s.write(slice("b", false, false))
			s.write(slice("b", false))
			s.write(slice("b", true))
			Expect(s.judge().Outages).To(saying("/front lost its last ready endpoint"))
			Expect(s.judgeDoomed().Outages).To(BeEmpty())
		})

		DescribeTable("has none", func(change func()) {
			change()
			s.write(slice("a"))
			Expect(s.judge()).To(BeZero())
		},
			Entry("if it wants no pods", func() { deployment.Spec.Replicas = new(int32(0)); s.write(deployment) }),
			Entry("if the Service has gone", func() { s.remove(service) }),
			Entry("if the Service selects others", func() { service.Spec.Selector["app"] = "db"; s.write(service) }),
		)
	})

	Describe("that is a Job", func() {
		var job *batchv1.Job
		var pod *corev1.Pod
		BeforeEach(func() {
			job = &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "report"}}
			pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "report-1", OwnerReferences: ownedBy("Job", "report")}, Spec: corev1.PodSpec{NodeName: "host"}}
			s.write(job)
			s.write(pod)
		})

		DescribeTable("has one outage", func(lose func(), words string) {
			lose()
			job.Status.Failed = 1
			s.write(job)
			s.write(job)
			Expect(s.judge().Outages).To(saying(words))
		},
			Entry("if its pod is evicted", func() { s.evict(pod) }, "was evicted before it had finished"),
			Entry("if its pod is deleted", func() { s.delete(pod) }, "was deleted before it had finished"),
			Entry("if its pod's node goes", func() { s.remove(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "host"}}) }, "removed node before it had finished"),
			Entry("if it counts a failure for any other reason", func() {}, "had to start again"),
		)

		DescribeTable("has none at the eviction of a pod", func(change func()) {
			change()
			s.write(pod)
			s.evict(pod)
			Expect(s.judge().Outages).To(BeEmpty())
		},
			Entry("that has succeeded", func() { pod.Status.Phase = corev1.PodSucceeded }),
			Entry("that is safe to evict", func() { pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"} }),
			Entry("whose node a user has tainted", func() {
				s.write(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "host"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "example.com/broken"}}}})
			}),
			Entry("whose Job has gone", func() { s.remove(job) }),
		)

		It("has none if the cloud takes the node", func() {
			s.evict(pod)
			job.Status.Failed = 1
			s.write(job)
			Expect(s.judgeDoomed().Outages).To(BeEmpty())
		})
	})
})
