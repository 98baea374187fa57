package operator

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

func TestOperator(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Operator")
}

type closeRecorder struct {
	io.Reader
	closed bool
}

func (c *closeRecorder) Close() error {
	c.closed = true
	return nil
}

var _ = Describe("the read-only transport", func() {
	var (
		server   *httptest.Server
		received atomic.Int32
	)
	BeforeEach(func() {
		received.Store(0)
		server = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { received.Add(1) }))
		DeferCleanup(server.Close)
	})
	send := func(method string, body io.Reader) error {
		response, err := readOnly{server.Client().Transport}.RoundTrip(lo.Must(http.NewRequest(method, server.URL, body)))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}

	It("sends a read", func() {
		Expect(send(http.MethodGet, nil)).To(Succeed())
		Expect(received.Load()).To(BeEquivalentTo(1))
	})

	DescribeTable("sends no write, and closes its body", func(method string) {
		body := &closeRecorder{Reader: strings.NewReader("{}")}
		Expect(send(method, body)).To(MatchError(method + " is not sent in shadow mode"))
		Expect(send(method, nil)).NotTo(Succeed())
		Expect(body.closed).To(BeTrue())
		Expect(received.Load()).To(BeZero())
	}, Entry(nil, http.MethodPost), Entry(nil, http.MethodPut), Entry(nil, http.MethodPatch), Entry(nil, http.MethodDelete))
})

var _ = Describe("the memory limit", func() {
	const mebibyte = 1 << 20
	BeforeEach(func() {
		limit, percent := debug.SetMemoryLimit(-1), debug.SetGCPercent(100)
		DeferCleanup(func() {
			debug.SetMemoryLimit(limit)
			debug.SetGCPercent(percent)
		})
	})
	// run returns the runtime's limits while the caches fill and afterwards, and its GOGC in the end.
	run := func(limit int64) (filling, filled, percent int64) {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		limitMemory(ctx, limit, func(context.Context) bool {
			filling = debug.SetMemoryLimit(-1)
			return true
		})
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return filling, debug.SetMemoryLimit(-1), int64(sample[0].Value.Uint64())
	}

	DescribeTable("is lower while the caches fill", func(container, wantFilling, wantFilled int) {
		filling, filled, _ := run(int64(container) * mebibyte)
		Expect([]int64{filling / mebibyte, filled / mebibyte}).To(HaveExactElements(int64(wantFilling), int64(wantFilled)))
	},
		Entry("and then leaves a tenth and the program's code", 1000, 625, 852),
		Entry("but does not drop afterwards in a small container", 80, 50, 50),
	)

	It("turns GOGC off only if the heap could not double within it", func() {
		_, _, percent := run(4000 * mebibyte)
		Expect(percent).To(BeEquivalentTo(100))

		live := make([]byte, 64*mebibyte)
		runtime.GC()
		_, _, percent = run(160 * mebibyte)
		Expect(percent).To(BeEquivalentTo(-1))
		runtime.KeepAlive(live)
	})
})
