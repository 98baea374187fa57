package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// maxFileBytes is the size of the largest catalog file that is read.
const maxFileBytes = 64 << 20

// ReadFile reads a catalog file. See Read.
func ReadFile(path string) ([]*InstanceType, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	defer func() { _ = file.Close() }()
	types, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	return types, nil
}

// Read decodes and checks a JSON catalog, {"instanceTypes": [...]}, as strict.Text
// reads it. It returns the types sorted by name, each with its instance-type label.
// Unknown fields are ignored, so that a later release's file can be read.
func Read(r io.Reader) ([]*InstanceType, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is over the limit of %d MiB; keep one region in a file", maxFileBytes>>20)
	}
	if data, err = strict.Text(data); err != nil {
		return nil, err
	}
	var file struct {
		InstanceTypes []fileType `json:"instanceTypes"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, describeJSONError(data, err)
	}
	if len(file.InstanceTypes) == 0 {
		return nil, errors.New("instanceTypes is missing or empty; list at least one instance type")
	}

	types := make([]*InstanceType, len(file.InstanceTypes))
	seen := make(map[string]bool, len(types))
	for i, entry := range file.InstanceTypes {
		if entry.Name == "" {
			return nil, fmt.Errorf("instanceTypes[%d] has no name; give it one, such as \"m5.large\"", i)
		}
		if seen[entry.Name] {
			return nil, fmt.Errorf("instance type %q is listed twice; put all its offerings in one entry", entry.Name)
		}
		seen[entry.Name] = true
		if types[i], err = entry.convert(); err != nil {
			return nil, fmt.Errorf("instance type %q: %w", entry.Name, err)
		}
	}
	slices.SortFunc(types, func(a, b *InstanceType) int { return strings.Compare(a.Name, b.Name) })
	return types, nil
}

// Write encodes types as the file that Read decodes, with one type on each line.
func Write(w io.Writer, types []*InstanceType) error {
	text := []byte(`{"instanceTypes": [`)
	for i, kind := range types {
		line, err := json.Marshal(kind)
		if err != nil {
			return err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(text, '\n'), line...)
	}
	_, err := w.Write(append(text, "\n]}\n"...))
	return err
}

func describeJSONError(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not valid JSON: %w", line(syntax.Offset), err)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	if mismatch.Field == "" {
		return fmt.Errorf(`the file holds a JSON %s; write an object, {"instanceTypes": [...]}`, mismatch.Value)
	}
	return fmt.Errorf("line %d: %s cannot be a JSON %s; labels and names are strings, prices are numbers and offerings are a list",
		line(mismatch.Offset), mismatch.Field, mismatch.Value)
}

// fileType is an InstanceType before it has been checked.
type fileType struct {
	Name        string              `json:"name"`
	Labels      map[string]string   `json:"labels"`
	Capacity    fileResources       `json:"capacity"`
	Allocatable fileResources       `json:"allocatable"`
	Offerings   []fileOffering      `json:"offerings"`
	Choices     map[string][]string `json:"choices"`
}

type fileResources map[corev1.ResourceName]json.RawMessage

type fileOffering struct {
	Offering
	// Price hides the field of Offering, to tell a missing price from a free one.
	Price *float64 `json:"price"`
}

func (t fileType) convert() (*InstanceType, error) {
	result := &InstanceType{Name: t.Name, Labels: map[string]string{}, Choices: t.Choices}
	for _, key := range slices.Sorted(maps.Keys(t.Choices)) {
		if n := len(t.Choices[key]); n == 0 || n > maxChoiceValues || len(t.Choices) > maxChoices {
			return nil, fmt.Errorf("choices.%s is out of range; list at most %d labels, each with 1 to %d values", key, maxChoices, maxChoiceValues)
		}
	}
	for key, value := range t.Labels {
		// A label's current key wins over its alias. The zone is not a type's to give.
		if current := requirements.Normalize(key); current == key || current == corev1.LabelTopologyZone {
			result.Labels[key] = value
		} else {
			result.Labels[current] = lo.ValueOr(t.Labels, current, value)
		}
	}
	if label, ok := result.Labels[corev1.LabelInstanceTypeStable]; ok && label != t.Name {
		return nil, fmt.Errorf("the label %s is %q; make it equal to the name", corev1.LabelInstanceTypeStable, label)
	}
	result.Labels[corev1.LabelInstanceTypeStable] = t.Name

	var err error
	if result.Capacity, err = t.Capacity.convert("capacity"); err != nil {
		return nil, err
	}
	if result.Allocatable, err = t.Allocatable.convert("allocatable"); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(result.Allocatable)) {
		allocatable := result.Allocatable[name]
		if capacity, ok := result.Capacity[name]; !ok {
			result.Capacity[name] = allocatable
		} else if allocatable.Cmp(capacity) > 0 {
			return nil, fmt.Errorf("allocatable.%s is %s, which is more than its capacity of %s; lower it", name, &allocatable, &capacity)
		}
	}
	result.Offerings, err = convertOfferings(t.Offerings)
	return result, err
}

func (r fileResources) convert(field string) (corev1.ResourceList, error) {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
		if _, ok := r[name]; !ok {
			return nil, fmt.Errorf("%s.%s is missing; give at least cpu, memory and pods", field, name)
		}
	}
	list := make(corev1.ResourceList, len(r))
	for _, name := range slices.Sorted(maps.Keys(r)) {
		quantity, err := ParseQuantity(string(bytes.Trim(r[name], `"`)))
		if err != nil {
			return nil, fmt.Errorf("%s.%s: %w", field, name, err)
		}
		list[name] = quantity
	}
	return list, nil
}

// A plan weighs every combination of a type's choices.
const maxChoices, maxChoiceValues = 3, 8

// MaxPrice keeps sums of prices finite and exact enough to compare.
const MaxPrice = 1e9

func convertOfferings(listed []fileOffering) ([]Offering, error) {
	offerings := make([]Offering, len(listed))
	seen := make(map[[3]string]bool, len(listed))
	for i, o := range listed {
		key := [3]string{o.Zone, o.CapacityType, o.Reservation.ID}
		switch {
		case o.Zone == "":
			return nil, fmt.Errorf(`offerings[%d].zone is missing; name one, such as "us-west-2a"`, i)
		case o.CapacityType != OnDemand && o.CapacityType != Spot && o.CapacityType != Reserved:
			return nil, fmt.Errorf("offerings[%d].capacityType is %q; use %s, %s or %s", i, o.CapacityType, OnDemand, Spot, Reserved)
		case o.Price == nil || *o.Price < 0 || *o.Price > MaxPrice:
			return nil, fmt.Errorf("offerings[%d].price is missing or out of range; give the price of an hour, from 0 to %g", i, MaxPrice)
		case o.Reservation != (Reservation{}) && (o.CapacityType != Reserved || o.Reservation.ID == "" || o.Reservation.Available < 0):
			return nil, fmt.Errorf("offerings[%d].reservation needs an id, an available count of 0 or more, and the capacityType %s", i, Reserved)
		case seen[key]:
			return nil, fmt.Errorf("offerings[%d] repeats %s in %s; remove one of the two", i, o.CapacityType, o.Zone)
		}
		seen[key] = true
		offerings[i] = o.Offering
		offerings[i].Price = *o.Price
	}
	return offerings, nil
}
