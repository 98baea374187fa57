package supply

import (
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Stage is how far a pod gets with a template. A later stage is a nearer miss.
type Stage int

// The stages, in the order in which they are passed.
const (
	// Unrelated means that the pod neither selects nor tolerates the node.
	Unrelated Stage = iota
	Unselected
	Untolerated
	VolumeOutOfReach
	TooSmall
	// OnlyUntolerated means that a toleration may be all that the pod lacks.
	OnlyUntolerated
	RuleBroken
	TooNarrow
	SoldOut
	OverLimit
	NoAddresses
	// Launchable is no miss.
	Launchable
)

// Trial is the outcome of launching a node of one template for one pod.
type Trial struct {
	scheduling.Rejection
	Stage    Stage
	Template *Template
	// Offer is the cheapest that got as far. It is nil before RuleBroken.
	Offer *Offer
	// Shortfall is set for TooNarrow, and Limit for OverLimit.
	Shortfall *Shortfall
	Limit     *model.Limit
}

// Try reports whether a pod of class could run on a new node of template, and if
// not, why. It leaves the snapshot unchanged.
func (s *Supply) Try(class *model.PodClass, template *Template) Trial {
	trial := Trial{Template: template, Rejection: scheduling.CheckFilter(class.Filter, template.Node)}
	switch {
	case trial.Cause == plan.CauseNodeAffinity:
		return trial.at(Unselected, trial.Cause)
	case trial.Cause == plan.CauseTaint && !class.Filter.Affinity.Accepts(template.Node):
		return trial.at(Unrelated, plan.CauseNodeAffinity)
	case trial.Cause == plan.CauseTaint && class.Filter.RefusingVolume(template.Node) == nil &&
		slices.ContainsFunc(template.Offers, func(offer *Offer) bool { return class.Requests.Fits(offer.Room) }):
		return trial.at(OnlyUntolerated, trial.Cause)
	case trial.Cause == plan.CauseTaint:
		return trial.at(Untolerated, trial.Cause)
	case trial.Rejected():
		return trial.at(VolumeOutOfReach, trial.Cause)
	}

	demand := s.DemandOf([]*model.PodClass{class})
	first := slices.IndexFunc(template.Offers, func(offer *Offer) bool { return demand.Need.Fits(offer.Room) })
	if first < 0 {
		return trial.at(TooSmall, plan.CauseResources)
	}
	trial.Offer = template.Offers[first]

	fork := s.Snapshot.Fork()
	trial.Rejection = scheduling.Check(class, s.Launch(trial.Offer))
	s.Snapshot.Revert(fork)
	if trial.Rejected() {
		return trial.at(RuleBroken, trial.Cause)
	}

	best := trial.at(SoldOut, plan.CauseNoCapacity)
	for _, offer := range template.Offers[first:] {
		if offer.Shortage() != "" || !demand.Need.Fits(offer.Room) {
			continue
		}
		limit := offer.Exceeded()
		if limit == nil && offer.HasAddresses(demand.Addressed) {
			best = Trial{Stage: Launchable, Template: template, Offer: offer}
			break
		}
		if limit == nil && best.Stage < NoAddresses {
			best = trial.at(NoAddresses, plan.CauseNoCapacity)
			best.Offer = offer
		} else if best.Stage == SoldOut {
			best = trial.at(OverLimit, plan.CauseLimit)
			best.Offer, best.Limit = offer, limit
		}
	}
	if best.Stage != SoldOut && s.Strict() {
		if trial.Shortfall = demand.Shortfall(template); trial.Shortfall != nil {
			return trial.at(TooNarrow, plan.CauseMinValues)
		}
	}
	return best
}

func (t Trial) at(stage Stage, cause plan.Cause) Trial {
	t.Stage, t.Cause = stage, cause
	return t
}
