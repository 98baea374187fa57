package metrics

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestMetrics(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Metrics")
}

var _ = DescribeTable("a request is labelled without the names in its path",
	func(method, path, want string) {
		Expect(strings.Join(requestLabels(method, path), ",")).To(Equal(want))
	},
	Entry(nil, "GET", "/api/v1/namespaces", "LIST,,v1,namespaces,"),
	Entry(nil, "GET", "/api/v1/namespaces/shop", "GET,,v1,namespaces,"),
	Entry(nil, "POST", "/api/v1/namespaces/apis/pods/web/eviction", "CREATE,,v1,pods,eviction"),
	Entry(nil, "PUT", "/proxy/apis/coordination.k8s.io/v1/namespaces/api/leases/a", "UPDATE,coordination.k8s.io,v1,leases,"),
	Entry(nil, "PATCH", "/apis/karpenter.sh/v1/nodeclaims/a/status", "PATCH,karpenter.sh,v1,nodeclaims,status"),
	Entry(nil, "GET", "/apis/apps/v1", ""),
	Entry(nil, "GET", "/version", ""),
)
