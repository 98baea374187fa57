package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// ruleFixes returns the alternatives that make a rule on other pods hold on a new node of template.
func (c *checker) ruleFixes(rule *model.Rule, template *supply.Template) []fix {
	key := rule.Key()
	switch {
	case rule.Cause == plan.CauseVolume:
		return nil
	case rule.Cause == plan.CauseHostPort:
		return anyOf(dropHostPort(c.pod, rule.Subject))
	case rule.Mirror:
		return c.relaxOwners(rule, template)
	}
	edits := []edit{prefer(c.pod, rule)}
	if template.Node.Domains[key.ID] == model.NoDomain {
		if near := c.nearKey(key.Label); near != "" {
			edits = append(edits, renameKey(c.pod, key.Label, near))
		}
	} else if rule.Kind == model.Spread {
		edits = append(edits, loosenSpread(c.pod, rule, template)...)
	}
	return anyOf(edits...)
}

// relaxOwners makes preferences of the anti-affinities that bar the pod from a domain.
func (c *checker) relaxOwners(rule *model.Rule, template *supply.Template) []fix {
	var owners []*model.Pod
	for _, pod := range explain.Counted(c.snap, rule, template.Node) {
		if replicas(c.pod.Object, pod.Object) {
			pod = c.pod
		}
		if !slices.ContainsFunc(owners, func(known *model.Pod) bool { return replicas(known.Object, pod.Object) }) {
			owners = append(owners, pod)
		}
	}
	if len(owners) == 0 || len(owners) > maxFailed {
		return nil
	}
	return []fix{lo.Map(owners, func(pod *model.Pod, _ int) edit { return prefer(pod, rule) })}
}

func (c *checker) relaxSpreads() []fix {
	return lo.FilterMap(c.required, func(rule *model.Rule, _ int) (fix, bool) { return fix{prefer(c.pod, rule)}, rule.Kind == model.Spread })
}

// prefer turns the pod's required rules of one kind and key into preferences.
func prefer(pod *model.Pod, rule *model.Rule) edit {
	key, name := rule.Key().Label, explain.RuleName(rule)
	if rule.Kind == model.Spread {
		return spreadEdit(pod, key, "whenUnsatisfiable", sizeRelax, "set whenUnsatisfiable: ScheduleAnyway", func(c *corev1.TopologySpreadConstraint) {
			c.WhenUnsatisfiable, c.MinDomains = corev1.ScheduleAnyway, nil
		})
	}
	move := func(required *[]corev1.PodAffinityTerm, preferred *[]corev1.WeightedPodAffinityTerm) {
		*required = slices.DeleteFunc(*required, func(term corev1.PodAffinityTerm) bool {
			if term.TopologyKey == key {
				*preferred = append(*preferred, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
			}
			return term.TopologyKey == key
		})
	}
	return podEdit(pod, name+" "+key, sizeRelax, fmt.Sprintf("make the %s by %s preferred", name, key), func(spec *corev1.PodSpec) {
		affinity := lo.FromPtr(spec.Affinity)
		if a := affinity.PodAffinity; a != nil && rule.Kind == model.Attract {
			move(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if a := affinity.PodAntiAffinity; a != nil && rule.Kind == model.Repel {
			move(&a.RequiredDuringSchedulingIgnoredDuringExecution, &a.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	})
}

func spreadEdit(pod *model.Pod, key, field string, size float64, action string, change func(*corev1.TopologySpreadConstraint)) edit {
	return podEdit(pod, field+" "+key, size, action+" in the spread over "+key, func(spec *corev1.PodSpec) {
		for i := range spec.TopologySpreadConstraints {
			if c := &spec.TopologySpreadConstraints[i]; c.TopologyKey == key && c.WhenUnsatisfiable == corev1.DoNotSchedule {
				change(c)
			}
		}
	})
}

// loosenSpread returns edits that keep a spread required.
func loosenSpread(pod *model.Pod, rule *model.Rule, template *supply.Template) []edit {
	key, counter := rule.Key().Label, rule.Counter
	if domains := int32(len(counter.Domains())); domains > 0 && domains < rule.MinDomains {
		return []edit{spreadEdit(pod, key, "minDomains", sizeRestate, fmt.Sprintf("lower minDomains from %d to %d", rule.MinDomains, domains),
			func(c *corev1.TopologySpreadConstraint) { c.MinDomains = &domains })}
	}
	skew := max(rule.MaxSkew+1, counter.At(template.Node)+1-counter.Least(rule.MinDomains))
	return []edit{
		spreadEdit(pod, key, "nodeTaintsPolicy", sizeWiden, "set nodeTaintsPolicy: Honor",
			func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }),
		spreadEdit(pod, key, "maxSkew", sizeRestate, fmt.Sprintf("raise maxSkew from %d to %d", rule.MaxSkew, skew),
			func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = skew }),
	}
}

func renameKey(pod *model.Pod, old, key string) edit {
	return podEdit(pod, "topologyKey "+old, sizeTypo, fmt.Sprintf("change the topologyKey %s to %s", old, key), func(spec *corev1.PodSpec) {
		rename := func(own *string) { *own = lo.Ternary(*own == old, key, *own) }
		for i := range spec.TopologySpreadConstraints {
			rename(&spec.TopologySpreadConstraints[i].TopologyKey)
		}
		terms := lo.FromPtr(lo.FromPtr(spec.Affinity).PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution
		for i := range terms {
			rename(&terms[i].TopologyKey)
		}
	})
}

// dropHostPort takes a port written as "80/TCP".
func dropHostPort(pod *model.Pod, port string) edit {
	return podEdit(pod, "hostPort "+port, sizeRelax, "give up the host port "+port, func(spec *corev1.PodSpec) {
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			for i := range container.Ports {
				if own := &container.Ports[i]; fmt.Sprintf("%d/%s", own.HostPort, cmp.Or(own.Protocol, corev1.ProtocolTCP)) == port {
					own.HostPort = 0
				}
			}
		}
	})
}
