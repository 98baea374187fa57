package sandbox

import (
	"context"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Dump writes the cluster to a file from which `stowage plan` can plan.
func (s *Sandbox) Dump(ctx context.Context, path string) error {
	all := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
	for _, kind := range [][2]string{
		{"karpenter.sh/v1", "NodePool"}, {"karpenter.k8s.aws/v1", "EC2NodeClass"}, {"karpenter.sh/v1", "NodeClaim"},
		{"v1", "Node"}, {"v1", "Namespace"}, {"v1", "Pod"}, {"apps/v1", "DaemonSet"}, {"policy/v1", "PodDisruptionBudget"},
		{"v1", "PersistentVolumeClaim"}, {"v1", "PersistentVolume"}, {"storage.k8s.io/v1", "StorageClass"}, {"storage.k8s.io/v1", "CSINode"},
	} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0], "kind": kind[1] + "List"}}
		if err := s.Client.List(ctx, list); err != nil {
			return err
		}
		for _, item := range list.Items {
			item.SetManagedFields(nil)
			all.Items = append(all.Items, item)
		}
	}
	content, err := all.MarshalJSON()
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
