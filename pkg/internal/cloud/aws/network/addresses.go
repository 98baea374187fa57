package network

import (
	"maps"
	"sync"
	"time"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// maxAge is how long a count is believed. It is renewed every minute while EC2 answers.
const maxAge = 10 * time.Minute

// Addresses tracks the free addresses of subnets. Its zero value is ready for use.
type Addresses struct {
	mu   sync.Mutex
	byID map[string]catalog.Subnet
}

// Record keeps the counts that are newer than those it has, and forgets stale ones.
func (a *Addresses) Record(counts []catalog.Subnet, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byID == nil {
		a.byID = map[string]catalog.Subnet{}
	}
	maps.DeleteFunc(a.byID, func(_ string, count catalog.Subnet) bool { return now.Sub(count.CountedAt) > maxAge })
	for _, count := range counts {
		if !count.CountedAt.Before(a.byID[count.ID].CountedAt) {
			a.byID[count.ID] = count
		}
	}
}

// Of returns the counts of subnets, or nil if one of them has no recent count.
func (a *Addresses) Of(subnets []awsv1.Subnet, now time.Time) []catalog.Subnet {
	a.mu.Lock()
	defer a.mu.Unlock()
	var counts []catalog.Subnet
	for _, subnet := range subnets {
		count, known := a.byID[subnet.ID]
		if !known || now.Sub(count.CountedAt) > maxAge {
			return nil
		}
		counts = append(counts, count)
	}
	return counts
}
