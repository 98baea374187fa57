package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

const (
	churnStep = 3 * time.Second
	// driftSteps is the number of steps between two edits of a pool's template.
	driftSteps = 50
	// jobSteps is the number between two Jobs.
	jobSteps = 25
)

var pools = []string{"general", "spot"}

// app is a Deployment. Every pod of every app can be placed.
type app struct {
	name, pool, cpu string
	fewest, most    int
	spread          corev1.UnsatisfiableConstraintAction
	onePerNode      bool
	protected       bool
	// unavailable is its PDB's maxUnavailable. An app with a PDB keeps its size,
	// since Kubernetes itself does not hold a PDB across a change of replicas.
	unavailable int
}

var apps = []app{
	{name: "web", pool: "general", cpu: "700m", fewest: 6, most: 24, spread: corev1.ScheduleAnyway},
	{name: "api", pool: "general", cpu: "1200m", fewest: 3, most: 9, spread: corev1.DoNotSchedule},
	{name: "small", pool: "general", cpu: "200m", fewest: 5, most: 25},
	{name: "quorum", pool: "general", cpu: "500m", fewest: 5, most: 5, onePerNode: true, unavailable: 1},
	{name: "store", pool: "general", cpu: "600m", fewest: 9, most: 9, spread: corev1.ScheduleAnyway, unavailable: 3},
	{name: "training", pool: "general", cpu: "400m", fewest: 2, most: 2, protected: true},
	{name: "gateway", pool: "general", cpu: "300m", fewest: 1, most: 1},
	{name: "pair", pool: "general", cpu: "300m", fewest: 2, most: 2},
	{name: "batch", pool: "spot", cpu: "1500m", fewest: 2, most: 10},
	{name: "queue", pool: "spot", cpu: "600m", fewest: 6, most: 6, spread: corev1.ScheduleAnyway, unavailable: 2},
	{name: "render", pool: "spot", cpu: "300m", fewest: 1, most: 1, protected: true},
}

func (a app) guarded() bool { return a.unavailable > 0 }

func (a app) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: a.name}
}

func (a app) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}}
}

func (a app) deployment() *appsv1.Deployment {
	pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.selector().MatchLabels}, Spec: corev1.PodSpec{
		NodeSelector: map[string]string{karpv1.NodePoolLabelKey: a.pool},
		Containers: []corev1.Container{{Name: "main", Image: "registry.k8s.io/pause:3.10", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(a.cpu), corev1.ResourceMemory: resource.MustParse("256Mi")},
		}}},
	}}
	if a.spread != "" {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: a.spread, LabelSelector: a.selector()},
		}
	}
	if a.onePerNode {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: a.selector()}},
		}}
	}
	if a.protected {
		pod.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
	}
	return &appsv1.Deployment{ObjectMeta: a.meta(), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(a.fewest+a.most) / 2), Selector: a.selector(), Template: pod, RevisionHistoryLimit: new(int32(1)),
	}}
}

func (r *run) deploy(ctx context.Context) error {
	var errs []error
	for _, a := range apps {
		errs = append(errs, r.api.Create(ctx, a.deployment()), r.api.Create(ctx, &corev1.Service{
			ObjectMeta: a.meta(), Spec: corev1.ServiceSpec{Selector: a.selector().MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
		}))
		if a.guarded() {
			errs = append(errs, r.api.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: a.meta(), Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: a.selector(), MaxUnavailable: new(intstr.FromInt(a.unavailable)),
			}}))
		}
	}
	return errors.Join(errs...)
}

// startJob runs one pod for a minute.
func (r *run) startJob(ctx context.Context, step int) {
	pod := app{name: fmt.Sprint("report-", step), pool: "general", cpu: "300m"}.deployment().Spec.Template
	pod.Annotations, pod.Spec.RestartPolicy = map[string]string{kubelet.RunsForAnnotation: "1m"}, corev1.RestartPolicyNever
	r.fail(r.api.Create(ctx, &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: pod.Labels["app"]}, Spec: batchv1.JobSpec{Template: pod},
	}))
}

// podsExist returns nil if every Deployment has just the pods that it wants.
func (r *run) podsExist(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	errs := []error{r.api.List(ctx, &deployments)}
	for _, d := range deployments.Items {
		if wanted := *d.Spec.Replicas; d.Status.Replicas != wanted || d.Status.ReadyReplicas != wanted {
			errs = append(errs, fmt.Errorf("the Deployment %s has %d ready pods of %d, and wants %d", d.Name, d.Status.ReadyReplicas, d.Status.Replicas, wanted))
		}
	}
	return errors.Join(errs...)
}

// churn scales, rolls and protects workloads, starts Jobs, and drifts the pools in turn.
func (r *run) churn(ctx context.Context) {
	random := rand.New(rand.NewPCG(r.seed, 1))
	elastic := lo.Filter(apps, func(a app, _ int) bool { return a.most > a.fewest })
	unguarded := lo.Reject(apps, func(a app, _ int) bool { return a.guarded() })
	guarded := lo.Filter(apps, func(a app, _ int) bool { return a.guarded() })
	var pins sync.WaitGroup
	defer pins.Wait()
	for step := 0; pause(ctx, churnStep); step++ {
		switch roll := random.IntN(10); {
		case step%driftSteps == 0:
			pool := pools[step/driftSteps%len(pools)]
			say("churn: the pool %s drifts", pool)
			r.patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: pool}}, `{"spec":{"template":{"metadata":{"labels":{"example.com/revision":"%d"}}}}}`, step)
		case step%jobSteps == jobSteps-1:
			r.startJob(ctx, step)
		case roll < 6:
			a := pick(random, elastic)
			r.patch(ctx, &appsv1.Deployment{ObjectMeta: a.meta()}, `{"spec":{"replicas":%d}}`, a.fewest+random.IntN(a.most-a.fewest+1))
		case roll < 7:
			r.patch(ctx, &appsv1.Deployment{ObjectMeta: pick(random, unguarded).meta()}, `{"spec":{"template":{"metadata":{"annotations":{"example.com/revision":"%d"}}}}}`, step)
		default:
			a, choice, length := pick(random, guarded), random.Int(), between(random, 5*time.Second, 30*time.Second)
			pins.Go(func() { r.pin(ctx, a, choice, length) })
		}
	}
}

// pin gives a running pod do-not-disrupt for a while, as a job does in a critical phase.
func (r *run) pin(ctx context.Context, a app, choice int, length time.Duration) {
	var pods corev1.PodList
	r.fail(r.api.List(ctx, &pods, client.MatchingLabels(a.selector().MatchLabels)))
	if len(pods.Items) == 0 {
		return
	}
	pod := &pods.Items[choice%len(pods.Items)]
	r.patch(ctx, pod, `{"metadata":{"annotations":{%q:"true"}}}`, karpv1.DoNotDisruptAnnotationKey)
	pause(ctx, length)
	r.patch(ctx, pod, `{"metadata":{"annotations":{%q:null}}}`, karpv1.DoNotDisruptAnnotationKey)
}

// patch also works once the context has ended, so that every change can be undone.
func (r *run) patch(ctx context.Context, object client.Object, format string, args ...any) {
	r.fail(client.IgnoreNotFound(r.api.Patch(context.WithoutCancel(ctx), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))))
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)+1))).Round(time.Millisecond)
}
