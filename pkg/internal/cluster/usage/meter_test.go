package usage_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/usage"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

const (
	nodesPath  = "/apis/metrics.k8s.io/v1beta1/nodes"
	podsPath   = "/apis/metrics.k8s.io/v1beta1/pods"
	secretPath = "/api/v1/namespaces/watch/secrets/token"
	queryPath  = "/api/v1/query"
)

// server answers each path with a text, or redirects if the text is a URL.
type server struct {
	*httptest.Server
	// tokens holds the last Authorization header of each path.
	answers, tokens sync.Map
}

func serve(start func(http.Handler) *httptest.Server) *server {
	s := &server{}
	s.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.tokens.Store(r.URL.Path, r.Header.Get("Authorization"))
		w.Header().Set("Content-Type", "application/json")
		switch answer, found := s.answers.Load(r.URL.Path); {
		case !found:
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.HasPrefix(answer.(string), "http"):
			http.Redirect(w, r, answer.(string), http.StatusTemporaryRedirect)
		default:
			_, _ = io.WriteString(w, answer.(string))
		}
	}))
	DeferCleanup(s.Close)
	return s
}

// seen returns nil if the path was never asked for.
func (s *server) seen(path string) any {
	token, _ := s.tokens.Load(path)
	return token
}

func vector(instancesAndValues ...string) string {
	var series []string
	for i := 0; i < len(instancesAndValues); i += 2 {
		series = append(series, fmt.Sprintf(`{"metric":{"instance":%q},"value":[1,%q]}`, instancesAndValues[i], instancesAndValues[i+1]))
	}
	return `{"status":"success","data":{"resultType":"vector","result":[` + strings.Join(series, ",") + `]}}`
}

func needing(source descheduler.Source, at *descheduler.Prometheus) *descheduler.Policy {
	return &descheduler.Policy{Prometheus: at, Rules: []*descheduler.Rule{{Utilization: &descheduler.Utilization{Source: source, Query: "load"}}}}
}

var _ = Describe("a meter", func() {
	var (
		kube  *server
		clk   *clocktesting.FakeClock
		meter *usage.Meter
	)
	installFor := func(prometheusURL string) {
		GinkgoHelper()
		authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kube.Certificate().Raw})
		var err error
		meter, err = usage.NewMeter(&rest.Config{Host: kube.URL, BearerToken: "own", TLSClientConfig: rest.TLSClientConfig{CAData: authority}}, prometheusURL, clk)
		Expect(err).NotTo(HaveOccurred())
	}
	BeforeEach(func() {
		kube, clk = serve(httptest.NewTLSServer), clocktesting.NewFakeClock(time.Unix(1e9, 0))
		installFor(kube.URL)
	})

	It("asks for nothing that the policy does not need", func(ctx context.Context) {
		Expect(meter.Poll(ctx, needing(descheduler.Requests, &descheduler.Prometheus{URL: kube.URL}))).To(Succeed())
		Expect([]any{kube.seen(nodesPath), kube.seen(podsPath), kube.seen(queryPath)}).To(HaveEach(BeNil()))
	})

	Describe("of metrics-server", func() {
		p := needing(descheduler.KubernetesMetrics, nil)
		report := func(cpu string) {
			at := clk.Now().Format(time.RFC3339)
			kube.answers.Store(nodesPath, fmt.Sprintf(`{"items":[{"metadata":{"name":"a"},"timestamp":%q,"usage":{"cpu":%q,"memory":"1Gi"}},
				{"metadata":{"name":"partial"},"timestamp":%[1]q,"usage":{"cpu":"1"}}]}`, at, cpu))
			kube.answers.Store(podsPath, fmt.Sprintf(`{"items":[{"metadata":{"namespace":"shop","name":"web"},"timestamp":%q,
				"containers":[{"usage":{"cpu":"100000000n","memory":"1Mi"}},{"usage":{"cpu":"50m","memory":"2Mi"}}]}]}`, at))
		}
		milliCPU := func() int64 { return new(meter.Usage().Nodes["a"]["cpu"]).MilliValue() }

		It("sums containers, skips partial figures, and smooths by the time between samples", func(ctx context.Context) {
			report("1")
			Expect(meter.Poll(ctx, p)).To(Succeed())
			web := meter.Usage().Pods["shop/web"]
			Expect([]string{web.Cpu().String(), web.Memory().String()}).To(Equal([]string{"150m", "3Mi"}))
			Expect(meter.Usage().Nodes).To(And(HaveLen(1), HaveKey("a")))
			clk.Step(10 * time.Second)
			report("2")
			for range 2 {
				Expect(meter.Poll(ctx, p)).To(Succeed())
				Expect(milliCPU()).To(BeEquivalentTo(1190))
			}
		})

		It("rides out a failure, drops what is stale, and then starts afresh", func(ctx context.Context) {
			report("1")
			Expect(meter.Poll(ctx, p)).To(Succeed())
			kube.answers.Delete(nodesPath)
			Expect(meter.Poll(ctx, p)).To(MatchError(ContainSubstring("nodes from metrics-server")))
			Expect(milliCPU()).To(BeEquivalentTo(1000))
			clk.Step(3 * time.Minute)
			Expect(meter.Poll(ctx, p)).NotTo(Succeed())
			Expect(meter.Usage()).To(And(HaveField("Nodes", BeEmpty()), HaveField("Pods", BeEmpty())))
			report("3")
			Expect(meter.Poll(ctx, p)).To(Succeed())
			Expect(milliCPU()).To(BeEquivalentTo(3000))
		})
	})

	Describe("of Prometheus", func() {
		withSecret := func(url string) *descheduler.Policy {
			kube.answers.Store(secretPath, `{"apiVersion":"v1","kind":"Secret","data":{"prometheusAuthToken":"c2VjcmV0Cg=="}}`)
			return needing(descheduler.PrometheusMetrics, &descheduler.Prometheus{URL: url, SecretNamespace: "watch", SecretName: "token"})
		}

		It("keeps the usable values until they are stale", func(ctx context.Context) {
			kube.answers.Store(queryPath, vector("a", "0.25", "nan", "NaN", "twice", "0.1", "twice", "0.2", "", "0.5", "percent", "40"))
			Expect(meter.Poll(ctx, withSecret(kube.URL))).To(MatchError(ContainSubstring("percent has the value 40")))
			kube.answers.Delete(queryPath)
			Expect(meter.Poll(ctx, withSecret(kube.URL))).NotTo(Succeed())
			Expect(meter.Usage().Queries).To(Equal(map[string]map[string]float64{"load": {"a": 0.25}}))
			clk.Step(3 * time.Minute)
			Expect(meter.Usage().Queries).To(BeEmpty())
		})

		It("sends the Secret's token, or else its own over TLS only", func(ctx context.Context) {
			plain := serve(httptest.NewServer)
			for at, own := range map[*server]string{kube: "Bearer own", plain: ""} {
				installFor(at.URL + "/")
				at.answers.Store(queryPath, vector("a", "1"))
				Expect(meter.Poll(ctx, needing(descheduler.PrometheusMetrics, &descheduler.Prometheus{URL: at.URL}))).To(Succeed())
				Expect(at.seen(queryPath)).To(Equal(own))
				Expect(meter.Poll(ctx, withSecret(at.URL))).To(Succeed())
				Expect(at.seen(queryPath)).To(Equal("Bearer secret"))
			}
		})

		It("sends no token to a URL that only the policy names", func(ctx context.Context) {
			other := serve(httptest.NewTLSServer)
			for at, path := range map[*server]string{other: "", kube: "/elsewhere"} {
				Expect(meter.Poll(ctx, withSecret(at.URL+path))).To(MatchError(ContainSubstring("PROMETHEUS_URL")))
				Expect(at.seen(path + queryPath)).To(BeNil())

				open := needing(descheduler.PrometheusMetrics, &descheduler.Prometheus{URL: at.URL + path})
				Expect(meter.Poll(ctx, open)).To(MatchError(ContainSubstring("PROMETHEUS_URL")))
				at.answers.Store(path+queryPath, vector("a", "1"))
				Expect(meter.Poll(ctx, open)).To(Succeed())
				Expect(at.seen(path + queryPath)).To(BeEmpty())
			}
		})

		It("sends no token if no URL was set at installation", func(ctx context.Context) {
			installFor("")
			kube.answers.Store(queryPath, vector("a", "1"))
			Expect(meter.Poll(ctx, needing(descheduler.PrometheusMetrics, &descheduler.Prometheus{URL: kube.URL}))).To(Succeed())
			Expect(kube.seen(queryPath)).To(BeEmpty())
		})

		It("does not fall back on its own token if the Secret has none", func(ctx context.Context) {
			p := withSecret(kube.URL)
			kube.answers.Store(secretPath, `{"apiVersion":"v1","kind":"Secret"}`)
			Expect(meter.Poll(ctx, p)).To(MatchError(ContainSubstring("under the key prometheusAuthToken")))
			Expect(kube.seen(queryPath)).To(BeNil())
		})

		It("follows a redirect within the server, and none to another", func(ctx context.Context) {
			other := serve(httptest.NewTLSServer)
			kube.answers.Store("/moved", vector("a", "1"))
			kube.answers.Store(queryPath, kube.URL+"/moved")
			Expect(meter.Poll(ctx, withSecret(kube.URL))).To(Succeed())
			kube.answers.Store(queryPath, other.URL+queryPath)
			Expect(meter.Poll(ctx, withSecret(kube.URL))).To(MatchError(ContainSubstring("redirect to another server")))
			Expect(other.seen(queryPath)).To(BeNil())
		})
	})
})
