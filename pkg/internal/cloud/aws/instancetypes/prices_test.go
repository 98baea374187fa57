package instancetypes

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/utils/clock"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

func TestInstanceTypes(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "instancetypes")
}

func onDemand(instanceType string) offeringKey {
	return offeringKey{instanceType, "a", catalog.OnDemand}
}
func spotM5(zone string) offeringKey {
	return offeringKey{"m5.large", zone, catalog.Spot}
}

var _ = Describe("a table of prices", func() {
	// The simulated account charges the built-in prices, so only the table's own
	// maps show where a price came from.
	It("holds live prices, and keeps them through a failed refresh", func(ctx context.Context) {
		account := lo.Must(fakeaws.New(fakeaws.Options{}))
		server := httptest.NewServer(account)
		DeferCleanup(server.Close)
		config := aws.Config{Region: fakeaws.Region, BaseEndpoint: &server.URL,
			Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
				return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
			})}
		source := &awsapi.Account{Config: config, EC2: ec2.NewFromConfig(config), Clock: clock.RealClock{}}

		var table prices
		Expect(table.refresh(ctx, source)).To(Succeed())
		Expect([]float64{table.onDemand["m5.large"], table.onDemand["m5.metal"]}).To(Equal([]float64{0.096, 4.608}))
		Expect(table.spot[spotM5("us-west-2b")]).To(BeNumerically("~", 0.04, 0.01))

		account.FailCalls("", fakeaws.Always, fakeaws.Error{Code: "AccessDenied"})
		kept := table
		Expect(kept.refresh(ctx, source)).NotTo(Succeed())
		Expect(kept).To(Equal(table))
	})

	It("prefers live prices, and fills gaps in on-demand prices only", func() {
		table := prices{region: "us-west-2", onDemand: map[string]float64{"m5.large": 7}, spot: map[offeringKey]float64{spotM5("a"): 3}}
		Expect([]float64{table.of(onDemand("m5.large")), table.of(onDemand("c5.large")), table.of(spotM5("a")), table.of(spotM5("b"))}).
			To(Equal([]float64{7, 0.085, 3, 0}))
		Expect(table.date()).To(BeEmpty())
		Expect(table.spotEstimated()).To(BeFalse())
	})

	It("borrows another region's prices only while it has no live ones", func() {
		table := prices{region: "cn-north-1"}
		Expect(table.of(onDemand("c5.large"))).To(Equal(0.085))
		Expect(table.date()).To(Equal(ec2data.PricesDate()))
		table.onDemand = map[string]float64{"m5.large": 0.7}
		Expect(table.of(onDemand("c5.large"))).To(BeZero())
	})
})
