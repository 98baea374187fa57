package usage

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Every smoothingStep, the old value keeps this share of its weight.
const (
	smoothingShare = 0.9
	smoothingStep  = 5 * time.Second
)

// sample is the smoothed use of a node or pod.
type sample struct {
	at           time.Time
	cores, bytes float64
}

func (s sample) resources() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Round(s.cores*1000)), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(math.Round(s.bytes)), resource.BinarySI),
	}
}

// after blends a new sample with the one before, by the time between them.
func (s sample) after(old sample) sample {
	if !fresh(old.at, s.at) {
		return s
	}
	if !s.at.After(old.at) {
		return old
	}
	kept := math.Pow(smoothingShare, s.at.Sub(old.at).Seconds()/smoothingStep.Seconds())
	return sample{at: s.at, cores: kept*old.cores + (1-kept)*s.cores, bytes: kept*old.bytes + (1-kept)*s.bytes}
}

// metricsItem is a NodeMetrics, which has Usage, or a PodMetrics, which has Containers.
type metricsItem struct {
	Metadata   struct{ Namespace, Name string }
	Timestamp  time.Time
	Usage      corev1.ResourceList
	Containers []struct{ Usage corev1.ResourceList }
}

// sample is false if a figure is missing, which must not pass for an idle node.
func (item *metricsItem) sample() (sample, bool) {
	s, complete := sample{at: item.Timestamp}, true
	add := func(usage corev1.ResourceList) {
		cpu, hasCPU := usage[corev1.ResourceCPU]
		memory, hasMemory := usage[corev1.ResourceMemory]
		complete = complete && hasCPU && hasMemory
		s.cores += cpu.AsApproximateFloat64()
		s.bytes += memory.AsApproximateFloat64()
	}
	if len(item.Containers) == 0 {
		add(item.Usage)
	}
	for _, container := range item.Containers {
		add(container.Usage)
	}
	return s, complete
}

func (m *Meter) pollMetricsServer(ctx context.Context, kind string, before map[string]sample) (map[string]sample, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var list struct{ Items []metricsItem }
	text, err := m.core.RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1", kind).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	if err != nil {
		return before, fmt.Errorf("reading the usage of %s from metrics-server: %w", kind, err)
	}
	samples := make(map[string]sample, len(list.Items))
	for i := range list.Items {
		item := &list.Items[i]
		if s, ok := item.sample(); ok {
			key := strings.TrimPrefix(item.Metadata.Namespace+"/"+item.Metadata.Name, "/")
			samples[key] = s.after(before[key])
		}
	}
	return samples, nil
}
