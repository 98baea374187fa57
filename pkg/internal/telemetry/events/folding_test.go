package events

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestEvents(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Events")
}

var _ = It("folds the repeats of an event", func() {
	clock := clocktesting.NewFakePassiveClock(time.Now())
	recorder := NewRecorder(fake.NewFakeClient(), clock)
	warn := func(message, key string) int {
		recorder.KeyedWarning(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a"}}, "FailedScheduling", message, key)
		return len(recorder.pods)
	}
	Expect(warn("uses 96 of 100", "100")).To(Equal(1))
	Expect(warn("uses 98 of 100", "100")).To(Equal(1), "only the usage has moved")
	Expect(warn("uses 98 of 101", "101")).To(Equal(2), "the limit has changed")
	clock.SetTime(clock.Now().Add(repeatAfter))
	Expect(warn("uses 98 of 101", "101")).To(Equal(3), "the last one may have expired")
	Expect([]int{warn("one", ""), warn("one", ""), warn("another", "")}).To(Equal([]int{4, 4, 5}), "without a key, the message counts")
})
