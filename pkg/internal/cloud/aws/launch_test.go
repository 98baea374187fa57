package aws_test

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("Launch", Ordered, ContinueOnFailure, func() {
	var w *world
	var class *awsv1.EC2NodeClass
	BeforeAll(func() {
		w = newWorld()
		class = w.resolved("tags: {team: a}")
	})
	BeforeEach(func() { w.clock.Step(unavailable.Duration) })

	lastFleet := func() url.Values { return lo.LastOrEmpty(w.Calls("CreateFleet")).Params }
	// marks returns the reasons for a class's unavailable offerings, by "type/zone/capacity type".
	marks := func(class *awsv1.EC2NodeClass) map[string]string {
		reasons := map[string]string{}
		for _, t := range lo.Must(w.provider.InstanceTypes(ctx, class)) {
			for _, o := range t.Offerings {
				if o.Unavailable != "" {
					reasons[t.Name+"/"+o.Zone+"/"+o.CapacityType] = o.Unavailable
				}
			}
		}
		return reasons
	}

	It("takes the first offering although a later one is cheaper, and describes it", func() {
		request := onDemand(class, "m5.xlarge/"+zoneB, "m6g.large/"+zoneA, "m5.xlarge/"+zoneB)
		instance, err := w.provider.Launch(ctx, request)
		Expect(err).NotTo(HaveOccurred())
		started := w.instancesOf(request)[0]
		Expect(started).To(And(HaveField("InstanceType", "m5.xlarge"), HaveField("Zone", zoneB), HaveField("ClientToken", request.Token)))
		Expect(instance).To(And(HaveField("ProviderID", started.ProviderID()), HaveField("ImageID", started.Image.ID), HaveField("ClaimName", request.Claim.Name)))
		Expect(instance.Labels).To(And(HaveKeyWithValue(corev1.LabelTopologyZone, zoneB), HaveKeyWithValue(awsv1.ZoneIDLabelKey, "usw2-az2"),
			HaveKeyWithValue(karpv1.CapacityTypeLabelKey, "on-demand"), HaveKeyWithValue(awsv1.InstanceCPULabelKey, "4")))
		Expect(instance.Allocatable.Cpu().String()).To(Equal("3920m"))
		Expect(started.Template.UserData).To(ContainSubstring("maxPods: 58"))
		Expect(started.Template.InstanceProfile).To(Equal(class.Status.InstanceProfile))
		Expect(started.Template.SecurityGroupIDs).To(ConsistOf(class.Status.SecurityGroups[0].ID))
	})

	It("tags everything that it creates as the stock policy demands", func() {
		request := newRequest(class, fakeaws.Spot, "m5.large/"+zoneA)
		started := w.launch(request)
		shared := fakeaws.Tags{ownerTag: "owned", "eks:eks-cluster-name": "demo", karpv1.NodePoolLabelKey: "pool", awsv1.NodeClassLabelKey: class.Name, "team": "a"}
		Expect(started.CapacityType).To(Equal(fakeaws.Spot))
		Expect(started.Template.Tags).To(Equal(shared))
		Expect(started.Template.ResourceTags).To(Equal(map[string]fakeaws.Tags{"network-interface": shared, "spot-instances-request": shared}))
		Expect(lo.PickByKeys(started.Tags, lo.Keys(shared))).To(Equal(shared))
		Expect(started.Tags).To(HaveKeyWithValue("karpenter.sh/nodeclaim", request.Claim.Name))
		for i, resource := range []string{"fleet", "instance", "volume"} {
			Expect(lastFleet().Get(fmt.Sprintf("TagSpecification.%d.ResourceType", i+1))).To(Equal(resource))
		}
		Expect(lastFleet().Get("SpotOptions.AllocationStrategy")).To(Equal("price-capacity-optimized"))
	})

	It("ranks spot offerings for EC2 if an overlay has priced them", func() {
		request := newRequest(class, fakeaws.Spot, "m5.xlarge/"+zoneA, "m5.large/"+zoneA)
		metav1.SetMetaDataAnnotation(&request.Claim.ObjectMeta, karpv1alpha1.PriceOverlayAppliedAnnotationKey, "true")
		w.launch(request)
		priorities := map[string]string{}
		for key, values := range lastFleet() {
			if override, found := strings.CutSuffix(key, ".InstanceType"); found {
				priorities[values[0]] = lastFleet().Get(override + ".Priority")
			}
		}
		Expect(priorities).To(Equal(map[string]string{"m5.xlarge": "0", "m5.large": "1"}))
		Expect(lastFleet().Get("SpotOptions.AllocationStrategy")).To(Equal("capacity-optimized-prioritized"))
	})

	DescribeTable("picks the image for the hardware",
		func(instanceType, variant string) {
			Expect(w.launch(onDemand(class, instanceType+"/"+zoneB)).Image.Name).To(ContainSubstring(variant))
		},
		Entry(nil, "m5.large", "x86_64-standard"), Entry(nil, "m6g.large", "arm64-standard"), Entry(nil, "g5.xlarge", "x86_64-nvidia"),
		Entry(nil, "g5g.xlarge", "arm64-nvidia"), Entry(nil, "inf2.xlarge", "x86_64-neuron"),
	)

	DescribeTable("carries the class into the template",
		func(spec string, want ...string) {
			data := w.launch(onDemand(w.resolved(spec), "m5.large/"+zoneA)).Template.Data
			for _, field := range want {
				name, value, _ := strings.Cut(field, "=")
				Expect(data.Get(name)).To(Equal(value), name)
			}
		},
		Entry("defaults", "", "BlockDeviceMapping.1.DeviceName=/dev/xvda", "BlockDeviceMapping.1.Ebs.VolumeSize=20", "BlockDeviceMapping.1.Ebs.Encrypted=true",
			"MetadataOptions.HttpTokens=required", "MetadataOptions.HttpPutResponseHopLimit=1", "MetadataOptions.InstanceMetadataTags=disabled",
			"NetworkInterface.1.AssociatePublicIpAddress=", "NetworkInterface.1.InterfaceType="),
		Entry("disks", "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100G, volumeType: io2, iops: 4000, kmsKeyID: k, deleteOnTermination: false}}]",
			"BlockDeviceMapping.1.Ebs.VolumeSize=94", "BlockDeviceMapping.1.Ebs.VolumeType=io2", "BlockDeviceMapping.1.Ebs.Iops=4000",
			"BlockDeviceMapping.1.Ebs.KmsKeyId=k", "BlockDeviceMapping.1.Ebs.DeleteOnTermination=false"),
		Entry("metadata", "metadataOptions: {httpTokens: optional, httpPutResponseHopLimit: 2}", "MetadataOptions.HttpTokens=optional", "MetadataOptions.HttpPutResponseHopLimit=2"),
		Entry("monitoring", "detailedMonitoring: true", "Monitoring.Enabled=true"),
		Entry("network", "associatePublicIPAddress: false, ipPrefixCount: 2, connectionTracking: {udpTimeout: 45}",
			"NetworkInterface.1.AssociatePublicIpAddress=false", "NetworkInterface.1.Ipv4PrefixCount=2", "NetworkInterface.1.ConnectionTrackingSpecification.UdpTimeout=45"),
		Entry("Custom", "amiFamily: Custom, userData: hi", "UserData=aGk=", "BlockDeviceMapping.1.DeviceName="),
	)

	It("attaches an EFA to each card for a claim that requests one", func() {
		request := onDemand(class, "c6in.32xlarge/"+zoneA)
		request.Claim.Spec.Resources.Requests = corev1.ResourceList{nodeclass.ResourceEFA: resource.MustParse("1")}
		data := w.launch(request).Template.Data
		Expect([]string{data.Get("NetworkInterface.1.InterfaceType"), data.Get("NetworkInterface.2.NetworkCardIndex"), data.Get("NetworkInterface.3.DeviceIndex")}).
			To(Equal([]string{"efa", "1", ""}))
	})

	It("shares one template among a pool's concurrent claims", func() {
		class, created := w.resolved(""), len(w.Calls("CreateLaunchTemplate"))
		results := make(chan error)
		for i := range 9 {
			zone := fakeaws.Zones()[i%3]
			request := onDemand(class, "m5.large/"+zone, "c5.large/"+zone)
			request.Claim.Labels[corev1.LabelTopologyZone] = zone
			go func() { results <- lo.T2(w.provider.Launch(ctx, request)).B }()
		}
		for range 9 {
			Expect(<-results).To(Succeed())
		}
		Expect(w.Calls("CreateLaunchTemplate")).To(HaveLen(created + 1))
	})

	It("sends the first 60 types", func() {
		request := onDemand(class)
		for _, t := range lo.Must(w.provider.InstanceTypes(ctx, class)) {
			request.Offerings = append(request.Offerings, onDemand(class, t.Name+"/"+t.Offerings[0].Zone).Offerings...)
		}
		Expect(w.launch(request).InstanceType).To(Equal(request.Offerings[0].InstanceType))
		Expect(lo.CountBy(lo.Keys(lastFleet()), func(key string) bool { return strings.HasSuffix(key, ".InstanceType") })).To(Equal(60))
	})

	It("falls back, and avoids the refused offering for three minutes", func() {
		DeferCleanup(w.NoCapacity(fakeaws.Pool{Zone: zoneA}))
		Expect(w.launch(onDemand(class, "m5.large/"+zoneA, "m5.large/"+zoneC)).Zone).To(Equal(zoneC))
		w.clock.Step(unavailable.Duration - time.Second)
		Expect(marks(class)).To(Equal(map[string]string{"m5.large/us-west-2a/on-demand": "no capacity"}))
		w.clock.Step(time.Second)
		Expect(marks(class)).To(BeEmpty())
	})

	DescribeTable("classifies an error alike inside and outside a fleet's answer",
		func(code, message string, failure cloud.LaunchFailure, reason string) {
			refusal := fakeaws.Error{Code: code, Message: message}
			for _, inject := range []func() func(){
				func() func() { return w.RefuseLaunches(fakeaws.Pool{}, refusal) },
				func() func() { return w.FailCalls("CreateFleet", fakeaws.Always, refusal) },
			} {
				w.clock.Step(unavailable.Duration)
				undo := inject()
				_, err := w.provider.Launch(ctx, onDemand(class, "m5.large/"+zoneA, "c5.large/"+zoneB))
				undo()
				Expect(err).To(failWith(failure, strings.ReplaceAll(code, ".", "")))
				if reason == "" {
					Expect(marks(class)).To(BeEmpty())
				} else {
					Expect(marks(class)).To(Equal(map[string]string{"m5.large/us-west-2a/on-demand": reason, "c5.large/us-west-2b/on-demand": reason}))
				}
			}
		},
		Entry(nil, "InsufficientInstanceCapacity", "", cloud.NoCapacity, "no capacity"),
		Entry(nil, "Unsupported", "", cloud.NoCapacity, "not offered"),
		Entry(nil, "UnauthorizedOperation", "", cloud.Misconfigured, ""),
		Entry(nil, "InvalidAMIID.NotFound", "", cloud.Misconfigured, ""),
		Entry(nil, "InvalidParameterValue", "Invalid IAM Instance Profile name", cloud.Transient, ""),
		Entry(nil, "InvalidLaunchTemplateName.NotFoundException", "", cloud.Transient, ""),
		Entry(nil, "RequestLimitExceeded", "", cloud.Transient, ""),
	)

	DescribeTable("avoids a quota's families in every zone, from the smallest refused size up",
		func(code, capacityType, sent, avoided, spared string) {
			refusal := fakeaws.Error{Code: code}
			for _, inject := range []func() func(){
				func() func() { return w.RefuseLaunches(fakeaws.Pool{}, refusal) },
				func() func() { return w.FailCalls("CreateFleet", fakeaws.Always, refusal) },
			} {
				undo := inject()
				_, err := w.provider.Launch(ctx, newRequest(class, capacityType, lo.Map(strings.Fields(sent), func(t string, _ int) string { return t + "/" + zoneA })...))
				undo()
				Expect(err).To(failWith(cloud.NoCapacity, code))
				marked := marks(class)
				Expect(lo.Keys(marked)).To(HaveEach(HaveSuffix("/" + capacityType)))
				for name := range strings.FieldsSeq(avoided) {
					Expect(marked[name+"/"+zoneB+"/"+capacityType]).To(Equal("over the account's quota"), name)
				}
				names := lo.UniqMap(lo.Keys(marked), func(key string, _ int) string { return strings.Split(key, "/")[0] })
				Expect(lo.Intersect(names, strings.Fields(spared))).To(BeEmpty())
				w.clock.Step(unavailable.Duration)
				Expect(marks(class)).To(BeEmpty())
			}
		},
		Entry(nil, "VcpuLimitExceeded", fakeaws.OnDemand, "m5.4xlarge c5.xlarge", "r5.xlarge t3.2xlarge im4gn.xlarge", "m5.large g5.xlarge inf2.xlarge trn1.2xlarge dl1.24xlarge x2gd.xlarge"),
		Entry(nil, "MaxSpotInstanceCountExceeded", fakeaws.Spot, "g5.2xlarge", "g4dn.2xlarge gr6.4xlarge", "g5.xlarge m5.4xlarge p4d.24xlarge"),
	)

	It("avoids all spot when the account has no role for it", func() {
		DeferCleanup(w.RefuseLaunches(fakeaws.Pool{}, fakeaws.Error{Code: "AuthFailure.ServiceLinkedRoleCreationNotPermitted"}))
		Expect(w.provider.Launch(ctx, newRequest(class, fakeaws.Spot, "m5.large/"+zoneA))).Error().To(
			failWith(cloud.NoCapacity, "AuthFailureServiceLinkedRoleCreationNotPermitted"))
		Expect(lo.Keys(marks(class))).To(And(ContainElement("c5.large/us-west-2b/spot"), HaveEach(HaveSuffix("/spot"))))
	})

	It("gives up a zone only when all its subnets are full", func() {
		for range 2 {
			w.AddSubnet(fakeaws.Subnet{Zone: zoneA, Addresses: 1, Tags: fakeaws.Tags{"size": "tiny"}})
		}
		class := w.resolved("subnetSelectorTerms: [{tags: {size: tiny}}]")
		request := func() cloud.LaunchRequest { return onDemand(class, "m5.large/"+zoneA) }
		first := w.launch(request())
		Expect(w.provider.Launch(ctx, request())).Error().To(failWith(cloud.Transient, "InsufficientFreeAddressesInSubnet"))
		Expect(marks(class)).To(BeEmpty())
		Expect(w.launch(request()).SubnetID).NotTo(Equal(first.SubnetID))
		Expect(w.provider.Launch(ctx, request())).Error().To(failWith(cloud.NoCapacity, "InsufficientFreeAddressesInSubnet"))
		Expect(marks(class)).To(HaveKeyWithValue("c5.large/us-west-2a/spot", "no free addresses in the subnet"))
	})

	It("keeps to the subnets that the request allows", func() {
		small := w.AddSubnet(fakeaws.Subnet{Zone: zoneB, Addresses: 9, Tags: fakeaws.Tags{"size": "small"}})
		request := onDemand(w.resolved("subnetSelectorTerms: [{tags: {size: small}}, {tags: {karpenter.sh/discovery: demo}}]"), "m5.large/"+zoneA, "m5.large/"+zoneB)
		request.Subnets = map[string][]string{zoneB: {"subnet-unselected", small}}
		Expect(w.launch(request).SubnetID).To(Equal(small))
	})

	It("creates a template again that someone has deleted", func() {
		w.DeleteLaunchTemplate(w.launch(onDemand(class, "m5.large/"+zoneA)).Template.Name)
		Expect(w.launch(onDemand(class, "m5.large/"+zoneA)).Alive()).To(BeTrue())
	})

	It("sends no fleet that cannot work", func() {
		fleets := len(w.Calls("CreateFleet"))
		Expect(w.provider.Launch(ctx, onDemand(class, "z9.large/"+zoneA, "m5.large/us-west-2d"))).Error().To(failWith(cloud.NoCapacity, "NoOfferings"))
		Expect(w.provider.Launch(ctx, onDemand(newClass(""), "m5.large/"+zoneA))).Error().To(failWith(cloud.Misconfigured, "NodeClassNotReady"))
		Expect(w.provider.Launch(ctx, onDemand(w.resolved("kubelet: {kubeReserved: {cpu: much}}"), "m5.large/"+zoneA))).Error().To(
			failWith(cloud.Misconfigured, "NodeClassInvalid"))
		w.FailCalls("CreateLaunchTemplate", 1, denied)
		Expect(w.provider.Launch(ctx, onDemand(w.resolved(""), "m5.large/"+zoneA))).Error().To(failWith(cloud.Misconfigured, "UnauthorizedOperation"))
		Expect(w.Calls("CreateFleet")).To(HaveLen(fleets))
	})
})
