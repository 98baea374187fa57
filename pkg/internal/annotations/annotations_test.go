package annotations_test

import (
	"reflect"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func pod(name, app, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: node},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}},
	}
}

func terminating(p *corev1.Pod) *corev1.Pod {
	p.DeletionTimestamp = &metav1.Time{}
	return p
}

func claim(name string, created int64, pods ...*corev1.Pod) *karpv1.NodeClaim {
	c := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Unix(created, 0))}}
	annotations.SetPods(c, pods)
	return c
}

var _ = It("reads offerings back in order", func() {
	c, offerings := claim("a", 0), []plan.Offering{
		{InstanceType: "m5.large", Zone: "b", CapacityType: "spot", HourlyPrice: .0351},
		{InstanceType: "c5.large", Zone: "a", CapacityType: "spot", HourlyPrice: 1e-8},
	}
	Expect(annotations.Offerings(c)).To(BeNil())
	annotations.SetOfferings(c, offerings)
	Expect(annotations.Offerings(c)).To(Equal(offerings))
})

var _ = It("leaves the reservation's toleration out of a pod's class", func() {
	tolerant := pod("b", "web", "")
	tolerant.Spec.Tolerations = []corev1.Toleration{{Key: stowage.ReservedTaintKey, Value: "a"}}
	Expect(annotations.Class(tolerant)).To(Equal(annotations.Class(pod("a", "web", ""))))
	tolerant.Spec.Tolerations[0].Key = "data"
	Expect(annotations.Class(tolerant)).NotTo(Equal(annotations.Class(pod("a", "web", ""))))
})

var _ = It("gives a pod the newest of its places on claims that stay", func() {
	p := pod("p", "web", "")
	leaving := claim("leaving", 3, p)
	leaving.DeletionTimestamp = &leaving.CreationTimestamp
	Expect(annotations.AllPlaces([]*karpv1.NodeClaim{claim("new", 2, p), leaving, claim("old", 1, p)})["ns/p"].Claim.Name).To(Equal("new"))
})

var _ = DescribeTable("the place of a planned pod",
	func(existing []*corev1.Pod, holders ...string) {
		places := annotations.AllPlaces([]*karpv1.NodeClaim{claim("a", 0, pod("planned", "web", ""))})
		want := map[string]string{}
		for _, name := range holders {
			want["ns/"+name] = "a"
		}
		byKey := lo.KeyBy(existing, kube.PodKey)
		unschedulable := lo.Filter(existing, func(pod *corev1.Pod, _ int) bool { return kube.WantsNode(pod) })
		Expect(annotations.Assignments(places, func(key string) *corev1.Pod { return byKey[key] }, unschedulable, func(node string) bool { return node == "leaving" })).To(Equal(want))
	},
	Entry("stays its own while it is pending", []*corev1.Pod{pod("other", "web", ""), pod("planned", "web", "")}, "planned"),
	Entry("stays its own while it runs on a node that is leaving", []*corev1.Pod{pod("planned", "web", "leaving")}, "planned"),
	Entry("stays its own while it terminates there", []*corev1.Pod{terminating(pod("planned", "web", "leaving"))}, "planned"),
	Entry("passes on once it is terminating", []*corev1.Pod{terminating(pod("planned", "web", "")), pod("x", "web", "")}, "x"),
	Entry("is free once it has bound", []*corev1.Pod{pod("planned", "web", "elsewhere"), pod("other", "web", "")}),
	Entry("passes to one pod of its class", []*corev1.Pod{pod("y", "web", ""), pod("x", "web", ""), pod("a", "db", "")}, "x"),
)

func FuzzAnnotations(f *testing.F) {
	f.Add("m5.large/a/spot/0.1,c5.large/b/spot/2", `{"c":["ns/a"]}`)
	f.Add("a/b/c/NaN", `{"c":[null,1]}`)
	f.Fuzz(func(t *testing.T, offerings, pods string) {
		c := &karpv1.NodeClaim{}
		c.Annotations = map[string]string{stowage.OfferingsAnnotation: offerings, stowage.PlannedPodsAnnotation: pods}
		for _, place := range annotations.Places(c) {
			if place.Claim != c {
				t.Fatalf("place %v is not on its claim", place)
			}
		}
		first := annotations.Offerings(c)
		annotations.SetOfferings(c, first)
		if second := annotations.Offerings(c); !reflect.DeepEqual(first, second) {
			t.Fatalf("read %v, and after writing that, %v", first, second)
		}
	})
}
