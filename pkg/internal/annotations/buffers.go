package annotations

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// SetBuffers records the pods of the buffers that a claim is launched for, by their class.
func SetBuffers(claim *karpv1.NodeClaim, pods []*corev1.Pod) {
	entries := slices.Sorted(slices.Values(lo.Map(pods, func(pod *corev1.Pod, _ int) string { return bufferEntry(pod) })))
	set(&claim.ObjectMeta, stowage.BuffersAnnotation, strings.Join(entries, ","))
}

// MeantFor reports whether a claim was launched for a buffer's pod as that is now.
func MeantFor(claim *karpv1.NodeClaim, pod *corev1.Pod) bool {
	entries := list(&claim.ObjectMeta, stowage.BuffersAnnotation)
	return len(entries) > 0 && slices.Contains(entries, bufferEntry(pod))
}

func bufferEntry(pod *corev1.Pod) string { return kube.PodKey(pod) + "=" + Class(pod) }
