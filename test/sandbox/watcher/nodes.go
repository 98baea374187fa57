package watcher

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	poolLabel        = "karpenter.sh/nodepool"
	initializedLabel = "karpenter.sh/initialized"
	disruptedTaint   = "karpenter.sh/disrupted"

	// noticeTime is how long a forced disruption may overlap a voluntary one that was
	// decided without knowing of it. After that it spends budget like any other.
	noticeTime = time.Minute
)

// claimStage is zero for a NodeClaim that has no instance yet.
type claimStage int

const (
	launched claimStage = iota + 1
	// accounted is a claim that can change no count any more.
	accounted
)

func (r *replay) applyClaim(claim *unstructured.Unstructured) {
	uid := claim.GetUID()
	if id, _, _ := unstructured.NestedString(claim.Object, "status", "providerID"); id != "" && r.claims[uid] == 0 {
		if r.revision == 0 {
			r.claims[uid] = accounted
			return
		}
		r.claims[uid] = launched
		r.Launches++
	}
	if r.leaving() && r.claims[uid] == launched {
		r.claims[uid] = accounted
		r.RemovedAgain++
	}
	if reason, found := trueCondition(claim, "DisruptionReason"); found && r.gone {
		if r.Removals == nil {
			r.Removals = map[string]int{}
		}
		r.Removals[reason]++
	}
}

func isInitialized(node *corev1.Node) bool { return node.Labels[initializedLabel] == "true" }

func isDisrupted(node *corev1.Node) bool {
	return isInitialized(node) && (node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == disruptedTaint }))
}

func (r *replay) applyNode(node *corev1.Node) {
	before := r.nodes[node.Name]
	r.nodes[node.Name], r.providerIDs[node.Name] = node, node.Spec.ProviderID
	if before != nil && !isDisrupted(before) && (isDisrupted(node) || r.gone && isInitialized(node)) {
		if r.instances[node.Spec.ProviderID].doomedBy(r.seenAt) {
			r.Forced++
			r.forcedAt[node.Name] = r.seenAt
		} else {
			r.Disruptions++
			r.checkBudget(node)
		}
	}
	r.checkTaints(node)
	if r.gone {
		r.losePodsOn(node.Name)
		delete(r.nodes, node.Name)
		delete(r.forcedAt, node.Name)
		delete(r.taintedAt, node.Name)
	}
}

func (r *replay) checkBudget(added *corev1.Node) {
	name := added.Labels[poolLabel]
	pool := r.pools[name]
	if pool == nil {
		return
	}
	var size, disrupted int
	for _, node := range r.nodes {
		if node.Labels[poolLabel] == name && isInitialized(node) {
			since, forced := r.forcedAt[node.Name]
			if size++; node == added || isDisrupted(node) && (!forced || r.seenAt.Sub(since) > noticeTime) {
				disrupted++
			}
		}
	}
	r.MostAtOnce = max(r.MostAtOnce, disrupted)
	if allowed, err := allowance(pool, size, r.seenAt); err != nil {
		r.fault("the budgets of the pool %s could not be read: %w", name, err)
	} else if disrupted > allowed {
		r.fault("the node %s made %d of the %d nodes of the pool %s disrupted, where its budget allowed %d", added.Name, disrupted, size, name, allowed)
	}
}

type budget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons"`
	Schedule string   `json:"schedule"`
	Duration string   `json:"duration"`
}

// allowance is how many nodes may be disrupted at once. A Node does not show why
// it is being disrupted, so the reason that allows most is assumed.
func allowance(pool *unstructured.Unstructured, size int, now time.Time) (int, error) {
	var parsed struct {
		Spec struct {
			Disruption struct {
				Budgets []budget `json:"budgets"`
			} `json:"disruption"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(pool.Object, &parsed); err != nil {
		return 0, err
	}
	var most int
	for _, reason := range []string{"Empty", "Underutilized", "Drifted"} {
		least := math.MaxInt
		for _, b := range parsed.Spec.Disruption.Budgets {
			limit, err := b.limit(size, now)
			if err != nil {
				return 0, err
			}
			if len(b.Reasons) == 0 || slices.Contains(b.Reasons, reason) {
				least = min(least, limit)
			}
		}
		most = max(most, least)
	}
	return most, nil
}

func (b budget) limit(size int, now time.Time) (int, error) {
	if b.Schedule != "" {
		schedule, err := cron.ParseStandard("TZ=UTC " + b.Schedule)
		if err != nil {
			return 0, fmt.Errorf("schedule %q: %w", b.Schedule, err)
		}
		length, err := time.ParseDuration(b.Duration)
		if err != nil {
			return 0, err
		}
		if start := schedule.Next(now.Add(-length)); start.IsZero() || start.After(now) {
			return math.MaxInt, nil
		}
	}
	digits, isShare := strings.CutSuffix(b.Nodes, "%")
	count, err := strconv.Atoi(digits)
	if isShare {
		count = (count*size + 99) / 100
	}
	return count, err
}
