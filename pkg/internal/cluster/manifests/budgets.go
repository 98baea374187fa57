package manifests

import (
	"encoding/json"
	"sync"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// completeBudgets computes each missing status from the pods.
func (b *builder) completeBudgets() {
	pods := sync.OnceValue(func() podIndex { return newPodIndex(b.cluster.Pods) })
	for _, pdb := range b.cluster.PDBs {
		// Only the text tells a missing status from one that allows no disruption.
		var given struct{ Status *struct{} }
		if json.Unmarshal(b.subjects[pdb].given.Text, &given) != nil || given.Status != nil {
			continue
		}
		var expected, healthy int32
		for pod := range pods().selected(pdb.Namespace, pdb.Spec.Selector) {
			if expected++; pod.DeletionTimestamp == nil && kube.PodReady(pod) {
				healthy++
			}
		}
		pdb.Status = kube.PDBStatus(pdb, expected, healthy)
	}
}
