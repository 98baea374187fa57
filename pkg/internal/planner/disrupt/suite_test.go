package disrupt_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func TestDisrupt(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Disrupt")
}

var usual = disrupt.Options{MinSaving: disrupt.DefaultMinSaving, ExpiryGrace: disrupt.DefaultExpiryGrace}

func roundOf(cluster *model.Cluster) *plan.Plan {
	return disrupt.Plan(context.Background(), cluster, usual)
}

// round plans a round and has the independent checker confirm it.
func round(objects ...any) *plan.Plan {
	GinkgoHelper()
	cluster := Cluster(objects...)
	result := roundOf(cluster)
	Expect(Check(cluster, result)).To(Succeed())
	return result
}

// removals lists "node reason" for each removal.
func removals(result *plan.Plan) []string {
	return lo.Map(result.Remove, func(removal plan.Removal, _ int) string { return removal.Node + " " + removal.Reason })
}

func launched(result *plan.Plan) []string {
	return lo.Map(result.Launch, func(launch plan.Launch, _ int) string { return launch.InstanceType })
}

// keeps matches a plan that removes nothing and gives this cause for node.
func keeps(node string, cause plan.Hold, words string) OmegaMatcher {
	return And(HaveField("Remove", BeEmpty()), blocks(node, cause, words))
}

func blocks(node string, cause plan.Hold, words string) OmegaMatcher {
	return HaveField("Blocked", ContainElement(And(HaveField("Node", node), HaveField("Cause", cause), HaveField("Reason", ContainSubstring(words)))))
}

// running returns a replica of app on node.
func running(app, node string, options ...PodOption) *corev1.Pod {
	return With(Pod(app+"-"+node, Labelled("app", app), OwnedBy("ReplicaSet", app), On(node)), options...)
}

func aged(age time.Duration) func(*corev1.Node) {
	return func(node *corev1.Node) { node.CreationTimestamp = metav1.NewTime(Now.Add(-age)) }
}

func annotated(key, value string) PodOption {
	return func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
}

func disruption(edit func(*karpv1.Disruption)) PoolOption {
	return func(pool *karpv1.NodePool) { edit(&pool.Spec.Disruption) }
}

// claimOf returns the claim of a node.
func claimOf(node *corev1.Node, conditions ...string) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "claim-" + node.Name, Labels: node.Labels}}
	claim.Spec.NodeClassRef.Name, claim.Status.ProviderID = Class, node.Spec.ProviderID
	for _, condition := range conditions {
		claim.Status.Conditions = append(claim.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	}
	return claim
}
