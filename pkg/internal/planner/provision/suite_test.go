package provision_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func TestProvision(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Provision")
}

func planOf(cluster *model.Cluster) *plan.Plan {
	return provision.Plan(context.Background(), cluster, provision.Options{})
}

// planFor plans a cluster that the independent checker does not cover.
func planFor(objects ...any) *plan.Plan { return planOf(plantest.Cluster(objects...)) }

// checked plans a cluster and has the independent checker confirm the plan.
func checked(objects ...any) *plan.Plan {
	GinkgoHelper()
	return checkedCluster(plantest.Cluster(objects...))
}

func checkedCluster(cluster *model.Cluster) *plan.Plan {
	GinkgoHelper()
	result := planOf(cluster)
	Expect(plantest.Check(cluster, result)).To(Succeed())
	return result
}

func each(result *plan.Plan, field func(plan.Launch) string) []string {
	values := []string{}
	for _, launch := range result.Launch {
		values = append(values, field(launch))
	}
	slices.Sort(values)
	return values
}

func zones(result *plan.Plan) []string {
	return each(result, func(launch plan.Launch) string { return launch.Zone })
}

func types(result *plan.Plan) []string {
	return each(result, func(launch plan.Launch) string { return launch.InstanceType })
}

func pools(result *plan.Plan) []string {
	return each(result, func(launch plan.Launch) string { return launch.NodePool })
}

// podsBy counts the launched pods whose name starts with prefix, by a field of their launch.
func podsBy(result *plan.Plan, prefix string, field func(plan.Launch) string) map[string]int {
	counts := map[string]int{}
	for _, launch := range result.Launch {
		for _, pod := range launch.Pods {
			if strings.HasPrefix(pod, "default/"+prefix) {
				counts[field(launch)]++
			}
		}
	}
	return counts
}

func byZone(launch plan.Launch) string { return launch.Zone }
func byNode(launch plan.Launch) string { return launch.Name }
func byPool(launch plan.Launch) string { return launch.NodePool }

func refused(result *plan.Plan) []string {
	pods := []string{}
	for _, entry := range result.Unschedulable {
		pods = append(pods, strings.TrimPrefix(entry.Pod, "default/"))
	}
	return pods
}
