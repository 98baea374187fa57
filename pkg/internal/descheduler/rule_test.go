package descheduler_test

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

var now = time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)

// pod returns a running pod of a ReplicaSet, two hours old, with the fields laid
// over it. It is as the controller's cache would hold it.
func pod(fields string) *corev1.Pod {
	GinkgoHelper()
	var p corev1.Pod
	for _, text := range []string{
		`metadata: {namespace: shop, name: web, labels: {app: web}, creationTimestamp: "2026-01-15T10:00:00Z", ownerReferences: [{kind: ReplicaSet}]},
		 status: {phase: Running, startTime: "2026-01-15T11:00:00Z"}`, fields,
	} {
		Expect(yaml.UnmarshalStrict([]byte("{"+text+"}"), &p)).To(Succeed())
	}
	Expect(cache.Strip(&p)).To(BeIdenticalTo(&p))
	return &p
}

var _ = DescribeTable("a rule's scope",
	func(text string, want bool) { Expect(onlyRule(text).Covers(pod(""))).To(Equal(want)) },
	Entry(nil, plugin(descheduler.NodeTaints, "namespaces: {include: [shop]}, labelSelector: {matchLabels: {app: web}}", ""), true),
	Entry(nil, plugin(descheduler.PodAntiAffinity, "namespaces: {include: [other]}", ""), false),
	Entry(nil, plugin(descheduler.TopologySpread, "labelSelector: {matchLabels: {app: db}}", ""), false),
	Entry(nil, plugin(descheduler.Duplicates, "excludeOwnerKinds: [Job]", ""), true),
	Entry(nil, plugin(descheduler.Duplicates, "excludeOwnerKinds: [ReplicaSet]", ""), false),
	Entry(nil, plugin(descheduler.FailedPods, "excludeOwnerKinds: [ReplicaSet]", ""), false),
	Entry(nil, plugin(descheduler.PodLifeTime, "states: [Running], ownerKinds: {include: [Job]}", ""), false),
	Entry(nil, plugin(descheduler.LowUtilization, cpuBand+", evictableNamespaces: {exclude: [shop]}", ""), false),
	Entry(nil, strategy(descheduler.Duplicates, "removeDuplicates: {excludeOwnerKinds: [ReplicaSet]}"), false),
	Entry(nil, strategy(descheduler.FailedPods, "namespaces: {exclude: [shop]}"), false),
	Entry(nil, strategy(descheduler.HighUtilization, "namespaces: {exclude: [shop]}, nodeResourceUtilizationThresholds: {thresholds: {cpu: 1}}"), false),
)

var _ = DescribeTable("the taints that count",
	func(text string, effect corev1.TaintEffect, want bool) {
		Expect(onlyRule(text).CountsTaint(corev1.Taint{Key: "k", Value: "v", Effect: effect})).To(Equal(want))
	},
	Entry(nil, plugin(descheduler.NodeTaints, "", ""), corev1.TaintEffectNoSchedule, true),
	Entry(nil, plugin(descheduler.NodeTaints, "", ""), corev1.TaintEffectNoExecute, false),
	Entry(nil, plugin(descheduler.NodeTaints, "", ""), corev1.TaintEffectPreferNoSchedule, false),
	Entry(nil, strategy(descheduler.NodeTaints, "includePreferNoSchedule: true"), corev1.TaintEffectPreferNoSchedule, true),
	Entry(nil, strategy(descheduler.NodeTaints, "excludedTaints: [k]"), corev1.TaintEffectNoSchedule, false),
	Entry(nil, plugin(descheduler.NodeTaints, "excludedTaints: [k=w]", ""), corev1.TaintEffectNoSchedule, true),
	Entry(nil, plugin(descheduler.NodeTaints, "includedTaints: [k=v]", ""), corev1.TaintEffectNoSchedule, true),
	Entry(nil, plugin(descheduler.NodeTaints, "includedTaints: [j]", ""), corev1.TaintEffectNoSchedule, false),
)

const (
	crashing = "status: {containerStatuses: [{restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}}, {restartCount: 1}], initContainerStatuses: [{restartCount: 2}]}"
	killed   = "status: {phase: Failed, containerStatuses: [{state: {terminated: {reason: OOMKilled, exitCode: 137}}}]}"
	debugged = "status: {ephemeralContainerStatuses: [{state: {terminated: {exitCode: 2}}}]}"
	unready  = `status: {conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-01-15T11:50:00Z"}]}`
)

var _ = DescribeTable("the pods that are restarted or cleaned up",
	func(text, fields, want string) {
		why, ok := onlyRule(text).Selects(pod(fields), now)
		Expect(why).To(Equal(want))
		Expect(ok).To(Equal(want != ""))
	},
	Entry(nil, plugin(descheduler.NodeTaints, "", ""), killed, ""),
	Entry(nil, plugin(descheduler.TooManyRestarts, "podRestartThreshold: 4, states: [CrashLoopBackOff]", ""), crashing, "it has restarted 4 times"),
	Entry(nil, plugin(descheduler.TooManyRestarts, "podRestartThreshold: 5", ""), crashing, ""),
	Entry(nil, plugin(descheduler.TooManyRestarts, "podRestartThreshold: 1, states: [CrashLoopBackOff]", ""), "status: {containerStatuses: [{restartCount: 3}]}", ""),
	Entry(nil, plugin(descheduler.TooManyRestarts, "podRestartThreshold: 1", ""), "status: {phase: Succeeded, containerStatuses: [{restartCount: 3}]}", ""),
	Entry(nil, strategy(descheduler.TooManyRestarts, "podsHavingTooManyRestarts: {podRestartThreshold: 5, includingInitContainers: true}"), crashing, "it has restarted 6 times"),
	Entry(nil, plugin(descheduler.FailedPods, "", ""), killed, "it has failed"),
	Entry(nil, plugin(descheduler.FailedPods, "", ""), crashing, ""),
	Entry(nil, plugin(descheduler.FailedPods, "", ""), killed+`, metadata: {creationTimestamp: "2026-01-15T11:00:01Z"}`, ""),
	Entry(nil, plugin(descheduler.FailedPods, "reasons: [OOMKilled], exitCodes: [137]", ""), killed, "it has failed with OOMKilled"),
	Entry(nil, plugin(descheduler.FailedPods, "reasons: [OOMKilled], exitCodes: [1]", ""), killed, ""),
	Entry(nil, strategy(descheduler.FailedPods, "failedPods: {reasons: [Evicted]}"), killed, ""),
	Entry(nil, strategy(descheduler.FailedPods, "failedPods: {reasons: [Evicted]}"), "status: {phase: Failed, reason: Evicted}", "it has failed with Evicted"),
	Entry(nil, plugin(descheduler.PodLifeTime, "maxPodLifeTimeSeconds: 7199", ""), "", "it is 120m old"),
	Entry(nil, plugin(descheduler.PodLifeTime, "maxPodLifeTimeSeconds: 7200", ""), "", ""),
	Entry(nil, plugin(descheduler.PodLifeTime, "maxPodLifeTimeSeconds: 9999999999", ""), "", ""),
	Entry(nil, plugin(descheduler.PodLifeTime, "maxPodLifeTimeSeconds: 1", ""), "metadata: {creationTimestamp: null}", ""),
	Entry(nil, strategy(descheduler.PodLifeTime, "podLifeTime: {maxPodLifeTimeSeconds: 1, podStatusPhases: [Pending]}"), "", ""),
	Entry(nil, plugin(descheduler.PodLifeTime, "states: [Pending, CrashLoopBackOff]", ""), crashing, "it is in the state CrashLoopBackOff"),
	Entry(nil, plugin(descheduler.PodLifeTime, "exitCodes: [2]", ""), debugged, ""),
	Entry(nil, plugin(descheduler.PodLifeTime, "exitCodes: [2], includingEphemeralContainers: true", ""), debugged, "a container exited with code 2"),
	Entry(nil, plugin(descheduler.PodLifeTime, `conditions: [{type: Ready, status: "False", minTimeSinceLastTransitionSeconds: 600}]`, ""), unready, "its condition Ready is False"),
	Entry(nil, plugin(descheduler.PodLifeTime, "conditions: [{type: Ready, minTimeSinceLastTransitionSeconds: 601}]", ""), unready, ""),
)

var _ = DescribeTable("the order of eviction",
	func(text string, inOrder ...string) {
		rule, pods := onlyRule(text), lo.Map(inOrder, func(fields string, _ int) *corev1.Pod { return pod(fields) })
		for i, a := range pods {
			Expect(slices.IndexFunc(pods, func(b *corev1.Pod) bool { return rule.Compare(a, b) <= 0 })).To(Equal(i))
			Expect(slices.IndexFunc(pods, func(b *corev1.Pod) bool { return rule.Compare(b, a) >= 0 })).To(Equal(i))
		}
	},
	Entry("is by priority, class, annotation and name", evictor(""),
		"spec: {priority: -1}, status: {qosClass: Guaranteed}", "metadata: {name: a}", "metadata: {name: b}",
		"metadata: {name: a, annotations: {descheduler.alpha.kubernetes.io/prefer-no-eviction: ''}}",
		"spec: {containers: [{resources: {requests: {cpu: 1}}}]}",
		"spec: {containers: [{resources: {requests: {cpu: 1, memory: 1}, limits: {cpu: 1, memory: 1}}}]}", "spec: {priority: 1}"),
	Entry("has most restarts first", plugin(descheduler.TooManyRestarts, "podRestartThreshold: 1", ""), crashing+", spec: {priority: 9}", ""),
	Entry("has the oldest first", plugin(descheduler.PodLifeTime, "states: [Running]", ""), "spec: {priority: 9}", `metadata: {creationTimestamp: "2026-01-15T11:00:00Z"}`),
)

var _ = Describe("the evictor", func() {
	const (
		scratch = "spec: {volumes: [{emptyDir: {}}]}"
		forced  = "annotations: {descheduler.alpha.kubernetes.io/evict: 'false'}"
		shy     = "metadata: {annotations: {descheduler.alpha.kubernetes.io/prefer-no-eviction: ''}}"
		onFast  = "podProtections: {extraEnabled: [PodsWithPVC], config: {PodsWithPVC: {protectedStorageClasses: [{name: fast}]}}}"
	)
	claiming := func(name string) string {
		return "spec: {volumes: [{persistentVolumeClaim: {claimName: " + name + "}}]}"
	}
	facts := descheduler.Facts{
		Now:             now,
		NamespaceLabels: func(name string) map[string]string { return map[string]string{"name": name} },
		Replicas:        func(*corev1.Pod) int { return 2 },
		HasPDB:          func(p *corev1.Pod) bool { return p.Name == "web" },
		StorageClassOf:  func(_, claim string) (string, bool) { return claim, claim != "missing" },
	}

	DescribeTable("keeps a pod, or lets it go",
		func(text, fields, want string) {
			Expect(onlyRule(text).Evictor.Protects(pod(fields), facts)).To(lo.Ternary(want == "", BeEmpty(), ContainSubstring(want)))
		},
		Entry(nil, evictor(""), claiming("fast")+", "+shy, ""),
		Entry(nil, evictor(""), scratch, "local storage"),
		Entry(nil, evictor(""), "spec: {volumes: [{hostPath: {path: /a}}]}", "local storage"),
		Entry(nil, evictor("podProtections: {defaultDisabled: [PodsWithLocalStorage]}"), scratch, ""),
		Entry(nil, strategy(descheduler.NodeTaints, "")+"evictLocalStoragePods: true", scratch, ""),
		Entry(nil, evictor(""), scratch+", metadata: {"+forced+"}", ""),
		Entry(nil, evictor("namespaceLabelSelector: {matchLabels: {name: other}}"), "metadata: {"+forced+"}", "namespace"),
		Entry(nil, evictor("namespaceLabelSelector: {matchLabels: {name: shop}}"), "", ""),
		Entry(nil, evictor(""), `metadata: {deletionTimestamp: "2026-01-15T11:00:00Z", `+forced+"}", "terminating"),
		Entry(nil, evictor(""), "metadata: {annotations: {kubernetes.io/config.source: file}}", "static"),
		Entry(nil, evictor(""), "metadata: {ownerReferences: [{kind: DaemonSet}]}", "DaemonSet"),
		Entry(nil, evictor("evictDaemonSetPods: true"), "metadata: {ownerReferences: [{kind: DaemonSet}]}", ""),
		Entry(nil, evictor(""), killed+", metadata: {ownerReferences: []}", "no owner"),
		Entry(nil, evictor("evictFailedBarePods: true"), "metadata: {ownerReferences: []}", "no owner"),
		Entry(nil, evictor("evictFailedBarePods: true"), killed+", metadata: {ownerReferences: []}", ""),
		Entry(nil, evictor(""), "spec: {priority: 2000000000}", "system-critical"),
		Entry(nil, evictor("evictSystemCriticalPods: true"), "spec: {priority: 2000000000}", ""),
		Entry(nil, evictor("priorityThreshold: {name: high}"), "spec: {priority: 99}", ""),
		Entry(nil, strategy(descheduler.NodeTaints, "thresholdPriorityClassName: high"), "spec: {priority: 100}", "not below 100"),
		Entry(nil, evictor("ignorePvcPods: true"), claiming("slow"), "PersistentVolumeClaim"),
		Entry(nil, evictor(onFast), claiming("slow"), ""),
		Entry(nil, evictor(onFast), claiming("fast"), "PersistentVolumeClaim"),
		Entry(nil, evictor(onFast), claiming("missing"), "PersistentVolumeClaim"),
		Entry(nil, evictor("podProtections: {extraEnabled: [PodsWithResourceClaims]}"), "spec: {resourceClaims: [{name: a}]}", "ResourceClaim"),
		Entry(nil, evictor("noEvictionPolicy: Mandatory"), shy, "prefer-no-eviction"),
		Entry(nil, evictor("labelSelector: {matchLabels: {app: db}}"), "", "labelSelector"),
		Entry(nil, evictor("minPodAge: 1h, minReplicas: 2, ignorePodsWithoutPDB: true"), "", ""),
		Entry(nil, evictor("minPodAge: 61m"), "", "less than"),
		Entry(nil, evictor("minPodAge: 1s"), "status: {startTime: null}", "less than"),
		Entry(nil, evictor("minReplicas: 3"), "", "fewer than 3"),
		Entry(nil, evictor("ignorePodsWithoutPDB: true"), "metadata: {name: other}", "PodDisruptionBudget"),
	)

	DescribeTable("keeps a pod when a fact is unknown",
		func(args string) {
			Expect(onlyRule(evictor(args)).Evictor.Protects(pod(claiming("slow")), descheduler.Facts{Now: now})).NotTo(BeEmpty())
		},
		Entry(nil, "minReplicas: 2"), Entry(nil, "ignorePodsWithoutPDB: true"), Entry(nil, onFast),
		Entry(nil, "namespaceLabelSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}"),
	)
})
