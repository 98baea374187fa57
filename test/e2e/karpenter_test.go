package e2e_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/controlplane"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

// This file plays Karpenter. It spells out Karpenter's keys and values, and shares no
// code with the controller, so that a mistake in the one is not repeated in the other.

const karpenterPod = "karpenter-6f9c7d5b8-x2x7q_1b0c"

var (
	poolHashes  = map[string]string{"karpenter.sh/nodepool-hash": "6821555240594823858", "karpenter.sh/nodepool-hash-version": "v3"}
	classHashes = map[string]string{"karpenter.k8s.aws/ec2nodeclass-hash": "1402883411572209937", "karpenter.k8s.aws/ec2nodeclass-hash-version": "v6"}
)

// karpenter is a scene whose pool, class and nodes Stowage has never seen.
type karpenter struct {
	*scene
	pool    *karpv1.NodePool
	class   *awsv1.EC2NodeClass
	ec2     *ec2.Client
	profile string
}

func create[T any, P interface {
	*T
	client.Object
}](ctx context.Context, manifest string, changes ...func(P)) P {
	GinkgoHelper()
	object := P(new(T))
	Expect(yaml.UnmarshalStrict([]byte(manifest), object)).To(Succeed())
	for _, change := range changes {
		change(object)
	}
	Expect(box.Client.Create(ctx, object)).To(Succeed())
	return object
}

func holding(kinds ...string) []metav1.Condition {
	return lo.Map(kinds, func(kind string, _ int) metav1.Condition {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind, ObservedGeneration: 1, LastTransitionTime: metav1.Now()}
	})
}

func ownedBy(kind string, owner client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: new(true)}}
}

// stopController leaves an empty cluster without a controller. The end of the spec
// stops the one that it has started last, and starts the usual one.
func stopController(ctx context.Context) {
	GinkgoHelper()
	Eventually(ctx, box.Observe).Should(HaveField("Machines", BeEmpty()))
	controller.Stop()
	DeferCleanup(func(ctx context.Context) {
		if controller != nil {
			controller.Stop()
		}
		clearLease(ctx)
		startController(ctx)
	})
}

// startKarpenter takes the controller's place and its Lease. Its pool consolidates freely.
func startKarpenter(ctx context.Context, name string) *karpenter {
	GinkgoHelper()
	// Only a controller finishes the deletion of an earlier spec's class.
	Eventually(func() ([]awsv1.EC2NodeClass, error) {
		var list awsv1.EC2NodeClassList
		err := box.Client.List(ctx, &list)
		return list.Items, err
	}).Should(HaveEach(HaveField("DeletionTimestamp", BeNil())))
	stopController(ctx)
	clearLease(ctx)
	create(ctx, `{metadata: {namespace: kube-system, name: karpenter-leader-election}, spec: {leaseDurationSeconds: 3600, holderIdentity: `+karpenterPod+`}}`,
		func(lease *coordinationv1.Lease) { lease.Spec.RenewTime = new(metav1.NowMicro()) })
	server := httptest.NewServer(box.Cloud)
	DeferCleanup(server.Close)
	k := &karpenter{scene: &scene{name}, profile: "sandbox_" + fmt.Sprint(rand.Int()), ec2: ec2.New(ec2.Options{
		Region: fakeaws.Region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("karpenter", "karpenter", ""),
	})}

	k.class = create(ctx, fmt.Sprintf(`{metadata: {name: %s, finalizers: [karpenter.k8s.aws/termination]}, spec: {role: sandbox-node,
  amiSelectorTerms: [{alias: al2023@%s}], subnetSelectorTerms: [&own {tags: {karpenter.sh/discovery: sandbox}}], securityGroupSelectorTerms: [*own]}}`,
		name, fakeaws.DefaultImageVersion), func(class *awsv1.EC2NodeClass) { class.Annotations = lo.Assign(classHashes) })
	box.Cloud.AddInstanceProfile(fakeaws.InstanceProfile{
		Name: k.profile, Role: "sandbox-node", Path: fmt.Sprintf("/karpenter/%s/sandbox/%s/", fakeaws.Region, k.class.UID),
		Tags: lo.Assign(lo.OmitByKeys(k.tags(), []string{"karpenter.sh/nodepool"}), map[string]string{"topology.kubernetes.io/region": fakeaws.Region}),
	})
	group, _ := lo.Find(box.Cloud.SecurityGroups(), func(g fakeaws.SecurityGroup) bool { return g.Tags[fakeaws.DiscoveryTag] == "sandbox" })
	subnet := box.Cloud.Subnets()[0]
	k.class.Status = awsv1.EC2NodeClassStatus{
		InstanceProfile: k.profile, SecurityGroups: []awsv1.SecurityGroup{{ID: group.ID}}, Subnets: []awsv1.Subnet{{ID: subnet.ID, Zone: subnet.Zone}},
		AMIs: []awsv1.AMI{{ID: imageOf(fakeaws.DefaultImageVersion), Requirements: []corev1.NodeSelectorRequirement{{Key: "kubernetes.io/arch", Operator: "In", Values: []string{"amd64"}}}}},
		Conditions: holding("AMIsReady", "SubnetsReady", "SecurityGroupsReady", "InstanceProfileReady", "PlacementGroupReady",
			"CapacityReservationsReady", "ValidationSucceeded", "Ready"),
	}
	Expect(box.Client.Status().Update(ctx, k.class)).To(Succeed())

	k.pool = create(ctx, fmt.Sprintf(`{metadata: {name: %s}, spec: {limits: {cpu: 100}, disruption: {consolidateAfter: 0s, budgets: [{nodes: "100%%"}]}, template: {spec: {
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}, requirements: [
    {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]},
    {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.xlarge, m5.2xlarge]}]}}}}`, name),
		func(pool *karpv1.NodePool) { pool.Annotations = lo.Assign(poolHashes) })
	k.pool.Status.Conditions = holding("ValidationSucceeded", "NodeClassReady", "Ready")
	Expect(box.Client.Status().Update(ctx, k.pool)).To(Succeed())
	for _, object := range []client.Object{k.class, k.pool, create[corev1.Namespace](ctx, `metadata: {name: `+name+`}`)} {
		DeferCleanup(func(ctx context.Context) error { return box.Client.Delete(ctx, object) })
	}
	return k
}

// exit releases the Lease, as client-go does.
func (*karpenter) exit(ctx context.Context) {
	GinkgoHelper()
	patch(ctx, lease(), `{"spec":{"holderIdentity":"","leaseDurationSeconds":1}}`)
}

func lease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "karpenter-leader-election"}}
}

func imageOf(version string) string {
	GinkgoHelper()
	image, found := lo.Find(box.Cloud.Images(), func(i fakeaws.Image) bool {
		return strings.Contains(i.Name, "al2023-x86_64-standard") && strings.HasSuffix(i.Name, version)
	})
	Expect(found).To(BeTrue())
	return image.ID
}

func (k *karpenter) tags() map[string]string {
	return map[string]string{
		"kubernetes.io/cluster/sandbox": "owned", "eks:eks-cluster-name": "sandbox", "karpenter.sh/nodepool": k.name, "karpenter.k8s.aws/ec2nodeclass": k.name,
	}
}

func ec2Tags(tags map[string]string) []ec2types.Tag {
	return lo.MapToSlice(tags, func(key, value string) ec2types.Tag { return ec2types.Tag{Key: &key, Value: &value} })
}

func (k *karpenter) startInstance(ctx context.Context, image string) fakeaws.Instance {
	GinkgoHelper()
	tagging := func(kinds ...ec2types.ResourceType) []ec2types.TagSpecification {
		return lo.Map(kinds, func(kind ec2types.ResourceType, _ int) ec2types.TagSpecification {
			return ec2types.TagSpecification{ResourceType: kind, Tags: ec2Tags(k.tags())}
		})
	}
	config, encode := box.ControlPlane.Config, base64.StdEncoding.EncodeToString
	userData := fmt.Sprintf(`{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {
  cluster: {name: sandbox, apiServerEndpoint: %q, certificateAuthority: %q, cidr: %q},
  kubelet: {config: {registerWithTaints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}}}`, config.Host, encode(config.CAData), controlplane.ServiceCIDR)
	template := fmt.Sprint("karpenter.k8s.aws/", rand.Int())
	Expect(k.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &template, TagSpecifications: tagging("launch-template"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			ImageId: &image, UserData: new(encode([]byte(userData))), SecurityGroupIds: []string{k.class.Status.SecurityGroups[0].ID},
			IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &k.profile},
			TagSpecifications:  []ec2types.LaunchTemplateTagSpecificationRequest{{ResourceType: "network-interface", Tags: ec2Tags(k.tags())}},
		},
	})).Error().NotTo(HaveOccurred())
	Expect(k.ec2.CreateFleet(ctx, &ec2.CreateFleetInput{
		Type: "instant", TagSpecifications: tagging("instance", "volume", "fleet"), OnDemandOptions: &ec2types.OnDemandOptionsRequest{AllocationStrategy: "lowest-price"},
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(1)), DefaultTargetCapacityType: "on-demand"},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &template, Version: new("$Latest")},
			Overrides:                   []ec2types.FleetLaunchTemplateOverridesRequest{{InstanceType: "m5.xlarge", SubnetId: &k.class.Status.Subnets[0].ID}},
		}},
	})).To(HaveField("Errors", BeEmpty()))
	return lo.LastOrEmpty(k.instances())
}

// launch takes an m5.xlarge for each release of AL2023 all the way to an initialised node.
func (k *karpenter) launch(ctx context.Context, releases ...string) []*karpv1.NodeClaim {
	GinkgoHelper()
	instances := lo.Map(releases, func(release string, _ int) fakeaws.Instance { return k.startInstance(ctx, imageOf(release)) })
	return lo.Map(instances, func(instance fakeaws.Instance, _ int) *karpv1.NodeClaim {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: instance.PrivateDNSName()}}
		Eventually(ctx, current).WithArguments(node).Should(HaveField("Spec.Taints", ConsistOf(HaveField("Key", "karpenter.sh/unregistered"))))
		claim := create(ctx, fmt.Sprintf(`{metadata: {generateName: %s-, finalizers: [karpenter.sh/termination], labels: {
    karpenter.sh/nodepool: %[1]s, karpenter.k8s.aws/ec2nodeclass: %[1]s, karpenter.sh/capacity-type: on-demand, kubernetes.io/arch: amd64, kubernetes.io/os: linux,
    node.kubernetes.io/instance-type: m5.xlarge, topology.kubernetes.io/region: %s, topology.kubernetes.io/zone: %s, topology.k8s.aws/zone-id: %s,
    karpenter.k8s.aws/instance-family: m5, karpenter.k8s.aws/instance-size: xlarge, karpenter.k8s.aws/instance-category: m,
    karpenter.k8s.aws/instance-generation: "5", karpenter.k8s.aws/instance-cpu: "4", karpenter.k8s.aws/instance-memory: "16384"},
  annotations: {karpenter.k8s.aws/tagged: "true", compatibility.karpenter.k8s.aws/cluster-name-tagged: "true",
    karpenter.sh/nodeclaim-min-values-relaxed: "false", karpenter.k8s.aws/instance-profile-name: %s}},
  spec: {expireAfter: 720h, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}, resources: {requests: {cpu: "3", pods: "1"}}, requirements: [
    {key: karpenter.sh/nodepool, operator: In, values: [%[1]s]}, {key: karpenter.k8s.aws/instance-generation, operator: Gte, values: ["5"]},
    {key: node.kubernetes.io/instance-type, operator: In, values: [m5.xlarge, m5.2xlarge]}]}}`, k.name, fakeaws.Region, instance.Zone, instance.ZoneID, k.profile),
			func(claim *karpv1.NodeClaim) {
				claim.Annotations, claim.OwnerReferences = lo.Assign(claim.Annotations, poolHashes, classHashes), ownedBy("NodePool", k.pool)
			})
		claim.Status = karpv1.NodeClaimStatus{
			NodeName: node.Name, ProviderID: instance.ProviderID(), ImageID: instance.Image.ID, Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable,
			LastPodEventTime: metav1.NewTime(time.Now()), Conditions: holding("Launched", "Registered", "Initialized", "Ready", "ConsistentStateFound", "Consolidatable"),
		}
		Expect(box.Client.Status().Update(ctx, claim)).To(Succeed())

		unregistered := node.DeepCopy()
		node.Labels = lo.Assign(node.Labels, claim.Labels, map[string]string{"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"})
		node.Annotations, node.Spec.Taints = lo.Assign(node.Annotations, claim.Annotations), nil
		node.Finalizers, node.OwnerReferences = []string{"karpenter.sh/termination"}, ownedBy("NodeClaim", claim)
		Expect(box.Client.Patch(ctx, node, client.MergeFrom(unregistered))).To(Succeed())
		Expect(k.ec2.CreateTags(ctx, &ec2.CreateTagsInput{
			Resources: []string{instance.ID}, Tags: ec2Tags(map[string]string{"Name": node.Name, "karpenter.sh/nodeclaim": claim.Name}),
		})).Error().NotTo(HaveOccurred())
		return claim
	})
}

// current reads an object again, into itself.
func current(ctx context.Context, object client.Object) (client.Object, error) {
	return object, box.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
}

// inKarpentersEyes applies Karpenter's rules for the hash under key as they would be
// applied at its start. It reports whether the claim has drifted, and whether its hash
// can be compared with its owner's at all.
func inKarpentersEyes(claim *karpv1.NodeClaim, owner client.Object, key string, own map[string]string) (drifted, tracked bool) {
	version := key + "-version"
	hashes := lo.Assign(claim.Annotations)
	if owner.GetAnnotations()[version] != own[version] && hashes[version] != own[version] {
		if hashes[version] = own[version]; !lo.ContainsBy(claim.Status.Conditions, func(c metav1.Condition) bool { return c.Type == "Drifted" }) {
			hashes[key] = own[key]
		}
	}
	tracked = hashes[version] == own[version]
	return tracked && hashes[key] != own[key], tracked
}
