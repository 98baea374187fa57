package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/planner/diagnose"
)

func (p *page) headline(kind, name string, state diagnose.State, cause, reason string) {
	p.section("%s %s: %s%s", kind, name, state, lo.Ternary(cause == "", "", " ("+cause+")"))
	p.line("  %s", reason)
}

// podReport ends with the remedies, where they stay in view under many pools.
func (p *page) podReport(report *diagnose.PodReport) {
	p.headline("Pod", report.Pod, report.State, string(report.Cause), report.Reason)
	table(p, "Nodes that exist:", row{"COUNT", "VERDICT", "NODES"}, report.Nodes, func(v diagnose.Verdict) row {
		return row{len(v.Nodes), v.Reason, someOf(v.Nodes)}
	})
	for _, funnel := range report.Pools {
		if left := lo.LastOrEmpty(funnel.Steps).TypesLeft; left > 0 {
			p.section("NodePool %s has %s for the pod, from %s at $%.4f an hour:",
				funnel.NodePool, count(left, "instance type"), funnel.Cheapest.InstanceType, funnel.Cheapest.HourlyPrice)
		} else {
			p.section("NodePool %s has no instance type for the pod:", funnel.NodePool)
		}
		p.steps(lo.Filter(funnel.Steps, func(step diagnose.Step, i int) bool { return i == 0 || step.OfferingsRemoved > 0 }))
		if funnel.Problem != "" {
			p.line("  %s", funnel.Problem)
		}
	}
	p.warnings(report.Warnings)
	if len(report.Remedies) > 0 {
		p.section("%s confirmed by a new plan:", lo.Ternary(len(report.Remedies) == 1, "The smallest change that works,", "The smallest changes that work, each"))
	} else if report.State == diagnose.Unschedulable && len(report.Pools) > 0 {
		p.section("No small change to the pod or a NodePool was found that works.")
	}
	for i, remedy := range report.Remedies {
		for j, change := range remedy.Changes {
			p.line("  %s %s %s: %s", lo.Ternary(j == 0, strconv.Itoa(i+1)+".", " +"), change.Kind, change.Name, change.Action)
		}
		p.line("     It then gets %s.", remedy.Result)
	}
}

func (p *page) steps(steps []diagnose.Step) {
	if len(steps) > 0 {
		p.columns(row{"RULE", "REMOVES", "TYPES LEFT", "OFFERINGS LEFT"}, lo.Map(steps, func(step diagnose.Step, i int) row {
			return row{step.Rule, lo.Ternary(i == 0, "", strconv.Itoa(step.TypesRemoved)), step.TypesLeft, step.OfferingsLeft}
		}))
	}
}

func (p *page) nodeReport(report *diagnose.NodeReport) {
	p.headline("Node", report.Node, report.State, string(report.Cause), report.Reason)
	if len(report.Allocatable) > 0 {
		p.line("  Requested: %s", amounts(report.Requested, report.Allocatable))
	}
	table(p, "Its pods, each taken alone:", row{"POD", "OTHER NODES THAT FIT", "MOST COMMON REFUSAL"}, report.Pods, func(pod diagnose.NodePod) row {
		fitting, refusing := lo.FilterReject(pod.Elsewhere, func(v diagnose.Verdict, _ int) bool { return v.Fits })
		return row{pod.Pod, len(lo.FirstOrEmpty(fitting).Nodes), lo.FirstOrEmpty(refusing).Reason}
	})
	p.warnings(report.Warnings)
}

func (p *page) poolReport(report *diagnose.PoolReport) {
	p.headline("NodePool", report.NodePool, report.State, "", report.Reason)
	if len(report.InstanceTypes) > 0 {
		families := lo.Map(report.InstanceTypes, func(name string, _ int) string {
			family, _, _ := strings.Cut(name, ".")
			return family
		})
		p.section("It can launch %s:", count(len(report.InstanceTypes), "instance type"))
		p.wrapped("Families:", slices.Compact(slices.Sorted(slices.Values(families))))
		p.wrapped("Zones:", report.Zones)
		p.wrapped("Capacity:", report.CapacityTypes)
		p.wrapped("Most room:", []string{amounts(report.MostRoom)})
		p.wrapped("Overlays:", report.Overlays)
	}
	if len(report.Steps) > 0 {
		p.section("What each rule removes:")
		p.steps(report.Steps)
	}
	p.warnings(report.Warnings)
}

// wrapped prints a list after a label, over as many lines as it takes.
func (p *page) wrapped(label string, values []string) {
	const perLine = 12
	for chunk := range slices.Chunk(values, perLine) {
		p.line("  %-11s %s", label, strings.Join(chunk, " "))
		label = ""
	}
}

// amounts writes "1 cpu" for each resource of one list, or "1 of 4 cpu" for a part and its whole.
func amounts(lists ...corev1.ResourceList) string {
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(lo.LastOrEmpty(lists))), func(name corev1.ResourceName, _ int) string {
		figures := lo.Map(lists, func(list corev1.ResourceList, _ int) string {
			return explain.Amount(name, resources.Amount(name, list[name]))
		})
		return strings.Join(figures, " of ") + " " + string(name)
	}), ", ")
}
