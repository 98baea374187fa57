// Package packing chooses and fills nodes at least cost. It sees only numbers:
// items of some size, the shapes of node that each may use, and the counts that
// keep items apart or level.
//
// A linear relaxation gives each item a value and the problem a floor. Nodes are
// then built one at a time for the most value per dollar, and small groups of
// them are rebuilt for as long as the work allowance lasts. The result depends
// on the problem alone, unless the context ends first.
package packing

import (
	"math"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
)

// MaxDims is the number of resources that one problem can have.
const MaxDims = 8

// Size holds whole amounts of each resource. Those past Problem.Dims are zero.
type Size [MaxDims]float64

// Problem is a set of items to pack.
type Problem struct {
	Dims   int
	Items  []Item
	Shapes []Shape
	Quotas []Quota
	// Budgets hold what is left of each limit that shapes are charged against.
	Budgets []int64
	// Stretch lets nodes be dearer if the budgets then hold more items.
	Stretch bool
	// Counters is one more than the highest Mark.Counter.
	Counters int
}

// Item is a number of equal things, each of which goes on one node whole.
type Item struct {
	Count int
	Need  Size
	// Shapes holds the shapes that the item may use, if it fits them.
	Shapes bitset.Set
	Marks  []Mark
	// Quota is a position in Problem.Quotas, or NoQuota.
	Quota int
	// Replicas is set if the copies stand in for each other, so that at equal cost
	// they should not all share a node or a zone.
	Replicas bool
}

// NoQuota is the Quota of an item that has none.
const NoQuota = -1

// NoMax is the Max of a mark that limits nothing.
const NoMax = math.MaxInt32

// Mark is an item's part in a count that each node keeps.
type Mark struct {
	Counter int32
	// Add is what each copy adds to the count.
	Add int32
	// Max is the most that the count may reach on a node with the item.
	Max int32
}

// Shape is a kind of node that can be bought, or the free room of one that exists.
type Shape struct {
	Price float64
	Room  Size
	// Existing shapes cost nothing and can be used once.
	Existing bool
	// Pool and Zone number the shape's pool and zone, from 0.
	Pool, Zone int
	// Domains holds the shape's domain for each Quota.Key, or -1 where it has none.
	Domains []int32
	// Marks are the counts that the node starts with.
	Marks   []Mark
	Charges []Charge
}

// Charge is what one node takes from a budget.
type Charge struct {
	Budget int
	Amount int64
}

// Quota keeps its items level over the domains of a key. In the end, a domain
// that received an item holds at most MaxSkew more than the emptiest one.
type Quota struct {
	Key int
	// Domains are those that the items can reach, and Counts what each starts with.
	Domains []int32
	Counts  []int32
	MaxSkew int32
	// Ceiling is the most that the emptiest domain can come to hold, given domains
	// that are out of reach. It is NoMax if there are none.
	Ceiling int32
}

// Solution is a set of filled nodes. Items that it lacks found no room.
type Solution struct {
	Bins []Bin
	// Limited is set if a budget left items without room.
	Limited bool
}

// Bin is one node and its items.
type Bin struct {
	Shape int
	Loads []Load
}

// Load is a number of copies of an item.
type Load struct {
	Item, Count int32
}

func (s *Size) fits(room *Size, dims int) bool {
	for d := range s[:dims] {
		if s[d] > room[d] {
			return false
		}
	}
	return true
}

func (s *Size) add(other *Size, times float64, dims int) {
	for d := range s[:dims] {
		s[d] += times * other[d]
	}
}

func (s *Size) dot(other *Size, dims int) (sum float64) {
	for d := range s[:dims] {
		sum += s[d] * other[d]
	}
	return sum
}
