package aws_test

import (
	"bytes"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var update = flag.Bool("update", false, "rewrite testdata/requests.golden")

// randomToken matches the client tokens that the SDK makes up, and those of shared launches.
var randomToken = regexp.MustCompile(`=([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Z2-7]{26})&`)

// recorder keeps the distinct requests that pass through it. It leaves out those for
// later pages, whose tokens follow the built-in catalog.
type recorder struct {
	next http.Handler

	mu       sync.Mutex
	requests []string
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body := lo.Must(io.ReadAll(request.Body))
	request.Body = io.NopCloser(bytes.NewReader(body))
	if !bytes.Contains(body, []byte("NextToken")) {
		text := strings.ReplaceAll(string(body), request.Host, "HOST")
		r.mu.Lock()
		r.requests = append(r.requests, strings.Join(lo.Compact([]string{
			request.Method, request.URL.RequestURI(), request.Header.Get("X-Amz-Target"), randomToken.ReplaceAllString(text, "=RANDOM&"),
		}), " "))
		r.mu.Unlock()
	}
	r.next.ServeHTTP(w, request)
}

func (r *recorder) sorted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(r.requests)))
}

// A new version must repeat a launch in doubt exactly, and find the launch templates
// and instance profiles of the old one by their names and tags.
var _ = It("sends the requests of the golden file, byte for byte", func() {
	const (
		golden  = "testdata/requests.golden"
		kubelet = `, kubelet: {clusterDNS: [10.0.0.2, 10.0.0.3], podsPerCore: 9, kubeReserved: {cpu: 300m}, systemReserved: {memory: 1Gi},
			evictionHard: {memory.available: 5%}, evictionSoft: {memory.available: 7%}, evictionSoftGracePeriod: {memory.available: 90s},
			evictionMaxPodGracePeriod: 60, imageGCHighThresholdPercent: 90, imageGCLowThresholdPercent: 50, cpuCFSQuota: false}, instanceStorePolicy: RAID0`
	)
	w := newColdWorld()
	sent := &recorder{next: w.Cloud}
	server := httptest.NewServer(sent)
	DeferCleanup(server.Close)
	w.url = server.URL
	w.provider = w.newProvider(1)

	w.PublishAL2("v20250101")
	w.PublishBottlerocket("1.45.0")
	w.PublishWindows("2022")
	w.AllowNestedVirtualization(versatileType)
	picked := fakeaws.Tags{"pick": "me"}
	w.AddInstanceProfile(fakeaws.InstanceProfile{Name: "mine", Role: "node"})
	w.AddPlacementGroup(fakeaws.PlacementGroup{Name: "near", Strategy: "cluster"})
	partitioned := w.AddPlacementGroup(fakeaws.PlacementGroup{Name: "apart", Strategy: "partition", Partitions: 3})
	image := w.AddImage(fakeaws.Image{Name: "picked", Architecture: "x86_64", Tags: picked})
	w.SetParameter("/aws/service/picked", image)

	// Names and UIDs go into requests, so these are fixed.
	resolve := func(provider *aws.Provider, name, spec string) *awsv1.EC2NodeClass {
		class := newClass(strings.ReplaceAll(spec, "\t", " "))
		class.Name, class.UID = name, types.UID("uid-"+name)
		Expect(provider.ResolveClass(ctx, class)).To(Succeed())
		return class
	}
	request := func(name, spec, capacityType string, offerings ...string) cloud.LaunchRequest {
		r := newRequest(resolve(w.provider, name, spec), capacityType, offerings...)
		r.Claim.Name, r.Claim.UID, r.Token = name, types.UID("uid-"+name), "token-"+name
		r.Claim.Labels["team"], r.Claim.Labels[corev1.LabelArchStable] = "a", "amd64"
		r.Claim.Spec.Taints = []corev1.Taint{{Key: "team", Value: "a", Effect: corev1.TaintEffectNoSchedule}}
		return r
	}
	const small = "m5.large/" + zoneA

	for _, class := range []struct{ name, spec string }{
		{"al2023", `userData: "echo hello"` + kubelet},
		{"al2", alias("al2@v20250101") + `, userData: "#cloud-config\nruncmd: [date]"` + kubelet},
		{"bottlerocket", alias("bottlerocket@v1.45.0") + `, userData: "[settings.kubernetes.node-labels]\nown = 'yes'"` + kubelet},
		{"windows", alias("windows2022@latest") + `, userData: "<powershell>Get-Date</powershell>"` + kubelet},
		{"selectors", `amiFamily: Custom, userData: hi, instanceProfile: mine, placementGroupSelector: {name: near},
			amiSelectorTerms: [{name: pick*}, {tags: {pick: "*"}, owner: self}, {id: ` + image + `}, {ssmParameter: /aws/service/picked}],
			subnetSelectorTerms: [{id: ` + w.Subnets()[0].ID + `}], securityGroupSelectorTerms: [{name: demo-nodes}, {id: sg-0, tags: {pick: me}}]`},
	} {
		w.launch(request(class.name, class.spec, catalog.OnDemand, small))
	}
	w.launch(request("hardware", volume+", "+interfaces+`, tags: {team: a}, context: picked, detailedMonitoring: true, ipPrefixCount: 2,
		associatePublicIPAddress: false, connectionTracking: {udpTimeout: 45}, cpuOptions: {nestedVirtualization: enabled}, metadataOptions: {httpTokens: optional}`,
		catalog.OnDemand, versatileType+"/"+zoneA))

	dedicated := request("dedicated", "placementGroupSelector: {id: "+partitioned+"}", catalog.OnDemand, "c6in.32xlarge/"+zoneA)
	dedicated.Claim.Labels[awsv1.InstanceTenancyLabelKey] = "dedicated"
	dedicated.Claim.Spec.Resources.Requests = corev1.ResourceList{nodeclass.ResourceEFA: resource.MustParse("1")}
	w.launch(dedicated)

	repriced := request("repriced", "", catalog.Spot, small, "m5.large/"+zoneB)
	repriced.Claim.Annotations = map[string]string{karpv1alpha1.PriceOverlayAppliedAnnotationKey: "true"}
	w.launch(repriced)

	for i, r := range []fakeaws.Reservation{{}, {Block: true}, {Interruptible: true}} {
		r.InstanceType, r.Zone, r.Count = "m5.large", zoneA, 1
		w.launch(request([]string{"reserved", "block", "interruptible"}[i], reserving+"[{id: "+w.AddReservation(r)+"}]", catalog.Reserved, small))
	}

	together := lo.Map([]string{"first", "second"}, func(name string, _ int) *claimant {
		c := &claimant{request: request("shared", "", catalog.OnDemand, small)}
		c.request.Claim.Name, c.request.Record = name, c.record
		return c
	})
	Expect(launchAll(w.provider, together)).To(HaveEach(Succeed()))

	replayed := request("spot", "", catalog.Spot, small, "m6g.large/"+zoneB, "c5.xlarge/"+zoneC)
	replayed.Replay = true
	id := w.launch(replayed).ProviderID()
	Expect(w.provider.TagRegistered(ctx, id, "node", "spot")).To(Succeed())
	Expect(w.provider.List(ctx)).NotTo(BeEmpty())
	Expect(w.provider.Terminate(ctx, id)).To(Succeed())

	rehearsing := w.newProvider(1, func(o *aws.Options) { o.DisableDryRun = false })
	Expect(rehearsing.ReleaseClass(ctx, resolve(rehearsing, "dry-run", ""))).To(Succeed())

	signals := w.provider.Signals()
	Expect(signals.Troubles(ctx)).To(BeEmpty())
	Expect(signals.ShiftedZones(ctx)).To(BeEmpty())
	Expect(w.Announce(fakeaws.SpotWarning, "i-0a")).To(Succeed())
	queue := signals.Queue("demo")
	Expect(queue.Delete(ctx, lo.Must(queue.Receive(ctx))[0])).To(Succeed())

	if *update {
		Expect(os.WriteFile(golden, []byte(strings.Join(sent.sorted(), "\n")+"\n"), 0o644)).To(Succeed())
	}
	unexpected, missing := lo.Difference(sent.sorted(), strings.Split(strings.TrimSpace(string(lo.Must(os.ReadFile(golden)))), "\n"))
	Expect(map[string][]string{"unexpected": unexpected, "missing": missing}).To(HaveEach(BeEmpty()))
})
