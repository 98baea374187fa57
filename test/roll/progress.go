package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

// kills is how often the controller is killed.
const kills = 2

// progress is how far a roll has come.
type progress struct {
	watcher.Report
	// nodes is how many there were at the drift, and old names those that still run.
	nodes int
	old   []string
	// services is how many there are, and unfinished names the Jobs that are not complete.
	services   int
	unfinished []string
	// unsettled says which pods or nodes are not ready.
	unsettled error
	killed    int
}

// killIsDue picks moments in the middle of a move: when the first pod has been touched,
// and when half of the nodes have gone.
func (p progress) killIsDue() bool {
	switch {
	case p.InFlight == 0:
		return false
	case p.killed == 0:
		return p.Orphans > 0 || p.Evictions > 0
	default:
		return p.killed < kills && len(p.old) <= (p.nodes+1)/2
	}
}

// remaining returns nil once the roll is over and the cluster is at rest.
func (p progress) remaining() error {
	errs := append(slices.Clone(p.Leftovers), p.unsettled)
	if len(p.old) > 0 {
		errs = append(errs, fmt.Errorf("%d of the %d nodes have not been replaced: %v", len(p.old), p.nodes, p.old))
	}
	if len(p.unfinished) > 0 {
		errs = append(errs, fmt.Errorf("these Jobs have not finished: %v", p.unfinished))
	}
	if p.Served != p.services {
		errs = append(errs, fmt.Errorf("%d of the %d Services have a ready endpoint", p.Served, p.services))
	}
	return errors.Join(errs...)
}

func (p progress) violations() []error { return slices.Concat(p.Faults, p.Outages) }

// verdict returns nil if a roll that ends here has passed.
func (p progress) verdict() error {
	errs := append(p.violations(), p.remaining())
	if p.killed < kills {
		errs = append(errs, fmt.Errorf("the roll offered a moment for only %d of the %d kills", p.killed, kills))
	}
	return errors.Join(errs...)
}
