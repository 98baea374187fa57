package buffer_test

import (
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

func TestBuffer(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Buffer")
}

const (
	ofTemplate = "podTemplateRef: {name: web}, "
	ofWorkload = "scalableRef: {apiGroup: apps, kind: StatefulSet, name: web}, "
)

// resolve knows a template and a workload of 21 replicas, whose pod has only limits.
func resolve(spec string) buffer.Buffer {
	object := &autoscalingv1beta1.CapacityBuffer{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "spare"}}
	Expect(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &object.Spec)).To(Succeed())
	var template corev1.PodTemplateSpec
	Expect(yaml.Unmarshal([]byte(`{metadata: {labels: {app: web}}, spec: {nodeName: a, volumes: [{name: d, persistentVolumeClaim: {claimName: d}}],
  containers: [{name: a, resources: {limits: {cpu: 300m, memory: 1Gi}}}]}}`), &template)).To(Succeed())
	return buffer.Resolve(object, func(ref buffer.Ref) (metav1.Object, error) {
		return map[buffer.Ref]metav1.Object{
			{Kind: "PodTemplate", Name: "web"}: &corev1.PodTemplate{Template: template},
			{Kind: "StatefulSet", Name: "web"}: &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Template: template, Replicas: new(int32(21))}},
		}[ref], lo.Ternary(ref.Name == "unreadable", errors.New("timeout"), nil)
	})
}

var _ = DescribeTable("the size of a buffer",
	func(spec string, want int) {
		Expect(resolve(spec)).To(And(HaveField("Problem", ""), HaveField("Replicas", want)))
	},
	Entry(nil, ofTemplate+"replicas: 5", 5),
	Entry(nil, ofTemplate+"replicas: 0, limits: {cpu: 9}", 0),
	Entry(nil, ofTemplate+"limits: {cpu: 1, memory: 9Gi}", 3),
	Entry(nil, ofWorkload+"percentage: 10", 3),
	Entry(nil, ofWorkload+"percentage: 10, replicas: 2", 3),
	Entry(nil, ofWorkload+"percentage: 10, replicas: 7", 7),
	Entry(nil, ofWorkload+"percentage: 2147483647, limits: {memory: 2Gi}", 2),
)

var _ = DescribeTable("a buffer that cannot be followed names the field",
	func(spec, words string) {
		Expect(resolve(spec)).To(And(HaveField("Problem", ContainSubstring(words)), HaveField("Pod", BeNil()), HaveField("Unknown", strings.Contains(spec, "unreadable"))))
	},
	Entry(nil, "replicas: 1", "either podTemplateRef or scalableRef"),
	Entry(nil, ofTemplate+"replicas: -1", "negative"),
	Entry(nil, ofTemplate+"replicas: 10001", "the most is 10000"),
	Entry(nil, ofTemplate+"limits: {nvidia.com/gpu: 1}", "nothing gives the buffer a size"),
	Entry(nil, ofTemplate+"replicas: 1, provisioningStrategy: standby", "spec.provisioningStrategy"),
	Entry(nil, "scalableRef: {apiGroup: batch, kind: Job, name: web}, replicas: 1", "spec.scalableRef"),
	Entry(nil, "podTemplateRef: {name: ../secrets/a}, replicas: 1", "is not the name of a PodTemplate"),
	Entry(nil, "podTemplateRef: {name: gone}, replicas: 1", `no PodTemplate "gone"`),
	Entry(nil, "podTemplateRef: {name: unreadable}, replicas: 1", "timeout"),
)

var _ = It("makes a pod that could run on any node that its template allows", func() {
	Expect(resolve(ofWorkload + "replicas: 1").Pod).To(And(HaveField("Namespace", "shop"), HaveField("Labels", HaveKey("app")),
		HaveField("Spec", And(HaveField("NodeName", ""), HaveField("Volumes", BeEmpty())))))
})
