package executor

import (
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
)

// Halt has the next Advance roll back each move in flight that has a kept source.
func (e *Executor) Halt(cluster *model.Cluster, kept disrupt.Kept) {
	for _, f := range e.flights(cluster) {
		for _, source := range f.sources {
			if hold := kept.Stops(source.Status.NodeName, f.Reason); hold != nil && f.failure == "" {
				f.failure = hold.Sentence
			}
		}
	}
}
