package annotations_test

import (
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("what the first release stored", func() {
	var (
		given struct {
			Pod   *corev1.Pod
			Pool  *karpv1.NodePool
			Class *awsv1.EC2NodeClass
		}
		claim *karpv1.NodeClaim
		node  *corev1.Node
		at    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	)
	BeforeEach(func() {
		var stored struct{ Claim, Node, Pool map[string]string }
		Expect(yaml.UnmarshalStrict(lo.Must(os.ReadFile("testdata/objects.yaml")), &given)).To(Succeed())
		Expect(yaml.UnmarshalStrict(lo.Must(os.ReadFile("testdata/stored.yaml")), &stored)).To(Succeed())
		claim = &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "default-a", Annotations: stored.Claim}}
		claim.Spec.NodeClassRef = given.Pool.Spec.Template.Spec.NodeClassRef
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: stored.Node}}
		given.Pool.Annotations = stored.Pool
	})

	It("drifts no node", func() {
		Expect(drifthash.OfPool(given.Pool).On(claim)).To(BeTrue())
		Expect(classes.Kind{}.Stamp(given.Class).On(claim)).To(BeTrue())
	})

	It("tells an adopted claim", func() {
		Expect(drifthash.Adopted(claim)).To(BeTrue())
		delete(claim.Annotations, stowage.AdoptedAnnotation)
		Expect(drifthash.Adopted(claim)).To(BeFalse())
	})

	It("gives a launch", func() {
		Expect(annotations.Offerings(claim)).To(Equal([]plan.Offering{
			{InstanceType: "m5.large", Zone: "us-east-1a", CapacityType: "spot", HourlyPrice: .0351},
			{InstanceType: "c5.large", Zone: "us-east-1b", CapacityType: "spot", HourlyPrice: 1e-7},
		}))
		Expect(annotations.Subnets(claim)).To(HaveExactElements("subnet-1", "subnet-2"))
		Expect(annotations.LaunchToken(claim)).To(Equal("5f0c6a52-7d1e-4b0a-9c53-0e6f1d2a8b47"))
	})

	It("gives a nomination, and recognises its pods", func() {
		Expect(annotations.Places(claim)).To(ConsistOf(annotations.Place{Pod: "shop/web-1", Class: annotations.Class(given.Pod), Claim: claim}))
		Expect(annotations.MeantFor(claim, given.Pod)).To(BeTrue())
		Expect(annotations.TolerationRefused(claim)).To(BeTrue())
		Expect(annotations.OwnCordon(node)).To(BeTrue())
	})

	It("gives a move", func() {
		move, intact := annotations.MoveOf(claim)
		Expect(intact).To(BeTrue())
		Expect(move).To(Equal(annotations.Move{
			ID: "k3x9", Reason: plan.ReasonUnderutilized, Started: at, Sources: []string{"default-a"}, Replacements: []string{"default-b"},
			HourlySaving: .25, KeepOpen: true, Place: map[string][]string{"default-b": {"shop/web-1"}},
		}))
		Expect(annotations.HeldFor(claim)).To(Equal("m7q2"))
	})

	It("gives a pool's back-off", func() {
		Expect(poolbackoff.Of(given.Pool, at)).To(Equal(poolbackoff.Record{
			Spec: "3/2", Failures: 3, Claims: []string{"a", "b", "c"}, Born: at.Add(-time.Hour), Zone: "us-east-1a", InstanceType: "m5.large",
			Cause: "did not join within 15 minutes", Last: at, Waits: 1, Until: at.Add(time.Minute),
		}))
	})

	It("is written alike today, so that a downgrade can read it", func() {
		newClaim, newNode, newPool := &karpv1.NodeClaim{}, &corev1.Node{}, given.Pool.DeepCopy()
		annotations.SetOfferings(newClaim, annotations.Offerings(claim))
		annotations.SetSubnets(newClaim, annotations.Subnets(claim))
		annotations.SetLaunchToken(newClaim, annotations.LaunchToken(claim))
		annotations.SetPods(newClaim, []*corev1.Pod{given.Pod})
		annotations.SetBuffers(newClaim, []*corev1.Pod{given.Pod})
		annotations.SetTolerationRefused(newClaim, true)
		annotations.SetMove(newClaim, lo.Must(annotations.MoveOf(claim)))
		annotations.SetHeldFor(newClaim, annotations.HeldFor(claim))
		newClaim.Annotations[karpv1.NodePoolHashVersionAnnotationKey] = "v3"
		drifthash.OfPool(given.Pool).Adopt(newClaim, given.Pool)
		classes.Kind{}.Stamp(given.Class).Apply(newClaim)
		Expect(newClaim.Annotations).To(Equal(claim.Annotations))

		annotations.SetOwnCordon(newNode, true)
		Expect(newNode.Annotations).To(Equal(node.Annotations))

		newPool.Annotations = nil
		poolbackoff.Of(given.Pool, at).Store(newPool)
		Expect(newPool.Annotations).To(Equal(given.Pool.Annotations))
	})

	It("is cleared for Karpenter, apart from the hashes and the mark of adoption", func() {
		Expect(annotations.Clear(&claim.ObjectMeta)).To(HaveLen(8))
		Expect(lo.Keys(claim.Annotations)).To(ConsistOf(stowage.AdoptedAnnotation,
			karpv1.NodePoolHashAnnotationKey, karpv1.NodePoolHashVersionAnnotationKey, awsv1.NodeClassHashAnnotationKey, awsv1.NodeClassHashVersionAnnotationKey))
	})
})
