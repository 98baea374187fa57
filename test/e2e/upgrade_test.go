package e2e_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

// releasedCommit is that of the last release. Move it on after each release.
const releasedCommit = "419dddcebefd49265d3ac06e56612db0c74ff653"

// The keys are spelled as the release stores them, so that renaming one fails the spec.
const (
	storedMove        = "stowage.sh/move"
	storedReplacement = "stowage.sh/replacement-in"
	storedPlannedPods = "stowage.sh/planned-pods"
	storedReserved    = "stowage.sh/reserved"
)

// upgradeClass sets many of the fields that go into the drift hash.
const upgradeClass = `
metadata: {name: upgrade}
spec:
  role: sandbox-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  tags: {team: storage}
  userData: "#!/bin/bash\necho booted\n"
  detailedMonitoring: true
  kubelet: {maxPods: 25, systemReserved: {memory: 100Mi}}
  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 40Gi, volumeType: gp3, encrypted: true}}]
`

// No state here depends on timing. A node that the spec keeps from booting, or a
// PodDisruptionBudget, holds each until the new controller leads.
var _ = It("An upgrade finishes the moves and the reservation that the release began, and replaces no node", Label("upgrade"), func(ctx context.Context) {
	By("building the release, and running it under its own chart")
	released := buildRelease(ctx)
	controller.Stop()
	Expect(box.UseRelease(ctx, filepath.Join(released, "stowage"), filepath.Join(released, "charts/stowage"))).To(Succeed())
	startController(ctx)
	upgrade := func(ctx context.Context) {
		GinkgoHelper()
		controller.Stop()
		Expect(box.UseRelease(ctx, built, filepath.Join(root, "charts/stowage"))).To(Succeed())
		startController(ctx)
	}
	// If the spec fails early, other specs must not meet the release.
	DeferCleanup(upgrade)

	class := create[awsv1.EC2NodeClass](ctx, upgradeClass)
	DeferCleanup(func(ctx context.Context) error { return box.Client.Delete(ctx, class) })
	// Each pool would replace a drifted node at once.
	newPool := func(name string) *scene {
		GinkgoHelper()
		return newSceneWith(ctx, "upgrade-"+name, func(pool *karpv1.NodePool) {
			pool.Spec.Template.Labels = map[string]string{"example.com/team": "storage"}
			pool.Spec.Template.Spec.NodeClassRef.Name = class.Name
			pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "example.com/soft", Effect: corev1.TaintEffectPreferNoSchedule}}
			pool.Spec.Template.Spec.ExpireAfter = "240h"
			pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "100%"}}
		})
	}
	steady, booting, draining, reserving := newPool("steady"), newPool("booting"), newPool("draining"), newPool("reserving")
	scenes := []*scene{steady, booting, draining, reserving}

	By("having it launch nodes")
	steady.deploy(ctx, "web", 2, antiAffinity(corev1.LabelHostname))
	for _, s := range []*scene{booting, draining} {
		s.deploy(ctx, "worker", 1, requesting(corev1.ResourceCPU, "2500m"))
		s.settle(ctx, 1)
		s.deploy(ctx, "web", 1)
		// Its budget is to hold the move, which it could not if a successor were to start first.
		database := s.deploy(ctx, "database", 1, func(t *corev1.PodTemplateSpec) {
			t.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
		})
		patch(ctx, database, `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
		Expect(s.settle(ctx, 3).Machines).To(ConsistOf(HaveField("InstanceType", "m5.xlarge")))
	}
	steadyBefore := steady.settle(ctx, 2)
	witnesses := lo.SliceToMap(scenes, func(s *scene) (*scene, *watcher.Watcher) { return s, s.watch(ctx) })

	By("having it begin two moves to smaller nodes")
	finishBoot, beginDrain := holdBoots(booting, 0), holdBoots(draining, 0)
	for _, s := range []*scene{booting, draining} {
		patch(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "worker"}}, `{"spec":{"replicas":0}}`)
		Eventually(ctx, s.observe).Should(HaveField("Pods", HaveLen(2)))
		s.allow(ctx, "100%")
	}
	for _, s := range []*scene{booting, draining} {
		Eventually(ctx, s.observe).Should(HaveField("Machines", And(HaveLen(2), HaveEach(HaveField("Claim", Not(BeEmpty()))))))
	}
	// Any earlier, this would have kept the move from being planned.
	pdb := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: draining.name, Name: "database"}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "database"}}, MaxUnavailable: new(intstr.FromInt32(0)),
	}}
	createForSpec(ctx, pdb)
	Eventually(ctx, current).WithArguments(pdb).Should(HaveField("Status.CurrentHealthy", BeEquivalentTo(1)))
	beginDrain()
	Eventually(ctx, draining.expectMove).WithArguments("web").Should(Succeed())

	By("having it reserve three nodes, of which one boots")
	finishReservation := holdBoots(reserving, 1)
	reserving.deploy(ctx, "web", 3, softZoneSpread)
	Eventually(ctx, reserving.expectReservation).Should(Succeed())

	expectMidway := func() {
		GinkgoHelper()
		Eventually(ctx, booting.expectMove).Should(Succeed())
		Eventually(ctx, draining.expectMove).WithArguments("web").Should(Succeed())
		Eventually(ctx, reserving.expectReservation).Should(Succeed())
	}
	By("stopping it, and finding all three midway while no controller runs")
	controller.Stop()
	expectMidway()
	launched, hashes := len(box.Cloud.Instances()), driftHashes(ctx, steady, class)

	By("starting the new controller, which leaves them as they are while they are held")
	upgrade(ctx)
	// The gauge begins as the time at which the loop did, so only a later value shows a round.
	const passed = `stowage_loop_last_success_timestamp_seconds{loop="disruption"}`
	Eventually(ctx, series).Should(HaveKey(passed))
	Eventually(ctx, series).Should(HaveKeyWithValue(passed, BeNumerically(">", lo.Must(series(ctx))[passed])))
	expectMidway()

	By("letting them go on")
	finishBoot()
	finishReservation()
	Expect(box.Client.Delete(ctx, pdb)).To(Succeed())
	for _, s := range []*scene{booting, draining} {
		replacement := s.instances()[1]
		Eventually(ctx, s.claims).Should(ConsistOf(And(
			HaveField("Status.ProviderID", replacement.ProviderID()), HaveField("Annotations", Not(HaveKey(storedReplacement))))))
		Expect(s.settleOn(ctx, 1, 2).Machines).To(ConsistOf(And(HaveField("ID", replacement.ID), HaveField("InstanceType", "c5.large"))))
		Expect(witnesses[s].Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Disruptions", 1), HaveField("Evictions", 2)))
	}
	spread := reserving.settleOn(ctx, 3, 3)
	Expect(zonesOf(spread)).To(ConsistOf(fakeaws.Zones()))
	Expect(spread.Pods).To(HaveEach(HaveField("AsPlanned", true)))
	// The new controller ended both moves, and began none of its own.
	Expect(series(ctx)).To(And(
		HaveKeyWithValue(`stowage_moves_total{outcome="completed",reason="underutilized"}`, 2.0),
		Not(HaveKey(HavePrefix("karpenter_voluntary_disruption_decisions_total"))),
	))

	By("changing one pool, which shows that the new controller does look for drift in the release's nodes")
	booting.allow(ctx, "0")
	patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: booting.name}}, `{"spec":{"template":{"metadata":{"labels":{"example.com/team":"search"}}}}}`)
	drifted := HaveField("Status.Conditions", ContainElement(HaveField("Type", karpv1.ConditionDrifted)))
	Eventually(ctx, booting.claims).Should(ConsistOf(drifted))

	By("finding no other node drifted, and none replaced")
	for _, s := range []*scene{steady, draining, reserving} {
		Consistently(ctx, s.claims).Within(2 * time.Second).Should(HaveEach(Not(drifted)))
	}
	for _, s := range []*scene{steady, reserving} {
		Expect(witnesses[s].Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Disruptions", 0), HaveField("Evictions", 0)))
	}
	Expect(nodeNames(steady.settle(ctx, 2))).To(ConsistOf(nodeNames(steadyBefore)))
	Expect(driftHashes(ctx, steady, class)).To(Equal(hashes))
	Expect(box.Cloud.Instances()).To(HaveLen(launched))
})

// buildRelease returns a directory with the release's source and binary. Its path is the
// same in every run, so that Go's build cache serves the next.
func buildRelease(ctx context.Context) string {
	GinkgoHelper()
	run := func(dir string, input []byte, program string, args ...string) ([]byte, error) {
		command := exec.CommandContext(ctx, program, args...)
		command.Dir, command.Stdin, command.Stderr = dir, bytes.NewReader(input), GinkgoWriter
		return command.Output()
	}
	archive, err := run(root, nil, "git", "archive", releasedCommit)
	Expect(err).NotTo(HaveOccurred(), "git cannot read the last release's commit, %s. If this clone is shallow, run `git fetch --unshallow`", releasedCommit)
	dir, err := filepath.Abs(filepath.Join(root, "bin/released"))
	Expect(err).NotTo(HaveOccurred())
	Expect(os.RemoveAll(dir)).To(Succeed())
	Expect(os.MkdirAll(dir, 0o750)).To(Succeed())
	Expect(run(dir, archive, "tar", "-x", "-f", "-")).Error().NotTo(HaveOccurred())
	// Go would stamp it with the revision of the clone around it.
	Expect(run(dir, nil, "go", "build", "-buildvcs=false", "-o", "stowage", "./cmd/stowage")).Error().NotTo(HaveOccurred())
	return dir
}

func holdBoots(s *scene, spared int) (release func()) {
	release = box.HoldBoots(s.name, spared)
	DeferCleanup(release)
	return release
}

func tainted(key string) OmegaMatcher {
	return HaveField("Node", And(Not(BeNil()), HaveField("Spec.Taints", ContainElement(HaveField("Key", key)))))
}

// expectMove wants the scene's first node to be the source of a move to its second.
// The pods of the given apps run on the second, and the others still on the first.
func (s *scene) expectMove(g Gomega, ctx context.Context, moved ...string) { //nolint:revive // Gomega passes itself first.
	outcome, err := s.observe(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(s.instances()).To(HaveLen(2))
	source, replacement := s.instances()[0], s.instances()[1]
	g.Expect(s.claims(ctx)).To(ConsistOf(
		And(HaveField("Status.ProviderID", source.ProviderID()), HaveField("Annotations", HaveKey(storedMove)), HaveField("DeletionTimestamp", BeNil())),
		And(HaveField("Status.ProviderID", replacement.ProviderID()), HaveField("Annotations", HaveKey(storedReplacement))),
	))
	g.Expect(outcome.Machines).To(ContainElement(And(HaveField("ID", source.ID), tainted(karpv1.DisruptedTaintKey))))
	g.Expect(outcome.Pods).To(HaveLen(2))
	for _, pod := range outcome.Pods {
		want := lo.Ternary(slices.Contains(moved, pod.Labels["app"]), replacement, source)
		g.Expect(pod.Spec.NodeName).To(Equal(want.PrivateDNSName()), pod.Name)
	}
}

// expectReservation wants three nodes tainted for three pods, of which one is bound. Only
// the taint keeps the two others off its node.
func (s *scene) expectReservation(g Gomega, ctx context.Context) { //nolint:revive // Gomega passes itself first.
	outcome, err := s.observe(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(outcome.Machines).To(And(HaveLen(3), HaveEach(tainted(storedReserved))))
	g.Expect(outcome.Pods).To(HaveLen(3))
	g.Expect(outcome.Pending()).To(And(HaveLen(2), HaveEach(HaveField("Spec.Tolerations", ContainElement(HaveField("Key", storedReserved))))))
	for _, machine := range lo.Filter(outcome.Machines, func(m sandbox.Machine, _ int) bool { return m.Pods == 0 }) {
		g.Expect(s.claims(ctx)).To(ContainElement(And(HaveField("Name", machine.Claim), HaveField("Annotations", HaveKey(storedPlannedPods)))))
	}
}

// driftHashes returns those of a scene's pool, class and claims, by object and key.
func driftHashes(ctx context.Context, s *scene, class *awsv1.EC2NodeClass) map[string]string {
	GinkgoHelper()
	objects := []client.Object{&karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, class}
	for _, claim := range lo.Must(s.claims(ctx)) {
		objects = append(objects, &claim)
	}
	hashes := map[string]string{}
	for _, object := range objects {
		Expect(current(ctx, object)).To(HaveField("Annotations", HaveKey(HaveSuffix("-hash"))))
		for key, value := range object.GetAnnotations() {
			if strings.Contains(key, "-hash") {
				hashes[object.GetName()+" "+key] = value
			}
		}
	}
	return hashes
}
