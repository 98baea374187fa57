package annotations_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

// Clusters hold such values, so none of them may change.
var _ = It("reads the stored records of successors", func() {
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	stored := metav1.ObjectMeta{Annotations: map[string]string{
		"stowage.sh/awaited":       `{"Deployment shop/web":{"ready":4,"at":"2030-01-01T00:00:00Z","evicted":1,"newest":"2030-01-01T00:00:00Z"}}`,
		"stowage.sh/surge":         `{"ready":1,"at":"2030-01-01T00:00:00Z","hash":"7d4b9"}`,
		"stowage.sh/surge-failed":  `{"at":"2030-01-01T00:00:00Z","cause":"none was created"}`,
		"stowage.sh/drain-at-once": "true",
	}}
	Expect(annotations.AwaitedOn([]*karpv1.NodePool{{}, {ObjectMeta: stored}})).To(Equal(annotations.Awaited{"Deployment shop/web": {Ready: 4, At: at, Evicted: 1, Newest: at}}))
	Expect(annotations.SurgeOf(&corev1.Pod{ObjectMeta: stored})).To(Equal(annotations.Surge{Baseline: annotations.Baseline{Ready: 1, At: at}, Hash: "7d4b9"}))
	Expect(annotations.SurgeFailureOf(&corev1.Pod{ObjectMeta: stored})).To(Equal(annotations.SurgeFailure{At: at, Cause: "none was created"}))
	Expect(annotations.DrainAtOnce(&karpv1.NodeClaim{ObjectMeta: stored})).To(BeTrue())
})
