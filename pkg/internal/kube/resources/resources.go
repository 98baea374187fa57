// Package resources holds amounts of node resources as vectors, so that fitting
// a pod needs no map lookup.
package resources

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Positions that are the same in every Schema.
const (
	CPU = iota
	Memory
	Pods
)

// Unlimited is the largest amount. It is more than any machine has, and small
// enough that the requests of thousands of pods add up without overflow.
const Unlimited int64 = 1 << 50

// Schema lists the resources of a Vector in order.
type Schema []corev1.ResourceName

// NewSchema returns CPU, memory and pods, then the other names in sorted order.
func NewSchema(names []corev1.ResourceName) Schema {
	return lo.Uniq(append(Schema{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}, slices.Sorted(slices.Values(names))...))
}

// Vector converts list, dropping resources that the schema does not have.
func (s Schema) Vector(list corev1.ResourceList) Vector {
	vector := make(Vector, len(s))
	for i, name := range s {
		vector[i] = Amount(name, list[name])
	}
	return vector
}

// Amount is a quantity in kube-scheduler's units, rounded up: millicores for
// CPU and whole units otherwise. It lies between 0 and Unlimited.
func Amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	switch approximate := quantity.AsApproximateFloat64(); {
	case approximate <= 0:
		return 0
	case approximate >= float64(Unlimited):
		return Unlimited
	case name == corev1.ResourceCPU:
		return min(quantity.MilliValue(), Unlimited)
	default:
		return quantity.Value()
	}
}

// Quantity is the inverse of Amount, in the format that people use for name.
func Quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case amount >= 1<<20 && amount%1024 == 0:
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

// Vector holds one amount for each resource of a Schema.
type Vector []int64

// Add adds other to v.
func (v Vector) Add(other Vector) {
	for i, amount := range other {
		v[i] += amount
	}
}

// Sub subtracts other from v, which may go below zero.
func (v Vector) Sub(other Vector) {
	for i, amount := range other {
		v[i] -= amount
	}
}

// Short returns the first resource that v asks for and room lacks, or -1. As in
// kube-scheduler, a zero request fits even where room is overcommitted.
func (v Vector) Short(room Vector) int {
	for i, amount := range v {
		if amount > room[i] && amount > 0 {
			return i
		}
	}
	return -1
}

// Fits reports whether room has everything that v asks for.
func (v Vector) Fits(room Vector) bool { return v.Short(room) < 0 }

// Size ranks requests by their CPU or their memory, whichever is more of a
// general-purpose instance.
func (v Vector) Size() int64 {
	const bytesPerMilliCPU = 4 << 20
	return max(v[CPU], v[Memory]/bytesPerMilliCPU)
}
