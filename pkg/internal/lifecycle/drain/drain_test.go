package drain_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type trait func(*corev1.Pod)

func pod(name string, traits ...trait) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	p.Status.StartTime = new(metav1.NewTime(now.Add(-time.Hour)))
	for _, apply := range traits {
		apply(p)
	}
	return p
}

func daemon(p *corev1.Pod) {
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet"}}
}
func critical(p *corev1.Pod) { p.Spec.PriorityClassName = "system-node-critical" }
func finished(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }
func static(p *corev1.Pod)   { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} }
func tolerant(p *corev1.Pod) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func dueIn(d time.Duration) trait {
	return func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(now.Add(d))) }
}

func doNotDisrupt(value string) trait {
	return func(p *corev1.Pod) { p.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: value} }
}

func pods(all ...*corev1.Pod) []*corev1.Pod { return all }

var _ = DescribeTable("a drain without a deadline",
	func(all []*corev1.Pod, remaining int, evicted ...string) {
		step := drain.Next(all, now, time.Time{})
		Expect(lo.Map(step.Evict, func(p *corev1.Pod, _ int) string { return p.Name })).To(ConsistOf(evicted))
		Expect(step.Remaining).To(Equal(remaining))
		Expect(step.Delete).To(BeEmpty())
	},
	Entry("starts with ordinary pods", pods(pod("a"), pod("b", daemon), pod("c", critical)), 3, "a"),
	Entry("goes on with DaemonSet pods", pods(pod("b", daemon), pod("c", critical)), 2, "b"),
	Entry("ends with critical DaemonSet pods", pods(pod("c", critical), pod("d", critical, daemon)), 2, "c"),
	Entry("finishes a wave first", pods(pod("a", dueIn(time.Second)), pod("b", daemon)), 2),
	Entry("gives up on a pod that is stuck terminating", pods(pod("a", dueIn(-61*time.Second)), pod("b", daemon)), 1, "b"),
	Entry("skips finished, static and tolerant pods", pods(pod("a", finished), pod("b", static), pod("c", tolerant)), 0),
	Entry("keeps a protected pod, and its DaemonSets", pods(pod("a", doNotDisrupt("true")), pod("b"), pod("c", daemon)), 3, "b"),
	Entry("counts a duration from the pod's start", pods(pod("a", doNotDisrupt("61m")), pod("b", doNotDisrupt("59m"))), 2, "b"),
	Entry("ignores other values", pods(pod("a", doNotDisrupt("yes")), pod("b", doNotDisrupt("-1h"))), 2, "a", "b"),
)

var _ = DescribeTable("a drain with a deadline",
	func(p *corev1.Pod, left time.Duration, remaining int, graces ...int64) {
		step := drain.Next(pods(p), now, now.Add(left))
		Expect(lo.Map(step.Delete, func(d drain.Deletion, _ int) int64 { return d.GraceSeconds })).To(ConsistOf(graces))
		Expect(step.Remaining).To(Equal(remaining))
		Expect(step.Evict).To(BeEmpty())
	},
	Entry("leaves a protected pod while there is time", pod("a", doNotDisrupt("true")), 31*time.Second, 1),
	Entry("deletes it in time for its own grace period", pod("a", doNotDisrupt("true")), 30*time.Second, 1, int64(30)),
	Entry("never deletes by force", pod("a"), -time.Hour, 1, int64(1)),
	Entry("waits for a terminating pod until the deadline", pod("a", dueIn(time.Hour)), time.Second, 1),
	Entry("and no longer", pod("a", dueIn(time.Hour)), time.Duration(0), 0),
)

var _ = DescribeTable("the deadline",
	func(period karpv1.Duration, annotation string, want time.Time) {
		claim := &karpv1.NodeClaim{Spec: karpv1.NodeClaimSpec{TerminationGracePeriod: period}}
		claim.DeletionTimestamp = new(metav1.NewTime(now))
		claim.Annotations = map[string]string{karpv1.TerminationTimestampAnnotationKey: annotation}
		Expect(drain.Deadline(claim)).To(BeTemporally("==", want))
	},
	Entry("is absent without a grace period", karpv1.Duration(""), "", time.Time{}),
	Entry("counts from the deletion", karpv1.Duration("1h"), "", now.Add(time.Hour)),
	Entry("follows the annotation", karpv1.Duration("1h"), "2030-01-01T00:01:00Z", now.Add(time.Minute)),
	Entry("is never made up from a damaged annotation", karpv1.Duration(""), "soon", time.Time{}),
)

var _ = It("waits for every volume but those of pods that stay", func() {
	staying := pod("a", tolerant)
	staying.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "logs"}}}}
	attachments := lo.Map([]*string{new("kept"), new("left"), nil}, func(volume *string, _ int) *storagev1.VolumeAttachment {
		return &storagev1.VolumeAttachment{Spec: storagev1.VolumeAttachmentSpec{Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: volume}}}
	})
	volumeOf := func(pvc string) string { return map[string]string{"default/logs": "kept"}[pvc] }
	Expect(drain.Attached(attachments, pods(staying), now, volumeOf)).To(Equal([]string{"left"}))
})
