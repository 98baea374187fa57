package e2e_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

// These specs hold the sandbox itself to what other specs take for granted.
var _ = Describe("In the sandbox", Label("long"), func() {
	saying := func(key, value string) podOption {
		return func(t *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value) }
	}
	podsIn := func(ctx context.Context, s *scene) ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := box.Client.List(ctx, &pods, client.InNamespace(s.name))
		return pods.Items, err
	}
	waitsFor := func(reason string) OmegaMatcher {
		return HaveField("Status.ContainerStatuses", ConsistOf(HaveField("State.Waiting", HaveValue(HaveField("Reason", reason)))))
	}

	It("a pod can fail to start, takes time to get ready and to stop, and is an endpoint meanwhile", func(ctx context.Context) {
		s := newScene(ctx, "slow-pod")
		endpoints := func(ctx context.Context) ([]bool, error) {
			var list discoveryv1.EndpointSliceList
			err := box.Client.List(ctx, &list, client.InNamespace(s.name))
			return lo.FlatMap(list.Items, func(slice discoveryv1.EndpointSlice, _ int) []bool {
				return lo.Map(slice.Endpoints, func(e discoveryv1.Endpoint, _ int) bool { return *e.Conditions.Ready })
			}), err
		}
		Expect(box.Client.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "web"},
			Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
		})).To(Succeed())
		release := box.FailStarts(s.name, map[string]string{"app": "web"})
		deployment := s.deploy(ctx, "web", 1, saying(kubelet.ReadyAfterAnnotation, "4s"), saying(kubelet.StopsAfterAnnotation, "4s"))
		Eventually(ctx, podsIn).WithArguments(s).Should(ConsistOf(waitsFor("ImagePullBackOff")))

		began := time.Now()
		release()
		Eventually(ctx, endpoints).Should(ConsistOf(true))
		Expect(time.Since(began)).To(BeNumerically(">=", 4*time.Second))

		began = time.Now()
		Expect(box.Client.Delete(ctx, deployment)).To(Succeed())
		Eventually(ctx, podsIn).WithArguments(s).Should(ConsistOf(Satisfy(func(pod corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodRunning && !kubelet.IsPodReady(&pod)
		})))
		Eventually(ctx, podsIn).WithArguments(s).Should(BeEmpty())
		Expect(time.Since(began)).To(BeNumerically(">=", 4*time.Second))
		Eventually(ctx, endpoints).Should(BeEmpty())
	})

	It("a DaemonSet lifts a startup taint, and a Job finishes", func(ctx context.Context) {
		taint := corev1.Taint{Key: "example.com/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}
		s := newSceneWith(ctx, "agent", func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{taint} })
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "report"}}
		job.Spec.Template = s.template("report", []podOption{saying(kubelet.RunsForAnnotation, "2s")})
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		Expect(box.Client.Create(ctx, job)).To(Succeed())
		Eventually(ctx, s.observe).Should(HaveField("Machines", ConsistOf(tainted(taint.Key))))

		s.daemonSet(ctx, "agent", saying(kubelet.LiftsTaintAnnotation, taint.Key), func(t *corev1.PodTemplateSpec) {
			t.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		})
		Eventually(ctx, current).WithArguments(job).Should(HaveField("Status.CompletionTime", Not(BeNil())))
		Expect(job.Status.Failed).To(BeZero())
	})

	It("a pod starts only once its volume has left the old node and is attached to its own", func(ctx context.Context) {
		s := newScene(ctx, "volume")
		class := &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: s.name}, Provisioner: kubelet.Driver,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), Parameters: map[string]string{kubelet.AttachTimeParameter: "2s"},
		}
		createForSpec(ctx, class)
		template := s.template("db", nil)
		Expect(box.Client.Create(ctx, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "db"}, Spec: appsv1.StatefulSetSpec{
			Selector: peers(&template), Template: template,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: &class.Name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			}}},
		}})).To(Succeed())
		awaitStart := func() (node, zone string) {
			GinkgoHelper()
			Eventually(ctx, podsIn).WithArguments(s).Should(ConsistOf(waitsFor("ContainerCreating")))
			Eventually(ctx, podsIn).WithArguments(s).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
			node = lo.Must(podsIn(ctx, s))[0].Spec.NodeName
			var attachments storagev1.VolumeAttachmentList
			Expect(box.Client.List(ctx, &attachments)).To(Succeed())
			Expect(attachments.Items).To(ContainElement(And(HaveField("Spec.NodeName", node), HaveField("Status.Attached", true))))
			Expect(box.Client.Get(ctx, client.ObjectKey{Name: node}, &storagev1.CSINode{})).To(Succeed())
			return node, s.settle(ctx, 1).Pods[0].Zone
		}
		first, zone := awaitStart()

		s.deleteOnlyClaim(ctx)
		second, sameZone := awaitStart()
		Expect(second).NotTo(Equal(first))
		Expect(sameZone).To(Equal(zone))
		var attachments storagev1.VolumeAttachmentList
		Expect(box.Client.List(ctx, &attachments)).To(Succeed())
		Expect(attachments.Items).NotTo(ContainElement(HaveField("Spec.NodeName", first)))
	})
})
