package usage

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

const (
	// tokenKey is the key of the Secret that the descheduler reads.
	tokenKey       = "prometheusAuthToken"
	maxAnswerBytes = 32 << 20
)

type answer struct {
	at     time.Time
	byNode map[string]float64
}

func (m *Meter) pollPrometheus(ctx context.Context, server descheduler.Prometheus, queries []string, before map[string]answer) (map[string]answer, error) {
	answers := lo.PickByKeys(before, queries)
	client, err := m.connect(ctx, server)
	if err != nil {
		return answers, fmt.Errorf("connecting to Prometheus: %w", err)
	}
	var errs []error
	for _, query := range queries {
		byNode, err := ask(ctx, client, query)
		if byNode != nil {
			answers[query] = answer{at: m.clock.Now(), byNode: byNode}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("asking Prometheus for %q: %w", query, err))
		}
	}
	if len(errs) > 0 && !m.trusts(server) {
		errs = append(errs, fmt.Errorf("no token was sent; if %s needs one, set PROMETHEUS_URL to that URL", server.URL))
	}
	return answers, errors.Join(errs...)
}

// trusts reports whether a server is the one that was set at installation. Editing the policy
// takes fewer rights than a token gives. The path counts, as it can lead to another backend.
func (m *Meter) trusts(server descheduler.Prometheus) bool {
	return strings.TrimSuffix(server.URL, "/") == strings.TrimSuffix(m.trusted, "/")
}

// ask returns the usable part of an answer, even beside an error about the rest.
func ask(ctx context.Context, client prometheusv1.API, query string) (map[string]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, _, _, err := client.Query(ctx, query, time.Time{})
	if err != nil {
		return nil, err
	}
	vector, ok := value.(model.Vector)
	if !ok || len(vector) == 0 {
		return map[string]float64{}, errors.New("the answer must have one value for each node, with the node's name in the label instance")
	}
	byNode, seen := map[string]float64{}, map[string]int{}
	for _, series := range vector {
		node, share := string(series.Metric[model.InstanceLabel]), float64(series.Value)
		seen[node]++
		switch {
		case node == "":
			err = errors.New("a series lacks the label instance, which must hold the node's name")
		case seen[node] > 1:
			err = fmt.Errorf("%s has several values; aggregate them by (instance)", node)
		case series.Histogram == nil && share >= 0 && share <= 1:
			byNode[node] = share
		default:
			err = fmt.Errorf("%s has the value %v, but it must be from 0 to 1", node, share)
		}
	}
	maps.DeleteFunc(byNode, func(node string, _ float64) bool { return seen[node] > 1 })
	return byNode, err
}

func (m *Meter) connect(ctx context.Context, server descheduler.Prometheus) (prometheusv1.API, error) {
	origin, err := url.Parse(server.URL)
	if err != nil {
		return nil, err
	}
	token, err := m.token(ctx, server, origin)
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.Config{Address: server.URL, RoundTripper: &confined{origin: origin, token: token, next: m.transport}})
	if err != nil {
		return nil, err
	}
	return prometheusv1.NewAPI(client), nil
}

// token is read for each poll, as both kinds are rotated. It may be empty.
func (m *Meter) token(ctx context.Context, server descheduler.Prometheus, origin *url.URL) (string, error) {
	switch {
	case server.SecretName != "" && !m.trusts(server):
		return "", fmt.Errorf("the token in the Secret %s/%s goes only to PROMETHEUS_URL; set that to %s, or remove authToken from the policy",
			server.SecretNamespace, server.SecretName, server.URL)
	case server.SecretName != "":
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		secret, err := m.core.Secrets(server.SecretNamespace).Get(ctx, server.SecretName, metav1.GetOptions{})
		if err != nil {
			return "", fmt.Errorf("reading the token: %w", err)
		}
		if token := strings.TrimSpace(string(secret.Data[tokenKey])); token != "" {
			return token, nil
		}
		return "", fmt.Errorf("the Secret %s/%s needs the token under the key %s", server.SecretNamespace, server.SecretName, tokenKey)
	case origin.Scheme != "https" || !m.trusts(server):
		// The controller's own token can delete nodes, so it never travels in the clear.
		return "", nil
	case m.kube.BearerTokenFile != "":
		token, err := os.ReadFile(m.kube.BearerTokenFile)
		return strings.TrimSpace(string(token)), err
	default:
		return m.kube.BearerToken, nil
	}
}

// confined sends requests, with the token, to one scheme, host and port only.
type confined struct {
	origin *url.URL
	token  string
	next   http.RoundTripper
}

func (c *confined) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != c.origin.Scheme || request.URL.Host != c.origin.Host {
		return nil, errors.New("a redirect to another server is not followed; put that server's URL in the policy")
	}
	if c.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// newTransport trusts the system's authorities and the cluster's. One that cannot
// be read shows as a certificate error, if Prometheus turns out to need it.
func newTransport(kube *rest.Config) http.RoundTripper {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(kube.CAData)
	if pem, err := os.ReadFile(kube.CAFile); err == nil {
		roots.AppendCertsFromPEM(pem)
	}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 4 * Interval, TLSHandshakeTimeout: timeout,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
	}
}
