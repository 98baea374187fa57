package kubelet

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var _ = Describe("A pod, where the defaults are 20 s to get ready and 10 s to stop,", func() {
	type annotations = map[string]string
	const s = time.Second
	start, defaults := time.Unix(1000, 0), PodTimes{ReadyAfter: 20 * s, StopsAfter: 10 * s}
	podWith := func(a annotations) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: a}}
	}
	expectStage := func(pod *corev1.Pod, age time.Duration, want stage, wantLasts time.Duration) {
		GinkgoHelper()
		life, err := newLifetime(pod, defaults)
		Expect(err).NotTo(HaveOccurred())
		life.startedAt, life.deletedAt = start, start
		got, lasts := life.stageAt(pod, start.Add(age))
		Expect([]any{got, lasts}).To(Equal([]any{want, wantLasts}))
	}

	DescribeTable("that has started", func(a annotations, age time.Duration, want stage, lasts time.Duration) {
		expectStage(podWith(a), age, want, lasts)
	},
		Entry("is unready at first", nil, 5*s, unready, 15*s),
		Entry("is then ready for ever", nil, 20*s, ready, 0*s),
		Entry("may be ready at once", annotations{ReadyAfterAnnotation: "0s"}, 0*s, ready, 0*s),
		Entry("is ready until its work is done", annotations{RunsForAnnotation: "1m"}, 25*s, ready, 35*s),
		Entry("then succeeds", annotations{RunsForAnnotation: "1m"}, 60*s, succeeded, 0*s),
		Entry("may succeed before it is ready", annotations{RunsForAnnotation: "8s"}, 5*s, unready, 3*s),
	)

	DescribeTable("that is deleted with 30 s of grace", func(a annotations, age time.Duration, want stage, lasts time.Duration) {
		pod := podWith(a)
		pod.DeletionGracePeriodSeconds = new(int64(30))
		expectStage(pod, age, want, lasts)
	},
		Entry("is unready while it stops", annotations{ReadyAfterAnnotation: "0s"}, 4*s, unready, 6*s),
		Entry("then ends", nil, 10*s, stopped, 0*s),
		Entry("gets no more than its grace", annotations{StopsAfterAnnotation: "1h"}, 10*s, unready, 20*s),
	)

	It("waits until it starts, and ends at once if it is deleted before", func() {
		pod, life := podWith(nil), &lifetime{PodTimes: defaults, deletedAt: start}
		got, _ := life.stageAt(pod, start)
		Expect(got).To(Equal(waiting))
		pod.DeletionGracePeriodSeconds = new(int64(30))
		got, _ = life.stageAt(pod, start)
		Expect(got).To(Equal(stopped))
	})

	It("is named if an annotation holds no duration", func() {
		_, err := newLifetime(podWith(annotations{RunsForAnnotation: "90"}), defaults)
		Expect(err).To(MatchError(ContainSubstring(`shop/web has stowage.sh/runs-for: "90"`)))
	})
})
