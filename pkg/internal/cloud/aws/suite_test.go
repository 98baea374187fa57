package aws_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/uuid"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

func TestProvider(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "aws")
}

const (
	zoneA, zoneB, zoneC = "us-west-2a", "us-west-2b", "us-west-2c"
	ownerTag            = "kubernetes.io/cluster/demo"
)

var (
	ctx       = context.Background()
	serial    atomic.Int64
	discovery = map[string]string{fakeaws.DiscoveryTag: "demo"}

	denied    = fakeaws.Error{Code: "UnauthorizedOperation", Message: "Not allowed. Encoded authorization failure message: abc", Status: 403}
	throttled = fakeaws.Error{Code: "RequestLimitExceeded", Message: "Slow down.", Status: 503}
	broken    = fakeaws.Error{Code: "InternalError", Message: "Oops.", Status: 500}
)

// world is a simulated account and a provider that reaches it through the SDK.
type world struct {
	*fakeaws.Cloud
	url      string
	clock    *clocktesting.FakeClock
	provider *aws.Provider
	// catalog is given to new providers. If it is nil, each reads its own.
	catalog *instancetypes.Catalog
}

// sharedCatalog is read once, since that takes far longer than the rest of most specs.
var sharedCatalog *instancetypes.Catalog

var _ = BeforeSuite(func() {
	w := newWorld()
	w.AllowNestedVirtualization("m7i.large", versatileType)
	Expect(w.provider.Catalog.Refresh(ctx)).To(Succeed())
	sharedCatalog = w.provider.Catalog
})

// newColdWorld is newWorld with providers that read the catalog from their own account.
func newColdWorld(options ...func(*aws.Options)) *world {
	GinkgoHelper()
	w := newWorld()
	w.catalog = nil
	w.provider = w.newProvider(1, options...)
	return w
}

func newWorld(options ...func(*aws.Options)) *world {
	GinkgoHelper()
	w := &world{catalog: sharedCatalog, clock: clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))}
	w.Cloud = lo.Must(fakeaws.New(fakeaws.Options{ClusterName: "demo", Clock: w.clock}))
	server := httptest.NewServer(w.Cloud)
	DeferCleanup(server.Close)
	w.url = server.URL
	w.provider = w.newProvider(1, options...)
	return w
}

// newProvider stands for a new process, whose SDK makes that many attempts at a call.
func (w *world) newProvider(attempts int, options ...func(*aws.Options)) *aws.Provider {
	GinkgoHelper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			GinkgoT().Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": w.url, "AWS_REGION": fakeaws.Region, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_MAX_ATTEMPTS": fmt.Sprint(attempts),
	} {
		GinkgoT().Setenv(name, value)
	}
	o := aws.Options{ClusterName: "demo", VMMemoryOverheadPercent: 0.075, Clock: w.clock, ReservedCapacity: true, DisableDryRun: true}
	for _, option := range options {
		option(&o)
	}
	provider, err := aws.New(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	if w.catalog != nil {
		provider.Catalog = w.catalog
	}
	// The SDK waits between attempts on the wall clock.
	provider.EC2 = ec2.New(provider.EC2.Options(), func(o *ec2.Options) { o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, time.Millisecond) })
	return provider
}

// newClass returns a working class, with the fields in spec (YAML) laid over it.
func newClass(spec string) *awsv1.EC2NodeClass {
	GinkgoHelper()
	class := &awsv1.EC2NodeClass{}
	class.Name, class.UID, class.Generation = fmt.Sprint("class-", serial.Add(1)), uuid.NewUUID(), 1
	Expect(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &class.Spec)).To(Succeed())
	if class.Spec.SubnetSelectorTerms == nil {
		class.Spec.SubnetSelectorTerms = []awsv1.SubnetSelectorTerm{{Tags: discovery}}
	}
	if class.Spec.SecurityGroupSelectorTerms == nil {
		class.Spec.SecurityGroupSelectorTerms = []awsv1.SecurityGroupSelectorTerm{{Tags: discovery}}
	}
	if class.Spec.AMISelectorTerms == nil {
		class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}
	}
	if class.Spec.Role == "" && class.Spec.InstanceProfile == "" {
		class.Spec.Role = "node"
	}
	return class
}

func (w *world) resolved(spec string) *awsv1.EC2NodeClass {
	GinkgoHelper()
	class := newClass(spec)
	Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
	return class
}

// newRequest takes offerings as "type/zone".
func newRequest(class *awsv1.EC2NodeClass, capacityType string, offerings ...string) cloud.LaunchRequest {
	claim := &karpv1.NodeClaim{}
	claim.Name, claim.UID = fmt.Sprint("claim-", serial.Add(1)), uuid.NewUUID()
	claim.Labels = map[string]string{karpv1.NodePoolLabelKey: "pool"}
	request := cloud.LaunchRequest{Claim: claim, Class: class, Token: string(uuid.NewUUID())}
	for _, offering := range offerings {
		instanceType, zone, _ := strings.Cut(offering, "/")
		request.Offerings = append(request.Offerings, plan.Offering{InstanceType: instanceType, Zone: zone, CapacityType: capacityType})
	}
	return request
}

func onDemand(class *awsv1.EC2NodeClass, offerings ...string) cloud.LaunchRequest {
	return newRequest(class, fakeaws.OnDemand, offerings...)
}

// launch returns the account's own view of the new instance.
func (w *world) launch(request cloud.LaunchRequest) fakeaws.Instance {
	GinkgoHelper()
	instance, err := w.provider.Launch(ctx, request)
	Expect(err).NotTo(HaveOccurred())
	started := w.instancesOf(request)
	Expect(started).To(HaveLen(1))
	Expect(instance.ProviderID).To(Equal(started[0].ProviderID()))
	return started[0]
}

func (w *world) instancesOf(request cloud.LaunchRequest) []fakeaws.Instance {
	return lo.Filter(w.Instances(), func(i fakeaws.Instance, _ int) bool {
		return i.Tags["stowage.sh/nodeclaim-uid"] == string(request.Claim.UID)
	})
}

func failureOf(err error) *cloud.LaunchError {
	failure, _ := errors.AsType[*cloud.LaunchError](err)
	return failure
}

func failWith(failure cloud.LaunchFailure, code string) types.GomegaMatcher {
	return WithTransform(failureOf, And(Not(BeNil()), HaveField("Failure", failure), HaveField("Code", code)))
}

func beUnknown() types.GomegaMatcher { return And(HaveOccurred(), WithTransform(failureOf, BeNil())) }
