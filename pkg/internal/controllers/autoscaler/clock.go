package autoscaler

import (
	"time"

	"k8s.io/utils/clock"
)

// Clock is the time within a Step: the one that it was given, plus what its work has
// taken so far. The inner clock only measures that. With one that stands still, work
// takes no time, and equal calls of Step decide alike.
type Clock struct {
	clock.Clock
	given, began time.Time
}

func (c *Clock) set(now time.Time) { c.given, c.began = now, c.Clock.Now() }

// Now returns the time within the present Step.
func (c *Clock) Now() time.Time { return c.given.Add(c.Clock.Since(c.began)) }

// Since returns the time from t to Now.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
