package main

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

const (
	// podsPerNode is how many pods of podCPU fit the pool's one instance type.
	podsPerNode = 3
	podCPU      = "1200m"
	// fewestNodes hold a workload of every kind.
	fewestNodes = 3
)

type kind int

const (
	deployment kind = iota
	// guardedDeployment has a PodDisruptionBudget with minAvailable: 1.
	guardedDeployment
	statefulSet
	job
)

type app struct {
	name     string
	kind     kind
	replicas int
}

// mix is repeated until the nodes are full.
var mix = []app{
	{"lone", deployment, 1}, {"guarded", guardedDeployment, 1}, {"pair", deployment, 2}, {"batch", job, 1}, {"store", statefulSet, 3},
	{"api", deployment, 4}, {"single", deployment, 1}, {"sole", guardedDeployment, 1}, {"web", deployment, 8}, {"trio", deployment, 3},
}

// fill returns the apps whose pods need exactly that many nodes.
func fill(nodes int) (apps []app) {
	for i, room := 0, nodes*podsPerNode; room > 0; i++ {
		a := mix[i%len(mix)]
		a.name, a.replicas = fmt.Sprint(a.name, "-", i/len(mix)+1), min(a.replicas, room)
		apps, room = append(apps, a), room-a.replicas
	}
	return apps
}

func (a app) isDeployment() bool { return a.kind == deployment || a.kind == guardedDeployment }

func (a app) objects(jobTime time.Duration) []client.Object {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: a.name}
	replicas := new(int32(a.replicas))
	labels := func() map[string]string { return map[string]string{"app": a.name} }
	selector := func() *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: labels()} }
	pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels()}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Image: "registry.k8s.io/pause:3.10", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(podCPU), corev1.ResourceMemory: resource.MustParse("1Gi")},
		}}},
	}}
	switch a.kind {
	case job:
		pod.Annotations, pod.Spec.RestartPolicy = map[string]string{kubelet.RunsForAnnotation: jobTime.String()}, corev1.RestartPolicyNever
		return []client.Object{&batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: pod}}}
	case statefulSet:
		return []client.Object{&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{
			Replicas: replicas, Selector: selector(), Template: pod, PodManagementPolicy: appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
			}}},
		}}}
	}
	objects := []client.Object{
		&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector(), Template: pod}},
		&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: labels(), Ports: []corev1.ServicePort{{Port: 80}}}},
	}
	if a.kind == guardedDeployment {
		objects = append(objects, &policyv1.PodDisruptionBudget{
			ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector(), MinAvailable: new(intstr.FromInt32(1))},
		})
	}
	return objects
}
