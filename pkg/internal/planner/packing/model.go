package packing

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
)

// model is a Problem with its indexes. It does not change during a search.
type model struct {
	*Problem
	// fitting holds, for each item, the shapes that it may use and fits alone.
	// Items whose shapes are of the same kinds have the same reach.
	fitting []bitset.Set
	reach   []int
	// reachKinds holds the kinds of each reach.
	reachKinds [][]int32

	kinds []kind
	// kindOf is -1 for an existing shape.
	kindOf []int
	// forSale holds the shapes that a search tries, cheapest first. Of shapes that
	// differ in nothing but zone it has one.
	forSale  []int
	existing []int
	zones    int
	// dearest is the highest price for sale.
	dearest float64
}

// kind is the shapes that have one pool, price and room.
type kind struct {
	price  float64
	room   Size
	shapes []int
}

func newModel(problem *Problem) *model {
	m := &model{Problem: problem, kindOf: make([]int, len(problem.Shapes))}
	m.findKinds()
	m.findReaches()
	return m
}

func (m *model) findKinds() {
	type identity struct {
		pool  int
		price float64
		room  Size
	}
	known := map[identity]int{}
	for s := range m.Shapes {
		shape := &m.Shapes[s]
		m.zones = max(m.zones, shape.Zone+1)
		if shape.Existing {
			m.kindOf[s] = -1
			m.existing = append(m.existing, s)
			continue
		}
		id := identity{shape.Pool, shape.Price, shape.Room}
		k, ok := known[id]
		if !ok {
			k = len(m.kinds)
			known[id] = k
			m.kinds = append(m.kinds, kind{price: shape.Price, room: shape.Room})
		}
		m.kindOf[s] = k
		m.kinds[k].shapes = append(m.kinds[k].shapes, s)
		m.dearest = max(m.dearest, shape.Price)
	}
}

func (m *model) findReaches() {
	m.fitting, m.reach = make([]bitset.Set, len(m.Items)), make([]int, len(m.Items))
	known := map[string]int{}
	var reachOf []int
	var reaches []bitset.Set
	var key []byte
	fitting := bitset.New(len(m.Shapes))
	for i := range m.Items {
		item := &m.Items[i]
		clear(fitting)
		for s := range item.Shapes.All() {
			if shape := &m.Shapes[s]; item.Need.fits(&shape.Room, m.Dims) && compatible(item.Marks, shape.Marks) {
				fitting.Add(s)
			}
		}
		key = fitting.AppendKey(key[:0])
		r, ok := known[string(key)]
		if !ok {
			r = len(reaches)
			known[string(key)] = r
			reaches = append(reaches, slices.Clone(fitting))
			reachOf = append(reachOf, m.reachOf(fitting))
		}
		m.fitting[i], m.reach[i] = reaches[r], reachOf[r]
	}

	for _, k := range m.kinds {
		for i, s := range k.shapes {
			if !slices.ContainsFunc(k.shapes[:i], func(other int) bool { return m.interchangeable(s, other, reaches) }) {
				m.forSale = append(m.forSale, s)
			}
		}
	}
	slices.SortStableFunc(m.forSale, func(a, b int) int { return cmp.Compare(m.Shapes[a].Price, m.Shapes[b].Price) })
}

func (m *model) reachOf(shapes bitset.Set) int {
	var kinds []int32
	for k := range m.kinds {
		if slices.ContainsFunc(m.kinds[k].shapes, shapes.Has) {
			kinds = append(kinds, int32(k))
		}
	}
	if at := slices.IndexFunc(m.reachKinds, func(known []int32) bool { return slices.Equal(known, kinds) }); at >= 0 {
		return at
	}
	m.reachKinds = append(m.reachKinds, kinds)
	return len(m.reachKinds) - 1
}

// interchangeable reports whether no item can tell two shapes of one kind apart.
func (m *model) interchangeable(a, b int, reaches []bitset.Set) bool {
	x, y := &m.Shapes[a], &m.Shapes[b]
	return slices.Equal(x.Domains, y.Domains) && slices.Equal(x.Marks, y.Marks) && slices.Equal(x.Charges, y.Charges) &&
		!slices.ContainsFunc(reaches, func(reach bitset.Set) bool { return reach.Has(a) != reach.Has(b) })
}

// compatible reports whether one copy of an item may join a node's first counts.
func compatible(item, node []Mark) bool {
	return !slices.ContainsFunc(item, func(mark Mark) bool { return mark.Add+added(node, mark.Counter) > mark.Max })
}

// added returns what marks add to a counter.
func added(marks []Mark, counter int32) (sum int32) {
	for _, mark := range marks {
		if mark.Counter == counter {
			sum += mark.Add
		}
	}
	return sum
}

func (m *model) needOf(loads []Load) (need Size) {
	for _, load := range loads {
		need.add(&m.Items[load.Item].Need, float64(load.Count), m.Dims)
	}
	return need
}

func (m *model) cost(bins []Bin) float64 {
	return lo.SumBy(bins, func(bin Bin) float64 { return m.Shapes[bin.Shape].Price })
}
