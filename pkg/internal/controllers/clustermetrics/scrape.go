package clustermetrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// gauge describes a family of series.
type gauge struct {
	desc   *prometheus.Desc
	labels []string
	// byName holds the positions of the labels, in the order in which they are served.
	byName []int
}

func describe(name, help string, labels ...string) *gauge {
	g := &gauge{prometheus.NewDesc(name, help, labels, nil), labels, lo.Range(len(labels))}
	slices.SortFunc(g.byName, func(i, j int) int { return cmp.Compare(labels[i], labels[j]) })
	return g
}

// scrape makes the series of one request. Labels are most of its cost, so series share
// those that are equal, and leave out the empty ones, which Prometheus takes as absent.
type scrape struct {
	samples []*sample
	pairs   map[[2]string]*dto.LabelPair
}

// send takes a value for each of the gauge's labels.
func (s *scrape) send(g *gauge, value float64, labels ...string) {
	pairs := make([]*dto.LabelPair, 0, len(labels))
	for _, i := range g.byName {
		if labels[i] == "" {
			continue
		}
		key := [2]string{g.labels[i], labels[i]}
		pair := s.pairs[key]
		if pair == nil {
			pair = &dto.LabelPair{Name: &g.labels[i], Value: new(labels[i])}
			s.pairs[key] = pair
		}
		pairs = append(pairs, pair)
	}
	s.samples = append(s.samples, &sample{g.desc, pairs, value})
}

// sample is one series of a gauge.
type sample struct {
	desc   *prometheus.Desc
	labels []*dto.LabelPair
	value  float64
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	out.Label, out.Gauge = s.labels, &dto.Gauge{Value: &s.value}
	return nil
}

// amounts holds quantities by the value of the label resource_type.
type amounts map[string]float64

func (a amounts) add(list corev1.ResourceList, sign float64) amounts {
	for name, quantity := range list {
		a[snakeCase(string(name))] += sign * quantity.AsApproximateFloat64()
	}
	return a
}

func (a amounts) send(out *scrape, g *gauge, labels ...string) {
	for name, value := range a {
		out.send(g, value, append(slices.Clip(labels), name)...)
	}
}
