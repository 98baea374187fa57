package clustermetrics

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

func TestObserving(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Observing")
}

var _ = It("serves labels by name, and leaves out the empty ones", func() {
	seats := describe("seats", "Seats of a node.", "zone", "name", "rack")
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		all := &scrape{pairs: map[[2]string]*dto.LabelPair{}}
		all.send(seats, 1, "a", "a", "")
		all.send(seats, 2, "a", "b", "top")
		for _, sample := range all.samples {
			out <- sample
		}
	}))
	families, err := registry.Gather()
	Expect(err).NotTo(HaveOccurred())

	var text strings.Builder
	Expect(expfmt.MetricFamilyToText(&text, families[0])).Error().NotTo(HaveOccurred())
	Expect(strings.Split(text.String(), "\n")).To(ContainElements(`seats{name="a",zone="a"} 1`, `seats{name="b",rack="top",zone="a"} 2`))
})
