package model_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

// outline lists all that a snapshot knows of its pods, and the room on its nodes.
func outline(snap *model.Snapshot) (lines []string) {
	for _, pod := range snap.Pods {
		class := pod.Class
		counts := lo.Map(class.Rules, func(rule model.Rule, _ int) string {
			return fmt.Sprint(rule.Cause, rule.Subject, rule.Self, rule.Counter.Total)
		})
		lines = append(lines, fmt.Sprintln(pod.Name, pod.Object.Generation, lo.FromPtr(pod.Node).Name, pod.Daemon,
			class.ID, class.Filter.ID, class.Namespace, class.Priority, class.Requests, class.SharedVolumes, class.Obstacle, counts))
	}
	for _, node := range snap.Nodes {
		lines = append(lines, fmt.Sprintln(node.Name, node.Free))
	}
	return lines
}

var _ = Describe("A snapshot that is made with a memo", func() {
	edits := []PodOption{
		Size("1", "1Gi"), Size("100m", "2Gi"), Labelled("app", "web"), Labelled("app", "api"), Labelled("tier", "front"), Namespace("other"),
		Priority(5), Tolerating("x"), Selecting(Zone, A), Requiring(Term(Zone, corev1.NodeSelectorOpIn, B)), HostPort(80, "TCP", ""), HostNetwork,
		Mounting("one"), Mounting("two"), Spread(Zone), Avoiding("web", Zone), Near("api", Zone), Terminating, On("a"), On("b"), On("gone"),
		OwnedBy("DaemonSet", "agent"), func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed },
		func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "wait"}} },
		Spread(Zone, func(c *corev1.TopologySpreadConstraint) {
			c.LabelSelector.MatchLabels = map[string]string{"tier": "front"}
		}),
	}

	It("equals one that reads every pod by itself, as pods come, change and go", func() {
		for seed := range uint64(40) {
			random, pool := rand.New(rand.NewPCG(seed, 0)), Pool("general")
			cluster := Cluster(pool, Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", B), StorageClass(), Claim("one"), Claim("two"))
			AddSubnet(cluster, "subnet-a", A, 100)
			cluster.Memo = &model.Memo{}
			for step := range 80 {
				switch at := random.IntN(len(cluster.Pods) + 3); {
				case at >= len(cluster.Pods):
					cluster.Pods = append(cluster.Pods, Pod(fmt.Sprint(random.IntN(100), "-", step), Labelled("app", "web"), OwnedBy("ReplicaSet", "web")))
				case random.IntN(6) == 0:
					cluster.Pods = slices.Delete(cluster.Pods, at, at+1)
				default:
					cluster.Pods[at] = With(cluster.Pods[at].DeepCopy(), edits[random.IntN(len(edits))])
					cluster.Pods[at].Generation++
				}
				random.Shuffle(len(cluster.Pods), func(i, j int) { cluster.Pods[i], cluster.Pods[j] = cluster.Pods[j], cluster.Pods[i] })

				// A label that no selector reads keeps each pod from standing for another.
				apart := *cluster
				apart.Memo, apart.Pods = nil, lo.Map(cluster.Pods, func(pod *corev1.Pod, _ int) *corev1.Pod { return With(pod.DeepCopy(), Labelled("own", pod.Name)) })
				Expect(strings.Join(outline(model.New(cluster)), "")).To(Equal(strings.Join(outline(model.New(&apart)), "")), "seed %d, step %d", seed, step)
			}
		}
	})
})
