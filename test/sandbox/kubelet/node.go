package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	leaseRenewal = 10 * time.Second
	leaseSeconds = 40

	// GPUResource is advertised while a device plugin runs on a node with GPUs.
	GPUResource corev1.ResourceName = "nvidia.com/gpu"
)

// object is a JSON object in a patch.
type object = map[string]any

func (f *Fleet) syncNode(ctx context.Context, name string) error {
	m, node := f.machine(name), cached[corev1.Node](f.nodes, name)
	switch {
	case m == nil:
		return nil
	case m.stopped.Load():
		return f.removeIfDown(ctx, node)
	case time.Now().Before(m.registerAt):
		f.nodeQueue.AddAfter(name, time.Until(m.registerAt))
		return nil
	case !m.registered:
		return f.register(ctx, m)
	case node == nil:
		return nil // A kubelet registers once, even if its Node is deleted.
	case slices.ContainsFunc(node.Spec.Taints, isUninitializedTaint):
		return f.initialize(ctx, m, node)
	}

	if err := f.renewLease(ctx, m, node); err != nil {
		return err
	}
	f.nodeQueue.AddAfter(name, time.Until(m.renewAt))
	if left := time.Until(m.readyAt); left > 0 {
		f.nodeQueue.AddAfter(name, left)
		return nil
	}
	if m.hold != nil && !m.hold.released.Load() {
		f.nodeQueue.AddAfter(name, instancePollInterval)
		return nil
	}
	if err := errors.Join(f.liftTaints(ctx, node), f.reportStatus(ctx, m, node), f.registerDriver(ctx, m, node)); err != nil {
		return err
	}
	if !m.booted.Swap(true) {
		f.options.Log.Info("node is ready", "node", name, "instance", m.instance.ID)
		for _, pod := range f.podsOn(name) {
			f.podQueue.Add(client.ObjectKeyFromObject(pod).String())
		}
	}
	return nil
}

// register creates the Node as not ready. With no Ready condition at all, the
// not-ready taint would be lifted at once and pods would bind before the boot.
func (f *Fleet) register(ctx context.Context, m *machine) error {
	node := m.node.DeepCopy()
	node.Status.Conditions = []corev1.NodeCondition{readyCondition(corev1.ConditionFalse, "KubeletNotReady")}
	_, err := f.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if apierrors.IsInvalid(err) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.recordBootError(m.instance, err)
	} else if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	m.registered = true
	return nil
}

func isUninitializedTaint(taint corev1.Taint) bool { return taint.Key == uninitializedTaint }

// initialize is the cloud controller's part in a registration.
func (f *Fleet) initialize(ctx context.Context, m *machine, node *corev1.Node) error {
	node = node.DeepCopy()
	maps.Copy(node.Labels, m.cloudLabels())
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isUninitializedTaint)
	_, err := f.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) {
		return nil // The newer version is on its way, and will be queued.
	}
	return client.IgnoreNotFound(err)
}

// removeIfDown deletes the Node of an ended instance, but, like the cloud
// controller, only once the Node has stopped being ready.
func (f *Fleet) removeIfDown(ctx context.Context, node *corev1.Node) error {
	if node == nil || node.DeletionTimestamp != nil || IsNodeReady(node) {
		return nil
	}
	return client.IgnoreNotFound(f.client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}))
}

func (f *Fleet) renewLease(ctx context.Context, m *machine, node *corev1.Node) error {
	now := metav1.NowMicro()
	if now.Time.Before(m.renewAt) {
		return nil
	}
	leases := f.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	patch, err := json.Marshal(object{"spec": object{"renewTime": now}})
	if err != nil {
		return err
	}
	if _, err = leases.Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}); apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: ownedBy(node)},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: &now},
		}, metav1.CreateOptions{})
	}
	if err == nil {
		m.renewAt = now.Add(leaseRenewal)
	}
	return err
}

func ownedBy(node *corev1.Node) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
}

// reportStatus writes only what differs: the Lease alone keeps a Node ready.
func (f *Fleet) reportStatus(ctx context.Context, m *machine, node *corev1.Node) error {
	status := object{}
	if !IsNodeReady(node) {
		status["conditions"] = []corev1.NodeCondition{readyCondition(corev1.ConditionTrue, "KubeletReady")}
	}
	var gpus int64
	if m.gpus > 0 && slices.ContainsFunc(f.podsOn(node.Name), isRunningDevicePlugin) {
		gpus = m.gpus
	}
	if advertised := node.Status.Allocatable[GPUResource]; advertised.Value() != gpus {
		devices := corev1.ResourceList{GPUResource: *resource.NewQuantity(gpus, resource.DecimalSI)}
		status["capacity"], status["allocatable"] = devices, devices
	}
	if inUse := f.volumesInUse(node.Name); !slices.Equal(inUse, node.Status.VolumesInUse) {
		status["volumesInUse"] = inUse
	}
	if len(status) == 0 {
		return nil
	}
	patch, err := json.Marshal(object{"metadata": object{"labels": object{ebsZoneLabel: m.instance.Zone}}, "status": status})
	if err != nil {
		return err
	}
	_, err = f.client.CoreV1().Nodes().PatchStatus(ctx, node.Name, patch)
	return client.IgnoreNotFound(err)
}

func readyCondition(status corev1.ConditionStatus, reason string) corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: status, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}
}

// IsNodeReady reports whether the Node's Ready condition is true.
func IsNodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
