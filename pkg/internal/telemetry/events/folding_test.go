package events

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestRepeatsAreFolded(t *testing.T) {
	g, clock := NewWithT(t), clocktesting.NewFakePassiveClock(time.Now())
	recorder := NewRecorder(fake.NewFakeClient(), clock)
	warn := func(used, limit int) int {
		recorder.Warning(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a"}}, "FailedScheduling",
			fmt.Sprintf(`NodePool "a" uses %d of its limit of %d cpu`, used, limit))
		return len(recorder.pods)
	}
	g.Expect(warn(96, 100)).To(Equal(1))
	g.Expect(warn(98, 100)).To(Equal(1), "only the usage has moved")
	g.Expect(warn(98, 101)).To(Equal(2), "the limit has changed")
	clock.SetTime(clock.Now().Add(repeatAfter))
	g.Expect(warn(98, 101)).To(Equal(3), "the last one may have expired")
}
