package drift_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
)

func TestDrift(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Drift")
}

type change = func(*drift.Facts)

// settled returns a claim of a day's age that matches its pool and class.
func settled() drift.Facts {
	f := drift.Facts{Class: &awsv1.EC2NodeClass{}}
	Expect(yaml.UnmarshalStrict([]byte(`
now: 2026-01-02T00:00:00Z
claim:
  metadata: {name: claim, creationTimestamp: "2026-01-01T00:00:00Z", labels: {node.kubernetes.io/instance-type: m5.large,
    topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: spot, team: web}}
  spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: class}}
  status: {providerID: "aws:///a/i-1", imageID: ami-x86}
pool: {metadata: {name: pool}, spec: {template: {spec: {requirements: [{key: team, operator: Exists}]}}}}
class:
  metadata: {name: class, generation: 2}
  status:
    conditions: [{type: Ready, status: "True", observedGeneration: 2}]
    subnets: [{id: subnet-b, zone: b}, {id: subnet-a, zone: a}]
    securityGroups: [{id: sg-1}, {id: sg-2}]
    amis:
      - {id: ami-arm, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}
      - {id: ami-x86, requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}
types:
  - {name: m5.large, labels: {kubernetes.io/arch: amd64}, offerings: [{zone: a, capacityType: spot}, {zone: b, capacityType: on-demand}]}
  - {name: m6g.large, labels: {kubernetes.io/arch: arm64}, offerings: [{zone: a, capacityType: spot}]}
instance: {subnetID: subnet-a, securityGroupIDs: [sg-2, sg-1]}`), &f)).To(Succeed())
	f.Kind = classes.Kind{}
	for _, object := range []metav1.Object{f.Claim, f.Pool} {
		drifthash.OfPool(f.Pool).Apply(object)
	}
	for _, object := range []metav1.Object{f.Claim, f.Class} {
		f.Kind.Stamp(f.Class).Apply(object)
	}
	return f
}

func judge(changes ...change) drift.Verdict {
	f := settled()
	for _, change := range changes {
		change(&f)
	}
	return f.Judge()
}

func editPool(f *drift.Facts) {
	f.Pool.Spec.Template.Labels = map[string]string{"new": "label"}
	drifthash.OfPool(f.Pool).Apply(f.Pool)
}

func editClass(f *drift.Facts) {
	classes.EC2(f.Class).Spec.Role = "other"
	f.Kind.Stamp(f.Class).Apply(f.Class)
}

func require(key string, operator corev1.NodeSelectorOperator, values ...string) change {
	return func(f *drift.Facts) {
		f.Pool.Spec.Template.Spec.Requirements = []karpv1.Requirement{{Key: key, Operator: operator, Values: values}}
	}
}

func withdrawType(f *drift.Facts) { f.Types = f.Types[1:] }
func newImage(f *drift.Facts)     { classes.EC2(f.Class).Status.AMIs[1].ID = "ami-new" }
func fewerGroups(f *drift.Facts) {
	classes.EC2(f.Class).Status.SecurityGroups = classes.EC2(f.Class).Status.SecurityGroups[:1]
}
func otherSubnet(f *drift.Facts) { classes.EC2(f.Class).Status.Subnets[1].ID = "subnet-new" }
func noTypes(f *drift.Facts)     { f.Types = nil }
func noInstance(f *drift.Facts)  { f.Instance = nil }

func newerImageFirst(f *drift.Facts) {
	classes.EC2(f.Class).Status.AMIs = append([]awsv1.AMI{{ID: "ami-new"}}, classes.EC2(f.Class).Status.AMIs...)
}

// inReservation has the class select another reservation than the instance's.
func inReservation(f *drift.Facts) {
	f.Claim.Labels[karpv1.CapacityTypeLabelKey], f.Instance.ReservationID = karpv1.CapacityTypeReserved, "cr-1"
	classes.EC2(f.Class).Status.CapacityReservations = []awsv1.CapacityReservation{{ID: "cr-2"}}
	classes.EC2(f.Class).Status.Conditions = append(classes.EC2(f.Class).Status.Conditions,
		metav1.Condition{Type: awsv1.ConditionCapacityReservationsReady, Status: metav1.ConditionTrue, ObservedGeneration: 2})
}

func inGroup(id string) change {
	return func(f *drift.Facts) {
		f.Claim.Labels[awsv1.PlacementGroupIDLabelKey], f.Types[0].Labels[awsv1.PlacementGroupIDLabelKey] = id, "pg-1"
	}
}

var _ = It("gives the first reason that holds", func() {
	changes := []change{editPool, require("team", "In", "db"), withdrawType, editClass, newImage, fewerGroups, otherSubnet}
	for i, reason := range []string{
		"NodePoolDrifted", "RequirementsDrifted", "InstanceTypeNotFound", "NodeClassDrift", "AMIDrift", "SecurityGroupDrift", "SubnetDrift", "",
	} {
		Expect(judge(changes[i:]...).Reason).To(Equal(reason))
	}
})

var _ = DescribeTable("a claim drifts",
	func(message string, changes ...change) {
		Expect(judge(changes...).Message).To(ContainSubstring(message))
	},
	Entry("by Karpenter's hashes", "spec.template", func(f *drift.Facts) {
		f.Pool.Annotations = map[string]string{karpv1.NodePoolHashAnnotationKey: "1", karpv1.NodePoolHashVersionAnnotationKey: "v3"}
		f.Claim.Annotations = map[string]string{karpv1.NodePoolHashAnnotationKey: "2", karpv1.NodePoolHashVersionAnnotationKey: "v3"}
	}),
	Entry("from its pool, whatever its class", "spec.template", editPool, func(f *drift.Facts) { f.Class = nil }),
	Entry("by an alias", `zone=b, and the node has "a"`, require(corev1.LabelFailureDomainBetaZone, "In", "b")),
	Entry("by a custom label that it lacks", "no such label", require("tier", "Exists"), noTypes),
	Entry("by a label of its type", `"amd64"`, require(corev1.LabelArchStable, "In", "arm64")),
	Entry("by a label that its type lacks", "no such label", require(awsv1.InstanceGPUCountLabelKey, "Gt", "0")),
	Entry("when its offering is withdrawn", "spot m5.large in a", func(f *drift.Facts) { f.Types[0].Offerings[0].CapacityType = "on-demand" }),
	Entry("when its image is no longer the first", "now selects ami-new", newerImageFirst),
	Entry("when its image is gone, whatever its type", "no longer selects", newImage, noTypes, noInstance),
	Entry("when its reservation is no longer selected", "is in cr-1", inReservation),
	Entry("when another placement group has the name", "now selects pg-1", inGroup("pg-0")),
	Entry("when a group is added", "selects sg-1, sg-2", func(f *drift.Facts) { f.Instance.SecurityGroupIDs = []string{"sg-1"} }),
)

var _ = DescribeTable("a claim does not drift",
	func(changes ...change) { Expect(judge(changes...)).To(BeZero()) },
	Entry("before its launch", editPool, func(f *drift.Facts) { f.Claim.Status.ProviderID = "" }),
	Entry("in a selected reservation", inReservation, func(f *drift.Facts) { f.Instance.ReservationID = "cr-2" }),
	Entry("when its reservation has ended", inReservation, func(f *drift.Facts) { f.Instance.ReservationID = "" }),
	Entry("when reservations are off", inReservation, func(f *drift.Facts) { classes.EC2(f.Class).Status.Conditions[1].Reason = classes.ReservationsDisabled }),
	Entry("in a reservation that it was not launched for", inReservation, func(f *drift.Facts) { f.Claim.Labels[karpv1.CapacityTypeLabelKey] = "spot" }),
	Entry("in its placement group", inGroup("pg-1")),
	Entry("without a pool", newImage, func(f *drift.Facts) { f.Pool = nil }),
	Entry("from an invalid pool", require("team", "In")),
	Entry("by hashes of two versions", editPool, func(f *drift.Facts) { f.Claim.Annotations[karpv1.NodePoolHashVersionAnnotationKey] = "v3" }),
	Entry("by hashes without versions", editPool, func(f *drift.Facts) {
		delete(f.Claim.Annotations, karpv1.NodePoolHashVersionAnnotationKey)
		delete(f.Pool.Annotations, karpv1.NodePoolHashVersionAnnotationKey)
	}),
	Entry("without a hash", editClass, func(f *drift.Facts) { delete(f.Claim.Annotations, awsv1.NodeClassHashAnnotationKey) }),
	Entry("when it is ahead of its owners' annotations", func(f *drift.Facts) {
		f.Pool.Annotations[karpv1.NodePoolHashAnnotationKey], classes.EC2(f.Class).Annotations[awsv1.NodeClassHashAnnotationKey] = "old", "old"
	}),
	Entry("by a label that only its type has", require(corev1.LabelArchStable, "In", "amd64")),
	Entry("by a label of a type that is not known", require(corev1.LabelArchStable, "In", "arm64"), noTypes),
	Entry("by a zone ID that was never recorded", require(awsv1.ZoneIDLabelKey, "In", "use1-az1")),
	Entry("by an empty catalog", noTypes),
	Entry("by an unavailable offering", func(f *drift.Facts) { f.Types[0].Offerings[0].Unavailable = "no capacity" }),
	Entry("by a missing price", withdrawType, func(f *drift.Facts) { f.Instance.Unpriced = true }),
	Entry("by being a reservation", func(f *drift.Facts) { f.Claim.Labels[karpv1.CapacityTypeLabelKey] = "reserved" }),
	Entry("by its type in its first hour", withdrawType, func(f *drift.Facts) { f.Now = f.Claim.CreationTimestamp.Add(time.Hour) }),
	Entry("by an image that may still be its type's", newerImageFirst, noTypes),
	Entry("by an image that is not recorded", newImage, func(f *drift.Facts) { f.Claim.Status.ImageID = "" }),
	Entry("by an instance that cannot be read", withdrawType, fewerGroups, otherSubnet, noInstance),
	Entry("by an instance without details", fewerGroups, otherSubnet, func(f *drift.Facts) { f.Instance = &drift.Instance{} }),
	Entry("by empty lists in the status", func(f *drift.Facts) {
		classes.EC2(f.Class).Status = awsv1.EC2NodeClassStatus{Conditions: classes.EC2(f.Class).Status.Conditions}
	}),
)

var _ = DescribeTable("nothing drifts on account of a class that is",
	func(spoil change) {
		Expect(judge(withdrawType, editClass, newImage, fewerGroups, otherSubnet, spoil)).To(BeZero())
	},
	Entry("missing", func(f *drift.Facts) { f.Class = nil }),
	Entry("unresolved", func(f *drift.Facts) { classes.EC2(f.Class).Status.Conditions = nil }),
	Entry("not ready", func(f *drift.Facts) { classes.EC2(f.Class).Status.Conditions[0].Status = metav1.ConditionFalse }),
	Entry("behind its generation", func(f *drift.Facts) { classes.EC2(f.Class).Generation++ }),
	Entry("being deleted", func(f *drift.Facts) { classes.EC2(f.Class).DeletionTimestamp = &metav1.Time{} }),
)

var _ = It("keeps the time of the first drift, and removes the condition when there is none", func() {
	f := settled()
	judge(newImage).Record(f.Claim, f.Now)
	judge(editPool).Record(f.Claim, f.Now.Add(time.Hour))
	Expect(f.Claim.Status.Conditions).To(ConsistOf(And(HaveField("Reason", drift.ReasonNodePool), HaveField("LastTransitionTime.Time", f.Now))))
	judge().Record(f.Claim, f.Now)
	Expect(f.Claim.Status.Conditions).To(BeEmpty())
})
