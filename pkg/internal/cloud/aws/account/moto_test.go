package account_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox/process"
)

func startMoto(ctx context.Context) {
	port := fmt.Sprint(must(process.FreePorts(ctx, 1))[0])
	server := must(process.Start(process.Spec{
		Path: must(exec.LookPath("moto_server")), Args: []string{"--host", "127.0.0.1", "--port", port},
		Env: []string{"AWS_EC2_METADATA_DISABLED=true"}, LogPath: filepath.Join(GinkgoT().TempDir(), "moto.log"),
	}))
	DeferCleanup(server.Kill)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	Expect(server.Await(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return connection.Close()
	})).To(Succeed())
	useLoopback("http://127.0.0.1:" + port)
}

// moto was written by others from AWS's behaviour, so it can find a misreading that
// the provider and the simulated AWS share. designs/testing.md says what it cannot judge.
var _ = Describe("against moto", Label("moto"), Ordered, func() {
	const cluster, zoneA, zoneB = "demo", "us-west-2a", "us-west-2b"
	var (
		client         *ec2.Client
		provider       *aws.Provider
		class          *awsv1.EC2NodeClass
		subnets        map[string]string
		group, image   string
		onDemand, spot *cloud.Instance
	)
	described := func(ctx context.Context, instance *cloud.Instance) types.Instance {
		return must(client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{path.Base(instance.ProviderID)}})).Reservations[0].Instances[0]
	}

	BeforeAll(func(ctx context.Context) {
		startMoto(ctx)
		config := sdkConfig(ctx)
		client, subnets = ec2.NewFromConfig(config), map[string]string{}
		discoverable := func(kind types.ResourceType, cluster string) []types.TagSpecification {
			return []types.TagSpecification{{ResourceType: kind, Tags: tags.Set{"karpenter.sh/discovery": cluster}.EC2()}}
		}
		vpc := must(client.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})).Vpc.VpcId
		for i, zone := range []string{zoneA, zoneB, "us-west-2c"} {
			subnets[zone] = *must(client.CreateSubnet(ctx, &ec2.CreateSubnetInput{
				VpcId: vpc, AvailabilityZone: &zone, CidrBlock: new(fmt.Sprintf("10.0.%d.0/24", i)), TagSpecifications: discoverable("subnet", lo.Ternary(i < 2, cluster, "other")),
			})).Subnet.SubnetId
		}
		group = *must(client.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			VpcId: vpc, GroupName: new("nodes"), Description: new("nodes"), TagSpecifications: discoverable("security-group", cluster),
		})).GroupId
		image = *must(client.DescribeImages(ctx, &ec2.DescribeImagesInput{Filters: []types.Filter{tags.Filter("architecture", "x86_64")}})).Images[0].ImageId
		must(ssm.NewFromConfig(config).PutParameter(ctx, &ssm.PutParameterInput{Name: new("/team/image"), Type: "String", Value: &image}))
		role := must(iam.NewFromConfig(config).CreateRole(ctx, &iam.CreateRoleInput{RoleName: new("node"), AssumeRolePolicyDocument: new("{}")})).Role
		must(eks.NewFromConfig(config).CreateCluster(ctx, &eks.CreateClusterInput{
			Name: new(cluster), Version: new("1.34"), RoleArn: role.Arn, ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: lo.Values(subnets)},
			KubernetesNetworkConfig: &ekstypes.KubernetesNetworkConfigRequest{ServiceIpv4Cidr: new("10.100.0.0/16")},
		}))

		// moto has no Pricing API.
		provider = must(aws.New(ctx, aws.Options{ClusterName: cluster, VMMemoryOverheadPercent: 0.075, IsolatedVPC: true}))
		class = newClass(cluster, "node", awsv1.AMISelectorTerm{SSMParameter: "/team/image"})
		class.Spec.AMIFamily = awsv1.AMIFamilyAL2023
	})

	It("resolves a class", func(ctx context.Context) {
		resolve(ctx, provider, class, 30*time.Second)
		Expect(class.Status.Subnets).To(ConsistOf(
			And(HaveField("ID", subnets[zoneA]), HaveField("Zone", zoneA), HaveField("ZoneID", HavePrefix("usw2-az"))), HaveField("ID", subnets[zoneB])))
		Expect(class.Status.SecurityGroups).To(ConsistOf(HaveField("ID", group)))
		Expect(class.Status.AMIs).To(ConsistOf(HaveField("ID", image)))
		profile := must(iam.NewFromConfig(sdkConfig(ctx)).GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &class.Status.InstanceProfile}))
		Expect(profile.InstanceProfile.Roles).To(ConsistOf(HaveField("RoleName", HaveValue(Equal("node")))))
	})

	It("reads instance types and where they are sold", func(ctx context.Context) {
		byName := lo.KeyBy(must(provider.InstanceTypes(ctx, class)), func(t *catalog.InstanceType) string { return t.Name })
		Expect(len(byName)).To(BeNumerically(">", 300))
		allocatable := byName["m5.large"].Allocatable
		Expect([]string{allocatable.Cpu().String(), allocatable.Memory().String(), allocatable.Pods().String()}).To(Equal([]string{"1930m", "6903Mi", "29"}))
		Expect(lo.Map(byName["m5.large"].Offerings, func(o catalog.Offering, _ int) string { return o.Zone + "/" + o.CapacityType })).To(
			ConsistOf(zoneA+"/on-demand", zoneA+"/spot", zoneB+"/on-demand", zoneB+"/spot"))
		Expect(byName["g5.12xlarge"].Capacity.Name("nvidia.com/gpu", "").Value()).To(BeEquivalentTo(4))
	})

	It("launches on demand and as spot", func(ctx context.Context) {
		onDemand = must(provider.Launch(ctx, newRequest(class, plan.Offering{InstanceType: "m5.large", Zone: zoneB, CapacityType: catalog.OnDemand})))
		spot = must(provider.Launch(ctx, newRequest(class, plan.Offering{InstanceType: "c5.xlarge", Zone: zoneA, CapacityType: catalog.Spot})))
		first, second := described(ctx, onDemand), described(ctx, spot)
		Expect([]string{string(first.InstanceType), *first.SubnetId, *first.ImageId}).To(Equal([]string{"m5.large", subnets[zoneB], image}))
		Expect([]string{string(second.InstanceType), *second.SubnetId, string(second.InstanceLifecycle)}).To(Equal([]string{"c5.xlarge", subnets[zoneA], "spot"}))
		Expect(onDemand.ProviderID).To(Equal("aws:///" + zoneB + "/" + *first.InstanceId))
		Expect(tags.FromEC2(first.Tags).Lacking(cluster)).To(BeEmpty())

		data := must(client.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: first.InstanceId, Attribute: "userData"})).UserData.Value
		Expect(string(must(base64.StdEncoding.DecodeString(*data)))).To(And(ContainSubstring("10.100.0.0/16"), ContainSubstring("maxPods: 29")))
	})

	It("lists and names its own instances, and touches no other", func(ctx context.Context) {
		other := must(client.RunInstances(ctx, &ec2.RunInstancesInput{ImageId: &image, MinCount: new(int32(1)), MaxCount: new(int32(1)), SubnetId: new(subnets[zoneA])}))
		Expect(provider.List(ctx)).To(ConsistOf(HaveField("ProviderID", onDemand.ProviderID), HaveField("ProviderID", spot.ProviderID)))
		Expect(provider.Terminate(ctx, "aws:///"+zoneA+"/"+*other.Instances[0].InstanceId)).To(MatchError(cloud.ErrNotOwned))
		Expect(provider.Get(ctx, "aws:///"+zoneA+"/i-0123456789abcdef0")).Error().To(MatchError(cloud.ErrNotFound))
		Expect(provider.TagRegistered(ctx, onDemand.ProviderID, "node-1", "claim-1")).To(Succeed())
		Expect(tags.FromEC2(described(ctx, onDemand).Tags)).To(HaveKeyWithValue("Name", "node-1"))
	})

	It("finds no trouble with healthy instances, although moto ignores the filters", func(ctx context.Context) {
		Expect(provider.Signals().Troubles(ctx)).To(BeEmpty())
	})

	It("receives and deletes a warning", func(ctx context.Context) {
		queues := sqs.NewFromConfig(sdkConfig(ctx))
		url := must(queues.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new(cluster)})).QueueUrl
		must(queues.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: url, MessageBody: new(
			`{"version":"0","source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"` + path.Base(spot.ProviderID) + `"}}`)}))
		queue := provider.Signals().Queue(cluster)
		notices := must(queue.Receive(ctx))
		Expect(notices).To(ConsistOf(And(HaveField("Kind", cloud.SpotInterrupted), HaveField("InstanceIDs", ConsistOf(path.Base(spot.ProviderID))),
			HaveField("Sent", BeTemporally("~", time.Now(), time.Minute)))))
		hidden := func() string {
			const name = "ApproximateNumberOfMessagesNotVisible"
			input := &sqs.GetQueueAttributesInput{QueueUrl: url}
			input.AttributeNames = append(input.AttributeNames, name)
			return must(queues.GetQueueAttributes(ctx, input)).Attributes[name]
		}
		Expect(hidden()).To(Equal("1"))
		Expect(queue.Delete(ctx, notices[0])).To(Succeed())
		Expect(hidden()).To(Equal("0"))
	})

	It("terminates, and releases the class", func(ctx context.Context) {
		for _, instance := range []*cloud.Instance{onDemand, spot} {
			Expect(provider.Terminate(ctx, instance.ProviderID)).To(Or(Succeed(), MatchError(cloud.ErrNotFound)))
			Expect(described(ctx, instance).State.Name).To(Equal(types.InstanceStateNameTerminated))
		}
		Expect(provider.List(ctx)).To(BeEmpty())
		Expect(must(client.DescribeLaunchTemplates(ctx, nil)).LaunchTemplates).NotTo(BeEmpty())
		Expect(provider.ReleaseClass(ctx, class)).To(Succeed())
		Expect(must(client.DescribeLaunchTemplates(ctx, nil)).LaunchTemplates).To(BeEmpty())
		_, err := iam.NewFromConfig(sdkConfig(ctx)).GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &class.Status.InstanceProfile})
		Expect(awsapi.Code(err)).To(Equal("NoSuchEntity"))
	})
})
