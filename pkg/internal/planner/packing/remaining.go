package packing

import "slices"

// remaining is what a set of bins leaves: items, quota and budget.
type remaining struct {
	*model
	left    []int32
	levels  []level
	budgets []int64
	// spend is the price of the bins in each zone.
	spend []float64
}

// level is the state of a quota.
type level struct {
	*Quota
	counts []int32
	// left is the number of the quota's items that have no bin.
	left int32
}

func newRemaining(m *model) remaining {
	r := remaining{
		model: m, left: make([]int32, len(m.Items)), levels: make([]level, len(m.Quotas)),
		budgets: slices.Clone(m.Budgets), spend: make([]float64, m.zones),
	}
	for q := range m.Quotas {
		r.levels[q] = level{Quota: &m.Quotas[q], counts: slices.Clone(m.Quotas[q].Counts)}
	}
	for i := range m.Items {
		if !m.fitting[i].Empty() {
			r.release(int32(i), int32(m.Items[i].Count))
		}
	}
	return r
}

// release changes the number of an item's copies that wait for a bin.
func (r *remaining) release(item, count int32) {
	r.left[item] += count
	if q := r.Items[item].Quota; q != NoQuota {
		r.levels[q].left += count
	}
}

// move puts count copies of an item on a shape, or takes them off if negative.
func (r *remaining) move(item int32, shape *Shape, count int32) {
	r.release(item, -count)
	if q := r.Items[item].Quota; q != NoQuota {
		level := &r.levels[q]
		if at := slices.Index(level.Domains, shape.Domains[level.Key]); at >= 0 {
			level.counts[at] += count
		}
	}
}

// book adds bins if sign is 1, and removes them if sign is -1.
func (r *remaining) book(sign int32, bins ...Bin) {
	for _, bin := range bins {
		shape := &r.Shapes[bin.Shape]
		for _, load := range bin.Loads {
			r.move(load.Item, shape, sign*load.Count)
		}
		for _, charge := range shape.Charges {
			r.budgets[charge.Budget] -= int64(sign) * charge.Amount
		}
		r.spend[shape.Zone] += float64(sign) * shape.Price
	}
}

func (r *remaining) affords(shape *Shape) bool {
	return !slices.ContainsFunc(shape.Charges, func(charge Charge) bool { return charge.Amount > r.budgets[charge.Budget] })
}

// quotaAllows reports whether one more copy of an item may go on shape.
func (r *remaining) quotaAllows(item int32, shape *Shape) bool {
	q := r.Items[item].Quota
	return q == NoQuota || r.levels[q].allows(shape.Domains[r.levels[q].Key])
}

// allows reports whether, with one more item in domain, the items that are left
// could still bring the other domains close enough. That lets nodes be filled in
// any order.
func (v *level) allows(domain int32) bool {
	at := slices.Index(v.Domains, domain)
	if at < 0 {
		return true
	}
	highest := v.counts[at] + 1
	for i, count := range v.counts {
		if count > v.Counts[i] {
			highest = max(highest, count)
		}
	}
	lowest := highest - v.MaxSkew
	missing := int32(0)
	for i, count := range v.counts {
		if i == at {
			count++
		}
		missing += max(0, lowest-count)
	}
	return lowest <= v.Ceiling && missing < v.left
}
