package budget_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

// service is one Deployment. Each judge sees only its objects and what was recorded, as a new leader would.
type service struct {
	deployment *appsv1.Deployment
	pods       []*corev1.Pod
	pdbs       []*policyv1.PodDisruptionBudget
	claim      *corev1.PersistentVolumeClaim
	awaited    annotations.Awaited
	now        time.Time
	created    int
}

func newService(replicas int) *service {
	s := &service{deployment: Deployment("web", replicas), awaited: annotations.Awaited{}, now: Now}
	for range replicas {
		s.setReady(s.create(), true)
	}
	s.now = s.now.Add(24 * time.Hour)
	return s
}

func (s *service) create() *corev1.Pod {
	s.created++
	pod := Pod(fmt.Sprint("web-", s.created), OfDeployment("web"), On("node"))
	pod.UID, pod.CreationTimestamp = types.UID(pod.Name), metav1.NewTime(s.now)
	s.setReady(pod, false)
	s.pods = append(s.pods, pod)
	return pod
}

func (s *service) setReady(pod *corev1.Pod, ready bool) {
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: lo.Ternary(ready, corev1.ConditionTrue, corev1.ConditionFalse), LastTransitionTime: metav1.NewTime(s.now)},
	}
}

func (s *service) judge() *budget.Workloads {
	return &budget.Workloads{
		Now: s.now, PDBs: budget.NewPDBs(s.pdbs), Awaited: s.awaited, Spent: map[types.UID]bool{},
		Pods:       func(kube.WorkloadRef) []*corev1.Pod { return s.pods },
		Deployment: func(string) *appsv1.Deployment { return s.deployment },
		PVC:        func(string) *corev1.PersistentVolumeClaim { return s.claim },
		NodeGone:   func(name string) bool { return name == "gone" },
	}
}

func (s *service) step(pod *corev1.Pod) budget.Step { return s.judge().Judge(pod).Step }

// move begins to move those of pods that may leave, and returns their successors.
func (s *service) move(pods ...*corev1.Pod) (successors []*corev1.Pod) {
	judge := s.judge()
	for _, pod := range pods {
		switch step := judge.Judge(pod).Step; step {
		case budget.Evict:
			judge.Spend(pod, step)
			s.pods = lo.Without(s.pods, pod)
		case budget.Surge:
			annotations.BeginSurge(pod, judge.Spend(pod, step))
		default:
			continue
		}
		successors = append(successors, s.create())
	}
	return successors
}

func (s *service) cover(desired int32) {
	pdb, all := PDB("web", "web", 0), int32(len(s.pods))
	pdb.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: all, CurrentHealthy: all, DesiredHealthy: desired, DisruptionsAllowed: max(0, all-desired)}
	s.pdbs = append(s.pdbs, pdb)
}

func failing(pod *corev1.Pod) {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
}

var _ = Describe("the availability rule", func() {
	DescribeTable("lets a quarter of a workload go at once, and at least one pod", func(replicas, gone int) {
		s := newService(replicas)
		Expect(s.move(s.pods...)).To(HaveLen(gone))
	}, Entry(nil, 2, 1), Entry(nil, 7, 1), Entry(nil, 8, 2), Entry(nil, 40, 10))

	It("waits for every successor before it begins another batch", func() {
		s := newService(8)
		successors := s.move(s.pods...)
		s.now = s.now.Add(15 * time.Minute)
		s.setReady(successors[0], true)
		Expect(s.step(s.pods[0])).To(Equal(budget.Wait))
		Expect(s.judge().Open()).To(HaveLen(1))
		s.setReady(successors[1], true)
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
		Expect(s.judge().Open()).To(BeEmpty())
	})

	It("does not take the pods of an earlier scale-up for successors", func() {
		s := newService(4)
		s.deployment.Spec.Replicas = new(int32(7))
		added := []*corev1.Pod{s.create(), s.create(), s.create()}
		s.now = s.now.Add(time.Second)
		successor := s.move(s.pods[0])[0]
		for _, pod := range added {
			s.setReady(pod, true)
		}
		Expect(s.step(s.pods[0])).To(Equal(budget.Wait))
		s.setReady(successor, true)
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
	})

	It("is not held by a pod that was unready anyway", func() {
		s := newService(4)
		s.setReady(s.pods[3], false)
		failing(s.pods[3])
		s.setReady(s.move(s.pods[0])[0], true)
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
	})

	DescribeTable("stops at a successor that does not get ready, and names it", func(fault func(*corev1.Pod), limit time.Duration) {
		s := newService(8)
		successor := s.move(s.pods[0])[0]
		fault(successor)
		s.now = s.now.Add(limit - time.Second)
		Expect(s.step(s.pods[0])).To(Equal(budget.Wait))
		s.now = s.now.Add(time.Second)
		Expect(s.judge().Judge(s.pods[0])).To(And(HaveField("Step", budget.Stay), HaveField("Hold.Problem", ContainSubstring(successor.Name))))
	},
		Entry("one that loads", func(*corev1.Pod) {}, 30*time.Minute),
		Entry("one without a node", func(pod *corev1.Pod) { pod.Spec.NodeName = "" }, 10*time.Minute),
		Entry("one that crashes", failing, 2*time.Minute))

	It("counts its time from the end of a pod that takes an hour to stop", func() {
		s := newService(3)
		stopping := s.pods[2]
		s.judge().Spend(stopping, budget.Evict)
		stopping.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		stopping.DeletionTimestamp = new(metav1.NewTime(s.now.Add(time.Hour)))
		s.now = s.now.Add(89 * time.Minute)
		Expect(s.step(s.pods[0])).To(Equal(budget.Wait))
		s.now = s.now.Add(time.Minute)
		Expect(s.step(s.pods[0])).To(Equal(budget.Stay))
	})

	It("stops at a successor that is replaced again and again", func() {
		s := newService(3)
		successor := s.move(s.pods[0])[0]
		for range 12 {
			Expect(s.step(s.pods[0])).To(Equal(budget.Wait))
			s.now, s.pods = s.now.Add(5*time.Minute), lo.Without(s.pods, successor)
			successor = s.create()
		}
		Expect(s.step(s.pods[0])).To(Equal(budget.Stay))
	})

	It("does not wait for a replica that a scale-down has made needless", func() {
		s := newService(4)
		successor := s.move(s.pods[0])[0]
		s.pods, s.deployment.Spec.Replicas = lo.Without(s.pods, successor), new(int32(3))
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
	})

	It("leaves the pace to a PodDisruptionBudget, but not the last pod", func() {
		s := newService(4)
		s.cover(0)
		Expect(s.move(s.pods...)).To(HaveLen(3))
		Expect(s.step(s.pods[0])).To(Equal(budget.Surge))
	})

	It("keeps a pod ready, and at most a quarter unready, whatever the order of events", func() {
		for seed := range Seeds(100) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			replicas := 1 + random.IntN(20)
			s := newService(replicas)
			old := s.pods
			for range 500 {
				s.now = s.now.Add(time.Duration(random.IntN(3)) * time.Second)
				switch pod := s.pods[random.IntN(len(s.pods))]; {
				case kube.Surging(pod):
					if verdict, _ := s.judge().JudgeSurge(pod); verdict.Step == budget.Evict {
						s.pods = lo.Without(s.pods, pod)
					}
				case lo.Contains(old, pod):
					s.move(pod)
				case !kube.PodReady(pod):
					s.setReady(pod, true)
				}
				Expect(lo.CountBy(s.pods, kube.PodReady)).To(BeNumerically(">=", max(1, replicas-max(1, replicas/4))), "seed %d", seed)
			}
			Expect(len(lo.Intersect(old, s.pods))).To(BeNumerically("<", replicas), "seed %d moved nothing", seed)
		}
	})
})

var _ = Describe("starting a successor first", func() {
	mounting := func(mode corev1.PersistentVolumeAccessMode) func(*service) {
		return func(s *service) {
			s.claim = &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}}}
			With(s.pods[0], Mounting("data"))
		}
	}
	DescribeTable("is for a pod that would be missed, if its owner runs two in a rollout", func(replicas int, change func(*service), step budget.Step) {
		s := newService(replicas)
		change(s)
		Expect(s.step(s.pods[0])).To(Equal(step))
	},
		Entry("a lone replica", 1, func(*service) {}, budget.Surge),
		Entry("the last ready one of two", 2, func(s *service) { s.setReady(s.pods[1], false) }, budget.Surge),
		Entry("a lone replica whose budget would let it go", 1, func(s *service) { s.cover(0) }, budget.Surge),
		Entry("a budget that needs all three", 3, func(s *service) { s.cover(3) }, budget.Surge),
		Entry("a ReadWriteMany volume", 1, mounting(corev1.ReadWriteMany), budget.Surge),
		Entry("one of two", 2, func(*service) {}, budget.Evict),
		Entry("a budget that one more pod would not satisfy", 1, func(s *service) { s.cover(2) }, budget.Evict),
		Entry("two budgets", 1, func(s *service) { s.cover(1); s.cover(1) }, budget.Evict),
		Entry("a ReadWriteOnce volume", 1, mounting(corev1.ReadWriteOnce), budget.Evict),
		Entry("a claim that is not known", 1, func(s *service) { With(s.pods[0], Mounting("data")) }, budget.Evict),
		Entry("Recreate", 1, func(s *service) { s.deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }, budget.Evict),
		Entry("maxSurge 0%", 1, func(s *service) {
			s.deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("0%"))}
		}, budget.Evict))

	Describe("once begun,", func() {
		var (
			s                      *service
			old, before, successor *corev1.Pod
		)
		BeforeEach(func() {
			s = newService(1)
			old, before = s.pods[0], s.pods[0].DeepCopy()
			successor = s.move(old)[0]
		})
		after := func(wait time.Duration) budget.Step {
			s.now = s.now.Add(wait)
			verdict, _ := s.judge().JudgeSurge(old)
			return verdict.Step
		}

		It("keeps the pod in its workload but not its ReplicaSet, and can be undone exactly", func() {
			Expect(kube.WorkloadOf(old)).To(Equal(kube.WorkloadOf(successor)))
			Expect(metav1.GetControllerOf(old)).To(BeNil())
			Expect(old.Labels).To(Equal(map[string]string{"app": "web"}))
			annotations.UndoSurge(old)
			Expect(old.Annotations).To(BeEmpty())
			Expect([]any{old.Labels, old.OwnerReferences}).To(Equal([]any{before.Labels, before.OwnerReferences}))
		})

		It("evicts once the successor has been ready for minReadySeconds", func() {
			s.deployment.Spec.MinReadySeconds = 20
			Expect(after(15 * time.Minute)).To(Equal(budget.Wait))
			s.setReady(successor, true)
			Expect(after(19 * time.Second)).To(Equal(budget.Wait))
			Expect(after(time.Second)).To(Equal(budget.Evict))
		})

		DescribeTable("gives the pod back", func(change func(), wait time.Duration) {
			change()
			Expect(after(wait)).To(Equal(budget.Stay))
		},
			Entry("if the successor never gets ready", func() {}, budget.ReadyTimeout),
			Entry("if none is created", func() { s.pods = s.pods[:1] }, 2*time.Minute),
			Entry("if the Deployment is scaled to nothing", func() { s.deployment.Spec.Replicas = new(int32(0)) }, time.Duration(0)),
			Entry("if it gains do-not-disrupt", func() { old.Annotations["karpenter.sh/do-not-disrupt"] = "true" }, time.Duration(0)),
			Entry("if its record is damaged", func() { old.Annotations["stowage.sh/surge"] = "{" }, time.Duration(0)))

		It("is not tried again for a while after it has failed", func() {
			annotations.UndoSurge(old)
			annotations.SetSurgeFailure(old, annotations.SurgeFailure{At: s.now, Cause: "none was created"})
			s.pods = s.pods[:1]
			Expect(s.judge().Judge(old)).To(And(HaveField("Step", budget.Stay), HaveField("Hold.Problem", ContainSubstring("none was created"))))
			s.now = s.now.Add(budget.ReadyTimeout)
			Expect(s.step(old)).To(Equal(budget.Surge))
		})
	})
})

var _ = Describe("a pod that only looks ready", func() {
	DescribeTable("is not left to a PodDisruptionBudget that still counts it", func(lose func(*service)) {
		s := newService(5)
		s.cover(4)
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
		lose(s)
		Expect(s.step(s.pods[0])).To(Equal(budget.Wait))
	},
		Entry("on a node that is gone", func(s *service) { s.pods[4].Spec.NodeName = "gone" }),
		Entry("once it has been collected", func(s *service) { s.pods = s.pods[:4] }),
	)

	It("is not assumed where a budget also counts a pod of no workload", func() {
		s := newService(3)
		s.cover(3)
		s.pdbs[0].Status.CurrentHealthy, s.pdbs[0].Status.DisruptionsAllowed = 4, 1
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
	})

	It("does not stand in for the last one that serves", func() {
		s := newService(2)
		Expect(s.step(s.pods[0])).To(Equal(budget.Evict))
		s.pods[1].Spec.NodeName = "gone"
		Expect(s.step(s.pods[0])).To(Equal(budget.Surge))
	})
})
