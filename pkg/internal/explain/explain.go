// Package explain words the causes that the planners find, each as a problem and its fix.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Rejection says why a pod has no place.
type Rejection struct {
	Cause plan.Cause
	message.Message
}

// Of returns the rejection as a plan has it.
func (r Rejection) Of(pod string) plan.Unschedulable {
	return plan.Unschedulable{Pod: pod, Cause: r.Cause, Reason: r.String(), Key: r.Key}
}

// Unschedulable says why no node can be launched for a pod of class. It names
// only the nearest miss, however many pools there are.
func Unschedulable(s *supply.Supply, class *model.PodClass) Rejection {
	if class.Obstacle != nil {
		return Rejection{class.Obstacle.Cause, message.Newf("%s", class.Obstacle.Sentence)}
	}
	var nearest []supply.Trial
	for _, template := range s.Templates {
		if template.NodePool.Fault != supply.NoFault {
			continue
		}
		trial := s.Try(class, template)
		if len(nearest) > 0 && trial.Stage > nearest[0].Stage {
			nearest = nearest[:0]
		}
		if len(nearest) == 0 || trial.Stage == nearest[0].Stage {
			nearest = append(nearest, trial)
		}
	}
	if len(nearest) == 0 {
		return Rejection{plan.CauseNoNodePool, noUsablePool(s, class)}
	}
	// A node that can be launched for the pod alone has no cause of its own.
	cause := cmp.Or(nearest[0].Cause, plan.CauseTopologySpread)
	if cause == plan.CauseNodeAffinity || cause == plan.CauseTaint {
		if pool := idlePoolFor(s, class); pool != nil {
			return Rejection{plan.CauseNoNodePool, Idle(pool)}
		}
	}
	return Rejection{cause, nearestMiss(s, class, nearest)}
}

// Preempting says why a pod that kube-scheduler has nominated still waits.
func Preempting(node string) Rejection {
	return Rejection{plan.CausePreemption, message.Newf("The pod waits for the pods that it preempted on node %s to end", node).Fixf("it needs no new node")}
}

// nearestMiss takes the trials that got furthest.
func nearestMiss(s *supply.Supply, class *model.PodClass, nearest []supply.Trial) message.Message {
	trial := nearest[0]
	pool := trial.Template.NodePool.Name
	switch trial.Stage {
	case supply.Unrelated, supply.Unselected:
		return unselected(s, class, nearest)
	case supply.Untolerated, supply.OnlyUntolerated:
		return message.Newf("The pod does not tolerate the taint %s of NodePool %q", class.Filter.Tolerations.Untolerated(trial.Template.Node).ToString(), pool).
			Fixf("add a toleration or use a pool without that taint")
	case supply.VolumeOutOfReach:
		return volumeOutOfReach(trial)
	case supply.TooSmall:
		return tooSmall(s.Snapshot, class, nearest)
	case supply.RuleBroken:
		return ruleBroken(s, trial)
	case supply.TooNarrow:
		return message.Newf("NodePool %q sets minValues %d on %s, but the instance types that hold the pod span %d",
			pool, trial.Shortfall.Want, trial.Shortfall.Key, trial.Shortfall.Have).Fixf(lowerMinValues)
	case supply.SoldOut:
		return soldOut(inFirstPool(nearest))
	case supply.OverLimit:
		return overLimit(inFirstPool(nearest))
	case supply.NoAddresses:
		return noAddresses(class, nearest)
	default:
		return message.Newf("The pod's topology spread cannot be met together with the other nodes of this plan").Fixf("raise maxSkew or let its NodePool launch in every zone")
	}
}

func inFirstPool(trials []supply.Trial) []supply.Trial {
	return lo.Filter(trials, func(trial supply.Trial, _ int) bool { return trial.Template.NodePool == trials[0].Template.NodePool })
}

// list joins a few distinct values in sorted order.
func list(values []string) string {
	const shown = 4
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if len(values) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(values[:shown-1], ", "), len(values)-shown+1)
	}
	return strings.Join(values, ", ")
}
