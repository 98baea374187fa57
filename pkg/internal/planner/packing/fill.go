package packing

import (
	"math"
	"slices"
)

const (
	// windowSize is the number of items that a fill chooses among at a time.
	windowSize = 48
	// windowHead is how many of them are the first that fit; the rest are a sample.
	windowHead = 16
)

// draft is a node being filled. Its items are booked until close.
type draft struct {
	shapeID int
	shape   *Shape
	room    Size
	loads   []Load
	worth   float64
	// counts and caps hold each host count and the lowest Max on it.
	counts, caps []int32
	touched      []int32
}

// candidate is an item that may go next, with what it gains whatever the rest.
type candidate struct {
	item int32
	gain float64
}

func (s *search) open(shape int) {
	d := &s.draft
	d.shapeID, d.shape, d.room, d.loads, d.worth = shape, &s.Shapes[shape], s.Shapes[shape].Room, d.loads[:0], 0
	for _, mark := range d.shape.Marks {
		d.counts[mark.Counter] += mark.Add
		d.touched = append(d.touched, mark.Counter)
	}
}

// close gives the draft's items back and returns them as a bin, which is valid
// until the next open.
func (s *search) close() Bin {
	d := &s.draft
	for _, counter := range d.touched {
		d.counts[counter], d.caps[counter] = 0, NoMax
	}
	d.touched = d.touched[:0]
	d.loads = slices.DeleteFunc(d.loads, func(load Load) bool { return load.Count == 0 })
	for _, load := range d.loads {
		s.move(load.Item, d.shape, -load.Count)
	}
	return Bin{Shape: d.shapeID, Loads: d.loads}
}

// admits reports whether one more copy of an item that fits the room may join.
func (s *search) admits(item int32) bool {
	return s.draft.withinCaps(s.Items[item].Marks, nil) && s.left[item] > 0 && s.quotaAllows(item, s.draft.shape)
}

// withinCaps reports whether the host counts hold with marks added and freed taken away.
func (d *draft) withinCaps(marks, freed []Mark) bool {
	for _, mark := range marks {
		if d.counts[mark.Counter]+mark.Add-added(freed, mark.Counter) > min(mark.Max, d.caps[mark.Counter]) {
			return false
		}
	}
	return true
}

// put adds one copy of an item to the draft if sign is 1, and removes one if -1.
// A cap that a removed item set stays, which errs on the safe side.
func (s *search) put(item, sign int32) {
	d, source := &s.draft, &s.Items[item]
	d.room.add(&source.Need, -float64(sign), s.Dims)
	d.worth += float64(sign) * s.worth[item]
	for _, mark := range source.Marks {
		d.counts[mark.Counter] += sign * mark.Add
		d.caps[mark.Counter] = min(d.caps[mark.Counter], mark.Max)
		d.touched = append(d.touched, mark.Counter)
	}
	s.move(item, d.shape, sign)
	for i := len(d.loads) - 1; i >= 0; i-- {
		if d.loads[i].Item == item {
			d.loads[i].Count += sign
			return
		}
	}
	d.loads = append(d.loads, Load{item, sign})
}

// putUpTo adds as many of count copies as fit, and returns their number.
func (s *search) putUpTo(item, count int32) int32 {
	if !s.fitting[item].Has(s.draft.shapeID) {
		return 0
	}
	for done := range count {
		if !s.Items[item].Need.fits(&s.draft.room, s.Dims) || !s.admits(item) {
			return done
		}
		s.put(item, 1)
	}
	return count
}

// fill packs one node of a shape from the waiting items, for the most worth. The
// bin is valid until the next fill, and is not booked.
func (s *search) fill(shape int) (Bin, float64) {
	s.open(shape)
	view := s.viewOf(shape)
	sampled := s.sample(&view)
	s.first = append(s.first[:0], s.window...)
	for ; sampled; sampled = s.sample(&view) {
		s.takeFromWindow(&view, len(s.window)/2)
	}
	s.takeFromWindow(&view, 0)
	for exchanges := 0; exchanges < 3 && s.exchange(); exchanges++ {
		s.window = append(s.window[:0], s.first...)
		s.takeFromWindow(&view, 0)
	}
	return s.close(), s.draft.worth
}

// view is how the resources of a shape are weighed while it is filled.
type view struct {
	unit Size
	// weight adds up to 1, and scale turns an amount into a part of the node.
	weight, scale Size
	// spare is 1 for a resource that the shape lacks, so that it is never scarce.
	spare Size
	// price is that of the node's resources.
	price float64
}

func (s *search) viewOf(shape int) view {
	v := view{unit: s.averageUnit}
	if k := s.kindOf[shape]; k >= 0 {
		v.unit = s.prices.unit[k]
	}
	room := &s.Shapes[shape].Room
	v.price = v.unit.dot(room, s.Dims) + 1e-30
	for d := range s.Dims {
		if room[d] > 0 {
			v.weight[d], v.scale[d] = v.unit[d]*room[d]/v.price, 1/room[d]
		} else {
			v.spare[d] = 1
		}
	}
	return v
}

// sample fills the window with items that could join the draft, and reports
// whether it passed over any.
func (s *search) sample(v *view) bool {
	s.window = s.window[:0]
	urgent := s.sampleFrom(s.waiting[:s.urgent], windowSize/3, v)
	return s.sampleFrom(s.waiting[s.urgent:], windowSize, v) || urgent
}

func (s *search) sampleFrom(items []int32, size int, v *view) (skipped bool) {
	d := &s.draft
	taken, stride := 0, 1
	for at := 0; at < len(items); at++ {
		item := items[at]
		s.work++
		if s.left[item] == 0 || !s.fitting[item].Has(d.shapeID) || !s.Items[item].Need.fits(&d.room, s.Dims) || !s.admits(item) {
			continue
		}
		worth := s.worth[item]
		s.window = append(s.window, candidate{item, (1+s.style.sizeBias)*worth - s.Items[item].Need.dot(&v.unit, s.Dims)})
		if taken++; taken == size*windowHead/windowSize {
			stride = (len(items) - at) / (size - taken)
		}
		if stride > 1 {
			at += stride/2 + s.random.IntN(stride) - 1
			skipped = true
		}
	}
	return skipped && taken > 0
}

// takeFromWindow adds the best candidate again and again, until so many are left. A
// window that is only a sample is not used up.
func (s *search) takeFromWindow(v *view, left int) {
	for len(s.window) > left {
		best := s.bestCandidate(v)
		if best < 0 {
			return
		}
		item := s.window[best].item
		copies := math.Inf(1)
		for dim, need := range s.Items[item].Need[:s.Dims] {
			if need > 0 {
				copies = min(copies, s.draft.room[dim]/need)
			}
		}
		// Taking a part of what fits saves steps and leaves room to steer.
		if count := int32(max(1, min(copies/4, 1<<20))); s.putUpTo(item, count) < count || !s.admits(item) {
			s.window = slices.Delete(s.window, best, best+1)
		}
	}
}

// bestCandidate drops the candidates that no longer fit and returns the position
// of the best, or -1. It favours large items, but not those that would leave one
// resource so much scarcer than the others that the rest is stranded.
func (s *search) bestCandidate(v *view) int {
	dims, room := s.Dims, &s.draft.room
	penalty := s.style.balance * v.price
	best, bestScore, kept := -1, math.Inf(-1), s.window[:0]
	s.work += 2 * len(s.window)
	for _, c := range s.window {
		need := &s.Items[c.item].Need
		mean, scarcest := 1e-9, 1.0
		for d := range need[:dims] {
			part := (room[d]-need[d])*v.scale[d] + v.spare[d]
			mean += v.weight[d] * part
			if part < scarcest {
				scarcest = part
			}
		}
		if scarcest < 0 {
			continue
		}
		stranded := mean - scarcest
		if score := c.gain - penalty*stranded*stranded/mean; score > bestScore {
			best, bestScore = len(kept), score
		}
		kept = append(kept, c)
	}
	s.window = kept
	return best
}

// exchange swaps one item of the draft for one of more worth, if that fits.
func (s *search) exchange() bool {
	d := &s.draft
	out, in, bestGain := int32(-1), int32(-1), 1e-4*d.worth
	for _, load := range d.loads {
		if load.Count == 0 {
			continue
		}
		room, worth := d.room, s.worth[load.Item]
		room.add(&s.Items[load.Item].Need, 1, s.Dims)
		s.work += len(s.first) / 2
		for _, c := range s.first {
			gain := s.worth[c.item] - worth
			if gain > bestGain && s.left[c.item] > 0 && s.Items[c.item].Need.fits(&room, s.Dims) && s.admitsInstead(c.item, load.Item) {
				out, in, bestGain = load.Item, c.item, gain
			}
		}
	}
	if in < 0 {
		return false
	}
	s.put(out, -1)
	s.put(in, 1)
	return true
}

// admitsInstead is admits for a draft with one copy of out less.
func (s *search) admitsInstead(in, out int32) bool {
	s.work += 2
	return s.draft.withinCaps(s.Items[in].Marks, s.Items[out].Marks) && (s.Items[in].Quota == s.Items[out].Quota || s.quotaAllows(in, s.draft.shape))
}
