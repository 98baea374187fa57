package batcher_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/time/rate"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/batcher"
)

// These tests need the simulated time of synctest, which Ginkgo cannot run in.

// doubler returns a Batcher whose runs take a minute, and the inputs of each.
func doubler() (*batcher.Batcher[int, []int], chan []int) {
	runs := make(chan []int, 10)
	return &batcher.Batcher[int, []int]{
		Size: 3, Window: time.Second, Pace: rate.NewLimiter(rate.Every(10*time.Second), 1),
		Run: func(ctx context.Context, inputs []int) ([]int, error) {
			runs <- inputs
			select {
			case <-ctx.Done():
			case <-time.After(time.Minute):
			}
			return lo.Map(inputs, func(n, _ int) int { return 2 * n }), ctx.Err()
		},
	}, runs
}

func TestBatchesFillWhileTheyWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		b, runs := doubler()
		var calls sync.WaitGroup
		for n, key := range []string{"a", "a", "a", "b", "a", "a"} {
			calls.Go(func() {
				doubled, index := lo.Must2(b.Do(t.Context(), key, n))
				g.Expect(doubled[index]).To(Equal(2 * n))
			})
			time.Sleep(1500 * time.Millisecond)
		}
		calls.Wait()
		g.Expect([][]int{<-runs, <-runs, <-runs, <-runs}).To(Equal([][]int{{0}, {1, 2, 4}, {3}, {5}}))
	})
}

func TestACallerThatLeavesDoesNotFailTheOthers(t *testing.T) {
	for _, c := range []struct {
		patience []time.Duration
		run      []int
		errs     []error
	}{
		{[]time.Duration{time.Second / 2, time.Hour}, []int{1}, []error{context.DeadlineExceeded, nil}},
		{[]time.Duration{2 * time.Second, time.Hour}, []int{0, 1}, []error{nil, nil}},
		{[]time.Duration{2 * time.Second, 3 * time.Second}, []int{0, 1}, []error{context.Canceled, context.Canceled}},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, runs := doubler()
			errs := make([]error, len(c.patience))
			var calls sync.WaitGroup
			for n, patience := range c.patience {
				calls.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					_, _, errs[n] = b.Do(ctx, "", n)
				})
				synctest.Wait()
			}
			calls.Wait()
			NewWithT(t).Expect(<-runs).To(Equal(c.run))
			NewWithT(t).Expect(errs).To(Equal(c.errs))
		})
	}
}

func TestThrottlingStretchesTheWindowForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := doubler()
		b.MaxWindow = 5 * time.Second
		windows := lo.Map([]bool{true, true, true, false, false}, func(throttled bool, _ int) float64 {
			b.Throttled(throttled)
			began := time.Now()
			lo.Must2(b.Do(t.Context(), "", 1))
			return (time.Since(began) - time.Minute).Seconds()
		})
		NewWithT(t).Expect(windows).To(Equal([]float64{2, 4, 5, 4, 3.25}))
	})
}
