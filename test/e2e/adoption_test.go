package e2e_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/cli"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/process"
)

var _ = Describe("Switching from Karpenter", Label("long"), func() {
	const release = fakeaws.DefaultImageVersion
	drifted := HaveField("Status.Conditions", ContainElement(HaveField("Type", karpv1.ConditionDrifted)))

	It("reports in shadow mode what it would do, and writes to neither the cluster nor AWS", func(ctx context.Context) {
		k := startKarpenter(ctx, "shadow")
		claims := k.launch(ctx, release, release, newImageVersion)
		k.deploy(ctx, "web", 3, antiAffinity(corev1.LabelHostname))
		k.settle(ctx, 3)
		setTaint(ctx, claims[0].Status.NodeName, "maintenance")
		k.deploy(ctx, "large", 1, requesting(corev1.ResourceCPU, "6"))
		Eventually(ctx, k.observe).Should(HaveField("Pods", ContainElement(HaveField("Status.Conditions", ContainElement(HaveField("Reason", "Unschedulable"))))))
		settings := installShadow(ctx)
		requests, calls, dryRuns := len(lo.Must(box.ControlPlane.Requests())), len(box.Cloud.Calls()), len(box.Cloud.DryRuns())

		startController(ctx, append(settings, "INTERRUPTION_QUEUE=sandbox", "EVICTION_COST=0s")...)
		Eventually(ctx, series).Should(And(
			HaveKeyWithValue(`stowage_shadow_nodes{action="launch",reason="provisioned"}`, 1.0),
			HaveKeyWithValue(`stowage_shadow_launch_cost_dollars_per_hour{}`, BeNumerically("~", 2*k.instances()[0].HourlyPrice, 1e-6)),
			HaveKeyWithValue(`stowage_shadow_pods{action="evict",reason="RemovePodsViolatingNodeTaints"}`, 1.0),
			HaveKeyWithValue(`stowage_shadow_nodes{action="remove",reason="drifted"}`, 1.0),
			HaveKeyWithValue(`stowage_shadow_drifted_nodes{}`, 1.0),
			HaveKeyWithValue(`stowage_shadow_nodes{action="remove",reason="underutilized"}`, 1.0),
			HaveKeyWithValue(`stowage_shadow_saving_dollars_per_hour{}`, BeNumerically(">", 0)),
			HaveKeyWithValue(`stowage_shadow_unready_nodeclasses{}`, 0.0),
		))
		const passed = `stowage_loop_last_success_timestamp_seconds{loop="disruption"}`
		Eventually(ctx, series).Should(HaveKeyWithValue(passed, BeNumerically(">", float64(time.Now().Unix()+2))), "a second round")
		controller.Stop()

		log := string(lo.Must(os.ReadFile(controller.LogPath)))
		Expect(strings.Count(log, `"reason":"provisioned"`)).To(Equal(1), "a finding that lasts is logged once")
		Expect(log).To(And(ContainSubstring("would remove nodes"), ContainSubstring("would evict a pod"), ContainSubstring("AMIDrift"), Not(ContainSubstring(`"level":"ERROR"`))))
		Expect(lo.Must(box.ControlPlane.Requests())[requests:]).To(And(
			ContainElement(HaveField("URI", ContainSubstring("/nodeclaims"))),
			HaveEach(And(HaveField("Verb", BeElementOf("get", "list", "watch")), HaveField("URI", Not(ContainSubstring("leases"))), HaveField("Response.Code", Not(Equal(403))))),
		))
		Expect(box.Cloud.Calls()[calls:]).To(HaveEach(HaveField("Action", And(MatchRegexp("^(Describe|Get)"), Not(ContainSubstring("Queue"))))))
		Expect(box.Cloud.DryRuns()).To(HaveLen(dryRuns))
	})

	It("takes over the Lease and the nodes, disturbs none until told to, and hands over to a standby", func(ctx context.Context) {
		k := startKarpenter(ctx, "take-over")
		claims := k.launch(ctx, release, release, release)
		k.deploy(ctx, "web", 2, antiAffinity(corev1.LabelHostname))
		before, witness := k.settle(ctx, 2), k.watch(ctx)
		leader := func() string {
			held := lease()
			Expect(current(ctx, held)).NotTo(BeNil())
			return *held.Spec.HolderIdentity
		}
		expectUndisturbed := func() {
			GinkgoHelper()
			Eventually(ctx, series).Should(And(
				HaveKeyWithValue(`stowage_blocked_nodes{cause="Adopted",nodepool="take-over"}`, 3.0), HaveKeyWithValue(`stowage_adopted_nodes{nodepool="take-over"}`, 3.0),
			))
			Consistently(ctx, k.claims).Within(6 * time.Second).Should(And(HaveLen(3), HaveEach(And(Not(drifted), HaveField("DeletionTimestamp", BeNil())))))
			Expect(k.instances()).To(HaveLen(3))
			Expect(uidsOf(k.settle(ctx, 2), "web")).To(ConsistOf(uidsOf(before, "web")))
			Expect(witness.Report()).To(And(HaveField("Evictions", 0), HaveField("Disruptions", 0), HaveField("Launches", 0)))
		}

		By("waiting while Karpenter holds the Lease")
		startController(ctx)
		Consistently(ctx, current).WithArguments(k.pool).Within(3 * time.Second).Should(HaveField("Annotations", Equal(poolHashes)))
		Expect(leader()).To(Equal(karpenterPod))

		By("adopting the nodes once Karpenter has gone")
		k.exit(ctx)
		Eventually(ctx, current).WithArguments(k.class).Should(HaveField("Annotations", HaveKeyWithValue(awsv1.NodeClassHashVersionAnnotationKey, HavePrefix("stowage-"))))
		expectUndisturbed()
		Expect(current(ctx, k.class)).To(And(HaveField("Status.InstanceProfile", k.profile), HaveField("Status.Subnets", HaveLen(len(fakeaws.Zones())))))
		Expect(nodeMessages(ctx, claims[0].Status.NodeName)).To(ContainElement(ContainSubstring("DISRUPT_ADOPTED_NODES=true")))

		By("handing over to a second replica")
		first, firstHolder := controller, leader()
		startController(ctx)
		Expect(series(ctx)).NotTo(HaveKey(HavePrefix("stowage_loop_last_success")), "a standby does not plan")
		first.Stop()
		// A Lease that was not released would take 15 seconds to expire.
		Eventually(leader).Within(12 * time.Second).ShouldNot(BeElementOf("", firstHolder))
		expectUndisturbed()

		By("consolidating once that is turned on")
		restartController(ctx, "DISRUPT_ADOPTED_NODES=true")
		Eventually(ctx, k.observe).Within(2 * patience).Should(HaveField("Machines", And(HaveLen(2), HaveEach(HaveField("InstanceType", "c5.large")))))
		k.settle(ctx, 2)
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 2)))

		By("serving Karpenter's metrics")
		Eventually(ctx, series).Should(And(
			HaveKeyWithValue(`karpenter_nodepools_allowed_disruptions{nodepool="take-over",reason="Drifted"}`, 2.0),
			HaveKeyWithValue(`karpenter_cloudprovider_instance_type_cpu_cores{instance_type="m5.xlarge"}`, 4.0),
			HaveKeyWithValue(`karpenter_cloudprovider_instance_type_memory_bytes{instance_type="m5.xlarge"}`, float64(16<<30)),
			HaveKeyWithValue(`karpenter_cloudprovider_instance_type_offering_price_estimate{capacity_type="on-demand",instance_type="m5.xlarge",zone="`+before.Machines[0].Zone+`"}`,
				before.Machines[0].HourlyPrice),
			HaveKeyWithValue(`operator_nodepool_status_condition_count{name="take-over",reason="Ready",status="True",type="Ready"}`, 1.0),
			HaveKeyWithValue(`operator_nodeclaim_status_condition_transitions_total{reason="Initialized",status="True",type="Initialized"}`, 2.0),
			HaveKeyWithValue(`stowage_launches_total{result="success"}`, 2.0),
			HaveKeyWithValue(`stowage_adopted_nodes{nodepool="take-over"}`, 0.0),
		))
		Eventually(ctx, func(ctx context.Context) ([]string, error) {
			families, err := scrape(ctx)
			return lo.Without(strings.Fields(karpenterMetrics), lo.Keys(families)...), err
		}).Should(BeEmpty())
	})

	It("rolls back in the middle of a move, leaving no mark and nothing that Karpenter would replace", func(ctx context.Context) {
		k := startKarpenter(ctx, "roll-back")
		claims := k.launch(ctx, release, release, release)
		nodes := lo.Map(claims, func(claim *karpv1.NodeClaim, _ int) *corev1.Node {
			return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: claim.Status.NodeName}}
		})
		k.deploy(ctx, "web", 3, antiAffinity(corev1.LabelHostname))
		k.settle(ctx, 3)
		for _, node := range nodes[1:] {
			patch(ctx, node, `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`)
		}
		box.Cloud.NeverJoin(1)
		k.exit(ctx)
		startController(ctx, "DISRUPT_ADOPTED_NODES=true")
		Eventually(ctx, k.claims).Should(And(HaveLen(4), HaveEach(HaveField("Status.ProviderID", Not(BeEmpty())))))
		run := func(status int, args ...string) string {
			GinkgoHelper()
			var output bytes.Buffer
			Expect(cli.Run(ctx, append([]string{"release", "--kubeconfig", box.ControlPlane.Kubeconfig}, args...), nil, &output, &output)).To(Equal(status), output.String())
			return output.String()
		}
		Expect(run(1)).To(ContainSubstring("stop Stowage first"))
		controller.Stop()

		By("adding what a controller that stopped at other moments leaves, and marks that are not Stowage's")
		patch(ctx, nodes[1], `{"metadata":{"annotations":{%q:"true"}},"spec":{"unschedulable":true}}`, stowage.CordonedAnnotation)
		patch(ctx, nodes[2], `{"spec":{"unschedulable":true,"taints":[{"key":%q,"effect":"NoSchedule"},{"key":%q,"effect":"NoSchedule"},{"key":%q,"effect":"PreferNoSchedule"},
			{"key":"karpenter.sh/disrupted","effect":"NoSchedule"}]}}`, stowage.ReservedTaintKey, stowage.RebalancingTaintKey, stowage.OutgoingTaintKey)
		patch(ctx, k.pool, `{"metadata":{"annotations":{"karpenter.sh/nodepool-hash":%q,"karpenter.sh/nodepool-hash-version":"v3"}}}`, poolHashes["karpenter.sh/nodepool-hash"])
		_, tracked := inKarpentersEyes(&lo.Must(k.claims(ctx))[0], k.pool, karpv1.NodePoolHashAnnotationKey, poolHashes)
		Expect(tracked).To(BeFalse(), "without the release, this claim would never drift again")

		marked := lo.Must(k.claims(ctx))
		preview := run(0, "--dry-run")
		Expect(preview).To(ContainSubstring("node/%s: remove the taint karpenter.sh/disrupted", nodes[0].Name))
		Expect(k.claims(ctx)).To(Equal(marked))
		Expect(strings.Split(run(0), "Changed ")[0]).To(Equal(strings.Split(preview, "Dry run")[0]))
		Expect(run(0)).To(HavePrefix("Changed 0 "))

		fresh := func(node *corev1.Node) (client.Object, error) {
			return current(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}})
		}
		for _, node := range nodes[:2] {
			Eventually(fresh).WithArguments(node).Should(And(HaveField("Spec.Taints", BeEmpty()), HaveField("Spec.Unschedulable", false)))
		}
		Eventually(fresh).WithArguments(nodes[2]).Should(And(HaveField("Spec.Unschedulable", true),
			HaveField("Spec.Taints", ConsistOf(HaveField("Key", karpv1.DisruptedTaintKey), HaveField("Key", corev1.TaintNodeUnschedulable)))))
		for _, claim := range lo.Must(k.claims(ctx)) {
			Expect(lo.Without(lo.Keys(claim.Annotations), stowage.AdoptedAnnotation)).NotTo(ContainElement(HavePrefix(stowage.Domain)))
			Expect(claim.Status.Conditions).NotTo(ContainElement(HaveField("Type", karpv1.ConditionDisruptionReason)))
			poolDrift, poolTracked := inKarpentersEyes(&claim, lo.Must(current(ctx, k.pool)), karpv1.NodePoolHashAnnotationKey, poolHashes)
			classDrift, classTracked := inKarpentersEyes(&claim, lo.Must(current(ctx, k.class)), awsv1.NodeClassHashAnnotationKey, classHashes)
			Expect([]bool{poolDrift, classDrift, poolTracked, classTracked}).To(Equal([]bool{false, false, true, true}), claim.Name)
		}
		Expect(current(ctx, k.pool)).To(HaveField("Status.Conditions", HaveEach(HaveField("Type", BeElementOf(
			"Ready", "ValidationSucceeded", "NodeClassReady", "NodeRegistrationHealthy")))), "Karpenter would never update another condition")
	})
})

// karpenterMetrics are those that have a series once nodes have come and gone without a fault.
const karpenterMetrics = `karpenter_build_info karpenter_nodeclaims_created_total karpenter_nodeclaims_terminated_total karpenter_nodeclaims_disrupted_total
karpenter_nodeclaims_termination_duration_seconds karpenter_nodeclaims_instance_termination_duration_seconds karpenter_nodes_termination_duration_seconds
karpenter_nodes_created_total karpenter_nodes_terminated_total karpenter_nodes_allocatable karpenter_nodes_total_pod_requests karpenter_nodes_system_overhead
karpenter_nodepools_usage karpenter_nodepools_limit karpenter_pods_state karpenter_pods_startup_duration_seconds
karpenter_cluster_state_synced karpenter_cluster_state_node_count karpenter_cluster_state_unsynced_time_seconds
karpenter_voluntary_disruption_decisions_total karpenter_voluntary_disruption_eligible_nodes karpenter_voluntary_disruption_decision_evaluation_duration_seconds
karpenter_interruption_deleted_messages_total karpenter_interruption_message_queue_duration_seconds karpenter_cloudprovider_duration_seconds
karpenter_cloudprovider_instance_type_offering_available karpenter_cloudprovider_batcher_batch_size karpenter_cloudprovider_batcher_batch_time_seconds
operator_node_status_condition_count operator_ec2nodeclass_status_condition_current_status_seconds operator_nodeclaim_status_condition_transition_seconds
operator_node_termination_duration_seconds controller_runtime_reconcile_total workqueue_depth leader_election_master_status
client_go_request_total client_go_request_duration_seconds aws_sdk_go_request_total aws_sdk_go_request_attempt_duration_seconds`

func scrape(ctx context.Context) (map[string]*dto.MetricFamily, error) {
	response, err := http.DefaultClient.Do(lo.Must(http.NewRequestWithContext(ctx, http.MethodGet, controller.MetricsURL, nil)))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(response.Body)
}

// series returns the controller's gauges and counters, but for those of other instance
// types than m5.xlarge, by name{label="value",...}.
func series(ctx context.Context) (map[string]float64, error) {
	families, err := scrape(ctx)
	values := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.Metric {
			labels := lo.Map(metric.Label, func(label *dto.LabelPair, _ int) string { return label.GetName() + `="` + label.GetValue() + `"` })
			if !strings.Contains(name, "_instance_type_") || slices.Contains(labels, `instance_type="m5.xlarge"`) {
				values[name+"{"+strings.Join(labels, ",")+"}"] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return values, err
}

// installShadow applies a second release of the chart, in shadow mode and with a
// policy. It returns the variables with which a replica is that release's.
func installShadow(ctx context.Context) (variables []string) {
	GinkgoHelper()
	const strategy = `"RemovePodsViolatingNodeTaints"`
	helm := exec.CommandContext(ctx, lo.Must(process.Find("helm")), "template", "stowage-shadow", filepath.Join(root, "charts/stowage"),
		"--namespace", sandbox.Namespace, "--set", "settings.clusterName=sandbox,settings.shadowMode=true", "--set-json",
		`deschedulerPolicy={"profiles":[{"name":"main","pluginConfig":[{"name":`+strategy+`}],"plugins":{"deschedule":{"enabled":[`+strategy+`]}}}]}`)
	helm.Env, helm.Stderr = []string{"HOME=" + box.Dir()}, GinkgoWriter
	var deployment appsv1.Deployment
	for _, object := range lo.Must(sandbox.Decode(bytes.NewReader(lo.Must(helm.Output())))) {
		if object.GetKind() == "Deployment" {
			Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment)).To(Succeed())
			continue
		}
		Expect(box.Apply(ctx, object)).To(Succeed())
		DeferCleanup(func(ctx context.Context) error { return box.Client.Delete(ctx, object) })
	}
	pod, token := deployment.Spec.Template.Spec, &authenticationv1.TokenRequest{}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: pod.ServiceAccountName}}
	Expect(box.Client.SubResource("token").Create(ctx, account, token)).To(Succeed())
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(box.ControlPlane.WriteKubeconfig(kubeconfig, token.Status.Token)).To(Succeed())
	for _, variable := range pod.Containers[0].Env {
		// The sandbox chooses the ports.
		if variable.ValueFrom == nil && !strings.HasSuffix(variable.Name, "_PORT") {
			variables = append(variables, variable.Name+"="+variable.Value)
		}
	}
	return append(variables, "KUBECONFIG="+kubeconfig)
}
