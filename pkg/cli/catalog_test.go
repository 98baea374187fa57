package cli

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("stowage catalog", func() {
	var account *fakeaws.Cloud
	BeforeEach(func() {
		account = lo.Must(fakeaws.New(fakeaws.Options{}))
		server := httptest.NewServer(account)
		DeferCleanup(server.Close)
		for _, variable := range os.Environ() {
			if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
				GinkgoT().Setenv(name, "")
			}
		}
		for name, value := range map[string]string{
			"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": fakeaws.Region, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
			"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		} {
			GinkgoT().Setenv(name, value)
		}
	})

	It("writes a file that reads back whole, and that plan prices nodes from", func(ctx SpecContext) {
		status, written, stderr := run(ctx, "catalog", "")
		Expect(stderr).To(BeEmpty())
		Expect(status).To(Equal(0))
		types := lo.Must(catalog.Read(strings.NewReader(written)))
		var again strings.Builder
		Expect(catalog.Write(&again, types)).To(Succeed())
		Expect(again.String()).To(Equal(written), "reading must lose nothing")

		instance := lo.Must(account.AddInstance("m5.large", fakeaws.Zones()[0], 0, nil))
		large, _ := lo.Find(types, func(kind *catalog.InstanceType) bool { return kind.Name == "m5.large" })
		Expect(large.Allocatable.Memory().String()).To(Equal("6903Mi"))
		Expect(large.Offerings).To(ContainElement(catalog.Offering{Zone: instance.Zone, ZoneID: instance.ZoneID, CapacityType: "on-demand", Price: instance.HourlyPrice}))

		path := filepath.Join(GinkgoT().TempDir(), "catalog.json")
		Expect(os.WriteFile(path, []byte(written), 0o600)).To(Succeed())
		status, stdout, _ := run(ctx, "plan -f - -o json --catalog "+path, manifests(
			"{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}", ""))
		Expect(status).To(Equal(0))
		var result plan.Plan
		Expect(json.Unmarshal([]byte(stdout), &result)).To(Succeed())
		Expect(result.HourlyCost).To(BeNumerically("~", 2*instance.HourlyPrice))
	})

	It("writes nothing without live prices, unless it is told to do without", func(ctx SpecContext) {
		account.Deny("pricing:GetProducts")
		status, stdout, stderr := run(ctx, "catalog", "")
		Expect(status).To(Equal(1))
		Expect(stdout).To(BeEmpty())
		Expect(stderr).To(And(ContainSubstring("GetProducts"), ContainSubstring("stowage catalog --help")))

		status, stdout, stderr = run(ctx, "catalog --isolated-vpc", "")
		Expect(status).To(Equal(0))
		Expect(len(stdout)).To(BeNumerically(">", 1000))
		Expect(stderr).To(HavePrefix("warning: on-demand prices are the built-in ones of 20"))
	})

	It("says how to name the region", func(ctx SpecContext) {
		GinkgoT().Setenv("AWS_REGION", "")
		status, _, stderr := run(ctx, "catalog", "")
		Expect(status).To(Equal(1))
		Expect(stderr).To(ContainSubstring("set AWS_REGION"))
	})
})
