package account_test

import (
	"cmp"
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

// patience is how long AWS may take to show a change.
const patience = 5 * time.Minute

var _ = It("launches one instance in the user's account, and removes all that it made", Label("aws"), func(ctx context.Context) {
	if unset := lo.Filter([]string{"AWS_REGION", "CLUSTER_NAME", "NODE_ROLE"}, func(name string, _ int) bool { return os.Getenv(name) == "" }); len(unset) > 0 {
		Fail("Set " + strings.Join(unset, ", ") + ". This test launches an instance in your account; see docs/aws.md")
	}
	cluster, instanceType := os.Getenv("CLUSTER_NAME"), cmp.Or(os.Getenv("INSTANCE_TYPE"), "t3.small")
	provider := must(aws.New(ctx, aws.Options{ClusterName: cluster, VMMemoryOverheadPercent: 0.075}))
	class := newClass(cluster, os.Getenv("NODE_ROLE"), awsv1.AMISelectorTerm{Alias: "al2023@latest"})
	// With no user data, the instance cannot join the cluster.
	class.Spec.AMIFamily = awsv1.AMIFamilyCustom

	By("resolving a class, whose resources are tagged " + tags.NodeClass + "=" + class.Name)
	DeferCleanup(func(ctx context.Context) {
		By("deleting the class's launch templates and instance profile")
		Eventually(ctx, provider.ReleaseClass).WithArguments(class).WithTimeout(patience).Should(Succeed())
	})
	resolve(ctx, provider, class, time.Minute)

	By("reading instance types, prices and status checks")
	sold, _ := lo.Find(must(provider.InstanceTypes(ctx, class)), func(t *catalog.InstanceType) bool { return t.Name == instanceType })
	Expect(sold).NotTo(BeNil(), "the class's zones do not offer %s; set INSTANCE_TYPE", instanceType)
	offerings := lo.FilterMap(sold.Offerings, func(o catalog.Offering, _ int) (plan.Offering, bool) {
		return plan.Offering{InstanceType: instanceType, Zone: o.Zone, CapacityType: o.CapacityType}, o.CapacityType == catalog.OnDemand
	})
	must(provider.Signals().Troubles(ctx))

	By("launching an on-demand " + instanceType)
	var instance *cloud.Instance
	request, inDoubt := newRequest(class, offerings...), false
	DeferCleanup(func(ctx context.Context) { sweep(ctx, class, instance != nil || inDoubt) })
	Eventually(ctx, func() (err error) {
		inDoubt = true
		instance, err = provider.Launch(ctx, request)
		if failure, definite := errors.AsType[*cloud.LaunchError](err); definite {
			if inDoubt = false; failure.Failure != cloud.Transient {
				return StopTrying("EC2 refused the launch").Wrap(err)
			}
			request = newRequest(class, offerings...)
		}
		return err
	}).WithTimeout(patience).Should(Succeed())

	By("finding and naming " + instance.ProviderID)
	Eventually(ctx, provider.List).WithTimeout(patience).Should(ContainElement(HaveField("ProviderID", instance.ProviderID)))
	Expect(provider.TagRegistered(ctx, instance.ProviderID, class.Name, request.Claim.Name)).To(Succeed())

	By("terminating it")
	Eventually(ctx, provider.Terminate).WithArguments(instance.ProviderID).WithTimeout(patience).Should(MatchError(cloud.ErrNotFound))
})

// sweep ends the class's instances without the provider, which may be what failed.
// If there may be one, it waits for EC2 to list it.
func sweep(ctx context.Context, class *awsv1.EC2NodeClass, expected bool) {
	client := ec2.NewFromConfig(sdkConfig(ctx))
	Eventually(ctx, func(g Gomega) {
		out, err := client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{Filters: []types.Filter{tags.Filter("tag:"+tags.NodeClass, class.Name)}})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(len(out.Reservations) > 0 || !expected).To(BeTrue(), "EC2 lists no instance yet")
		var left []string
		for _, reservation := range out.Reservations {
			for _, instance := range reservation.Instances {
				if instance.State.Name != types.InstanceStateNameTerminated {
					left = append(left, *instance.InstanceId)
				}
			}
		}
		if len(left) > 0 {
			g.Expect(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: left})).Error().NotTo(HaveOccurred())
		}
		g.Expect(left).To(BeEmpty())
	}).WithTimeout(patience).Should(Succeed(), "look for instances with the tag %s=%s, and terminate them", tags.NodeClass, class.Name)
}

var _ = Describe("the smoke test", Label("simulated"), func() {
	var account *fakeaws.Cloud
	// run starts this very program as `make smoke-aws` does, with no other variable.
	// The end of ctx is a Ctrl-C.
	run := func(ctx context.Context, settings ...string) (string, error) {
		server := httptest.NewServer(account)
		defer server.Close()
		command := exec.CommandContext(ctx, must(os.Executable()))
		command.Env = append(append(loopbackSettings(server.URL), "STOWAGE_TEST_ACCOUNT=aws"), settings...)
		command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
		output, err := command.CombinedOutput()
		return string(output), err
	}
	BeforeEach(func() {
		account = must(fakeaws.New(fakeaws.Options{ClusterName: "demo", ShutdownTime: time.Millisecond}))
		account.SetNodeRole("demo-node")
	})
	expectTidy := func() {
		GinkgoHelper()
		Expect(account.Instances()).To(ConsistOf(And(HaveField("State", fakeaws.Terminated), HaveField("Template.UserData", BeEmpty()))))
		Expect(account.LaunchTemplates()).To(BeEmpty())
		Expect(account.InstanceProfiles()).To(BeEmpty())
		Expect(account.Refusals()).To(BeEmpty())
	}

	It("passes under the shipped policy, and leaves nothing", func(ctx context.Context) {
		output, err := run(ctx, "CLUSTER_NAME=demo", "NODE_ROLE=demo-node")
		Expect(err).NotTo(HaveOccurred(), output)
		expectTidy()
	})

	It("leaves nothing when it fails after the launch", func(ctx context.Context) {
		account.FailCalls("CreateTags", fakeaws.Always, fakeaws.Error{Code: "TagLimitExceeded"})
		output, err := run(ctx, "CLUSTER_NAME=demo", "NODE_ROLE=demo-node")
		Expect(err).To(HaveOccurred())
		Expect(output).To(ContainSubstring("TagLimitExceeded"))
		expectTidy()
	})

	It("leaves nothing after Ctrl-C", func(ctx context.Context) {
		DeferCleanup(account.HoldResponses("CreateTags"))
		ctx, interrupt := context.WithCancel(ctx)
		go func() {
			defer GinkgoRecover()
			defer interrupt()
			Eventually(account.Calls).WithArguments("CreateTags").WithTimeout(time.Minute).ShouldNot(BeEmpty())
		}()
		output, _ := run(ctx, "CLUSTER_NAME=demo", "NODE_ROLE=demo-node")
		Expect(output).To(ContainSubstring("Interrupted by User"))
		expectTidy()
	})

	It("names the settings that it lacks, and calls nothing", func(ctx context.Context) {
		output, err := run(ctx)
		Expect(err).To(HaveOccurred())
		Expect(output).To(ContainSubstring("Set CLUSTER_NAME, NODE_ROLE."))
		Expect(account.Calls()).To(BeEmpty())
	})
})
