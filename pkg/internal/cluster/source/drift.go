package source

import (
	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// MarkDrifted does the drift controller's work as far as files allow. A condition
// that a claim came with stays, since it may rest on what only the cloud knows.
func (in *Input) MarkDrifted() {
	cluster := in.Cluster
	pools, classes := lo.KeyBy(cluster.NodePools, (*karpv1.NodePool).GetName), lo.KeyBy(in.Classes, model.NodeClass.GetName)
	for _, claim := range cluster.NodeClaims {
		if !cluster.Cloud.Manages(claim.Spec.NodeClassRef) {
			continue
		}
		class := claim.Spec.NodeClassRef.Name
		verdict := drift.Facts{
			Kind: in.provider, Now: cluster.Now, Claim: claim, Pool: pools[kube.PoolName(claim)], Class: classes[class], Types: cluster.InstanceTypes[class],
		}.Judge()
		if verdict.Reason != "" {
			verdict.Record(claim, cluster.Now)
		}
	}
}
