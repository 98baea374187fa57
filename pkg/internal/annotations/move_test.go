package annotations_test

import (
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

func stateful(p *corev1.Pod) *corev1.Pod {
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet"}}
	return p
}

var _ = DescribeTable("the room that a move holds",
	func(p *corev1.Pod, held bool) {
		source := claim("source", 0)
		source.Status.NodeName = "old"
		annotations.SetMove(source, annotations.Move{ID: "m", Sources: []string{"source"}, Place: map[string][]string{"target": {"ns/a"}}})
		holds := annotations.Holds([]*karpv1.NodeClaim{source}, func(string) *corev1.Pod { return p })
		if held {
			Expect(holds).To(Equal(map[string]string{"ns/a": "target"}))
		} else {
			Expect(holds).To(BeEmpty())
		}
	},
	Entry("is there for a pod on the source", pod("a", "web", "old"), true),
	Entry("ends with the pod's eviction", terminating(pod("a", "web", "old")), false),
	Entry("outlasts the eviction of a StatefulSet's pod", terminating(stateful(pod("a", "web", "old"))), true),
	Entry("passes to a pending pod of the same name", pod("a", "web", ""), true),
	Entry("ends when that has bound", pod("a", "web", "new"), false),
	Entry("is not there for a pod that is gone", nil, false),
)

func FuzzMoveOf(f *testing.F) {
	for _, seed := range []string{"", "null", "{", `{"id":"m","sources":["other"]}`, `{"id":"m","sources":["a"],"place":{"b":["ns/a"]}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c := claim("a", 0)
		c.Annotations = map[string]string{stowage.MoveAnnotation: text}
		if move, found := annotations.MoveOf(c); found != (move.ID != "" && slices.Contains(move.Sources, "a")) {
			t.Fatalf("%q gives %+v, %t", text, move, found)
		}
	})
}
