package manifests

import (
	"fmt"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

// resolveBuffers gives each CapacityBuffer its pod and its size.
func (b *builder) resolveBuffers() {
	total := 0
	for _, object := range ofType[*autoscalingv1beta1.CapacityBuffer](b.others) {
		if object.DeletionTimestamp != nil {
			continue
		}
		resolved := buffer.Resolve(object, func(ref buffer.Ref) (metav1.Object, error) {
			return lo.FromPtr(b.named[objectKey{ref.Kind, object.Namespace, ref.Name}]).object, nil
		})
		if total += resolved.Replicas; total > maxExpandedPods {
			b.fail(b.about(object), fmt.Errorf("the buffers come to over %d pods, which is the limit; lower spec.replicas", maxExpandedPods))
			return
		}
		b.cluster.Buffers = append(b.cluster.Buffers, resolved)
	}
}
