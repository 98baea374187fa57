package quality

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Replicas are the pods of one owner that run the same images.
type Replicas struct {
	Pods  []*model.Pod
	judge *Judge
}

// ReplicasOf returns a pod's group, or nil if the policy leaves its duplicates alone.
func (j *Judge) ReplicasOf(pod *model.Pod) *Replicas {
	covered := slices.ContainsFunc(j.Rules[descheduler.Duplicates], func(rule *descheduler.Rule) bool { return rule.Covers(pod.Object) })
	if !covered || pod.Object.DeletionTimestamp != nil {
		return nil
	}
	if j.replicas[pod] == nil {
		live := lo.Filter(j.Siblings(pod), func(p *model.Pod, _ int) bool { return p.Object.DeletionTimestamp == nil })
		for _, pods := range lo.GroupBy(live, imagesOf) {
			group := &Replicas{pods, j}
			for _, member := range pods {
				j.replicas[member] = group
			}
		}
	}
	return j.replicas[pod]
}

func imagesOf(pod *model.Pod) string {
	images := lo.Map(pod.Object.Spec.Containers, func(c corev1.Container, _ int) string { return c.Image })
	slices.Sort(images)
	return strings.Join(images, " ")
}

// Selected reports whether the policy works on a node.
func (j *Judge) Selected(node *model.Node) bool {
	return j.Policy.Nodes.Matches(labels.Set(node.Labels))
}

// Tally returns how many of the pods each selected node has, and a node's fair
// share of them. The share is 0 if no node has two, or they have nowhere to spread.
func (r *Replicas) Tally() (counts map[*model.Node]int, share int) {
	counts, total := map[*model.Node]int{}, 0
	for _, pod := range r.Pods {
		if pod.Node != nil && r.judge.Selected(pod.Node) {
			counts[pod.Node]++
			total++
		}
	}
	if len(counts) == total {
		return counts, 0
	}
	nodes := 0
	for _, node := range r.judge.supply.Snapshot.Nodes {
		if r.Pods[0].Class.Filter.Accepts(node) && (node.Booting || node.Ready()) && r.judge.Selected(node) {
			// More nodes than pods cannot lower the share.
			if nodes++; nodes == total {
				break
			}
		}
	}
	if nodes < 2 {
		return counts, 0
	}
	return counts, (total + nodes - 1) / nodes
}

// excess counts the pods beyond their nodes' share.
func (r *Replicas) excess() (sum int64) {
	if counts, share := r.Tally(); share > 0 {
		for _, count := range counts {
			sum += int64(max(0, count-share))
		}
	}
	return sum
}
