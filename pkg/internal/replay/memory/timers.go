// Package memory is an API server, informers and a runtime for controllers that all live in
// one goroutine, on a virtual clock. A write reaches every cache and handler before it returns.
package memory

import (
	"container/heap"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

// Timers is a virtual clock, and what is due at which time.
type Timers struct {
	*clocktesting.FakeClock
	queue  timerQueue
	byName map[string]*timer
}

type timer struct {
	at   time.Time
	name string
	run  func()
	// position is that in the queue.
	position int
}

// NewTimers returns a clock that stands at start.
func NewTimers(start time.Time) *Timers {
	return &Timers{FakeClock: clocktesting.NewFakeClock(start), byName: map[string]*timer{}}
}

// In has run called after a wait. Of two timers with one name, only the earlier is kept. Those
// of one instant go by name, so that the order in which they were set does not matter.
func (t *Timers) In(wait time.Duration, name string, run func()) {
	at := t.Now().Add(max(wait, 0))
	if set := t.byName[name]; set == nil {
		t.byName[name] = &timer{at: at, name: name, run: run}
		heap.Push(&t.queue, t.byName[name])
	} else if at.Before(set.at) {
		set.at, set.run = at, run
		heap.Fix(&t.queue, set.position)
	}
}

// Next moves the clock to the next timer and runs it. If none is due by end, it moves the
// clock there and returns false.
func (t *Timers) Next(end time.Time) bool {
	if len(t.queue) == 0 || t.queue[0].at.After(end) {
		t.SetTime(end)
		return false
	}
	due, _ := heap.Pop(&t.queue).(*timer)
	delete(t.byName, due.name)
	t.SetTime(due.at)
	due.run()
	return true
}

// timerQueue implements heap.Interface.
type timerQueue []*timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	if order := q[i].at.Compare(q[j].at); order != 0 {
		return order < 0
	}
	return q[i].name < q[j].name
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].position, q[j].position = i, j
}

func (q *timerQueue) Push(item any) {
	added, _ := item.(*timer)
	added.position, *q = len(*q), append(*q, added)
}

func (q *timerQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
