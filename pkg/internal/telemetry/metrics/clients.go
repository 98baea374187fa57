package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Karpenter's metrics of what is asked of AWS.
var (
	LaunchFailures      = counter("karpenter_cloudprovider_instance_launch_failures_total", "Refusals by EC2 to launch an offering.", "zone", "zone_id", "capacity_type", "reason")
	TerminationFailures = counter("karpenter_cloudprovider_instance_termination_failures_total", "Failed attempts to terminate an instance.", "zone", "zone_id")
	BatchSize           = histogram("karpenter_cloudprovider_batcher_batch_size", "Inputs in a batch of calls to EC2.", []float64{1, 2, 5, 10, 20, 50, 100, 200}, "batcher")
	BatchSeconds        = histogram("karpenter_cloudprovider_batcher_batch_time_seconds", "Time for which a batch of calls to EC2 was open.", callBuckets, "batcher")

	AWSRequests       = counter("aws_sdk_go_request_total", "Calls to AWS.", "service", "action", "code")
	AWSRequestSeconds = histogram("aws_sdk_go_request_duration_seconds", "Time that a call to AWS took, with its retries.", callBuckets, "service", "action", "code")
	AWSRetries        = histogram("aws_sdk_go_request_retry_count", "Retries of a call to AWS.", []float64{0, 1, 2, 3, 5, 10}, "service", "action", "code")
	AWSAttempts       = counter("aws_sdk_go_request_attempt_total", "Attempts at calls to AWS.", "service", "action", "code")
	AWSAttemptSeconds = histogram("aws_sdk_go_request_attempt_duration_seconds", "Time that an attempt at a call to AWS took.", callBuckets, "service", "action", "code")
)

var (
	kubeRequests = counter("client_go_request_total", "Requests to the API server.", "code", "method")
	kubeSeconds  = histogram("client_go_request_duration_seconds", "Time until the API server began to answer.", callBuckets, "verb", "group", "version", "kind", "subresource")
)

// MeasuredTransport counts and times the requests to an API server.
func MeasuredTransport(next http.RoundTripper) http.RoundTripper { return measuredTransport{next} }

type measuredTransport struct{ next http.RoundTripper }

func (t measuredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := t.next.RoundTrip(request)
	code := "<error>"
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	kubeRequests.WithLabelValues(code, request.Method).Inc()
	if labels := requestLabels(request.Method, request.URL.Path); labels != nil {
		kubeSeconds.WithLabelValues(labels...).Observe(time.Since(start).Seconds())
	}
	return response, err
}

// requestLabels returns nil for a path that names no resource. It leaves out the
// names of namespaces and objects, which have no bound.
func requestLabels(method, path string) []string {
	parts, group := strings.Split(path, "/"), ""
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	if root >= 0 && parts[root] == "apis" && root+1 < len(parts) {
		root, group = root+1, parts[root+1]
	}
	if root < 0 || root+2 >= len(parts) {
		return nil
	}
	version, parts := parts[root+1], parts[root+2:]
	if len(parts) > 2 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	verb, subresource := method, ""
	switch {
	case method == http.MethodGet && len(parts) == 1:
		verb = "LIST"
	case method == http.MethodPost:
		verb = "CREATE"
	case method == http.MethodPut:
		verb = "UPDATE"
	}
	if len(parts) > 2 {
		subresource = parts[2]
	}
	return []string{verb, group, version, parts[0], subresource}
}
