package nodeclass

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	mebi = 1 << 20
	gibi = 1 << 30
)

// reservable are the resources of which the kubelet keeps a part from pods.
// Amounts of CPU are in millicores here, and the others in bytes.
var reservable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

var evictionSignals = map[corev1.ResourceName]string{
	corev1.ResourceMemory:           "memory.available",
	corev1.ResourceEphemeralStorage: "nodefs.available",
}

// kubelet holds the settings that a class gives, without defaults.
type kubelet struct {
	maxPods                      *int32
	podsPerCore                  int64
	kubeReserved, systemReserved map[corev1.ResourceName]int64
	evictionHard                 map[corev1.ResourceName]threshold
}

// threshold is an amount, or a percentage of capacity.
type threshold struct {
	amount  int64
	percent float64
}

var defaultEviction = map[corev1.ResourceName]threshold{
	corev1.ResourceMemory:           {amount: 100 * mebi},
	corev1.ResourceEphemeralStorage: {percent: 10},
}

func parseKubelet(config *awsv1.KubeletConfiguration) (kubelet, error) {
	if config == nil {
		return kubelet{}, nil
	}
	k := kubelet{maxPods: config.MaxPods, podsPerCore: int64(lo.FromPtr(config.PodsPerCore)), evictionHard: map[corev1.ResourceName]threshold{}}
	if k.podsPerCore < 0 || lo.FromPtr(k.maxPods) < 0 {
		return k, errors.New("spec.kubelet.maxPods and podsPerCore cannot be negative")
	}
	var err error
	if k.kubeReserved, err = parseReserved("kubeReserved", config.KubeReserved); err != nil {
		return k, err
	}
	if k.systemReserved, err = parseReserved("systemReserved", config.SystemReserved); err != nil {
		return k, err
	}
	for _, name := range reservable {
		signal, evicts := evictionSignals[name]
		if text, set := config.EvictionHard[signal]; evicts && set {
			if k.evictionHard[name], err = parseThreshold(text); err != nil {
				return k, fmt.Errorf("spec.kubelet.evictionHard[%s]: %w", signal, err)
			}
		}
	}
	return k, nil
}

func parseReserved(field string, texts map[string]string) (map[corev1.ResourceName]int64, error) {
	amounts := map[corev1.ResourceName]int64{}
	for _, name := range reservable {
		if text, ok := texts[string(name)]; ok {
			quantity, err := catalog.ParseQuantity(text)
			if err != nil {
				return nil, fmt.Errorf("spec.kubelet.%s.%s: %w", field, name, err)
			}
			amounts[name] = amountOf(name, quantity)
		}
	}
	return amounts, nil
}

func parseThreshold(text string) (threshold, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	if !isPercent {
		quantity, err := catalog.ParseQuantity(text)
		return threshold{amount: quantity.Value()}, err
	}
	percent, err := strconv.ParseFloat(digits, 64)
	if err != nil || math.IsNaN(percent) || percent < 0 || percent > 100 {
		return threshold{}, fmt.Errorf("%.40q is not a percentage; write one from 0%% to 100%%", text)
	}
	if percent == 100 { // The kubelet takes this as no threshold.
		return threshold{}, nil
	}
	return threshold{percent: percent}, nil
}

// sets reports whether the class changes how much of a resource is held back.
func (k kubelet) sets(name corev1.ResourceName) bool {
	return lo.HasKey(k.kubeReserved, name) || lo.HasKey(k.systemReserved, name) || lo.HasKey(k.evictionHard, name)
}

// allocatable returns what is left for pods of a reservable resource, on a node
// that reserves memory for the given number of pods.
func (k kubelet) allocatable(name corev1.ResourceName, capacity resource.Quantity, pods int64) resource.Quantity {
	total := amountOf(name, capacity)
	reserved := lo.ValueOr(k.kubeReserved, name, defaultKubeReserved(name, total, pods))
	return quantityOf(name, max(0, k.beforeKubeReserved(name, total)-reserved))
}

// beforeKubeReserved returns what system-reserved and the hard eviction threshold leave.
func (k kubelet) beforeKubeReserved(name corev1.ResourceName, total int64) int64 {
	eviction := lo.ValueOr(k.evictionHard, name, defaultEviction[name])
	left := total
	for _, part := range []int64{k.systemReserved[name], eviction.amount, int64(math.Ceil(float64(total) * eviction.percent / 100))} {
		left = max(0, left-part)
	}
	return left
}

// Reserved holds kube-reserved amounts as a kubelet is given them. Any may be empty.
type Reserved struct{ CPU, Memory, Storage string }

// DisplacedReserved returns the defaults that the plan of a type counts on, and that
// its image would drop because the class's kubeReserved names other resources. t must
// come from FromFacts for the class.
func DisplacedReserved(class *awsv1.EC2NodeClass, t *catalog.InstanceType) Reserved {
	c, err := parseClass(class)
	if err != nil || !c.family.takesFlags || class.Spec.Kubelet == nil || len(class.Spec.Kubelet.KubeReserved) == 0 {
		return Reserved{}
	}
	planned := func(name corev1.ResourceName) string {
		if _, given := c.kubelet.kubeReserved[name]; given {
			return ""
		}
		amount := c.kubelet.beforeKubeReserved(name, amountOf(name, t.Capacity[name])) - amountOf(name, t.Allocatable[name])
		return new(quantityOf(name, amount)).String()
	}
	return Reserved{planned(corev1.ResourceCPU), planned(corev1.ResourceMemory), planned(corev1.ResourceEphemeralStorage)}
}

func quantityOf(name corev1.ResourceName, amount int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return *resource.NewQuantity(amount, resource.BinarySI)
}

func defaultKubeReserved(name corev1.ResourceName, capacity, pods int64) int64 {
	switch name {
	case corev1.ResourceCPU:
		within := func(from, to int64) int64 { return max(0, min(capacity, to)-from) }
		return within(0, 1000)*6/100 + within(1000, 2000)/100 + within(2000, 4000)/200 + within(4000, capacity)/400
	case corev1.ResourceMemory:
		return (255 + 11*min(pods, math.MaxInt32)) * mebi
	default:
		return gibi
	}
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}
