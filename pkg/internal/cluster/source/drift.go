package source

import (
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
)

// MarkDrifted does the drift controller's work as far as files allow. A condition
// that a claim came with stays, since it may rest on what only EC2 knows.
func (in *Input) MarkDrifted() {
	cluster, classes := in.Cluster, in.Classes
	poolNamed, classNamed := lo.KeyBy(cluster.NodePools, (*karpv1.NodePool).GetName), lo.KeyBy(classes, (*awsv1.EC2NodeClass).GetName)
	for _, claim := range cluster.NodeClaims {
		if !kube.Managed(claim.Spec.NodeClassRef) {
			continue
		}
		class := claim.Spec.NodeClassRef.Name
		verdict := drift.Judge(drift.Facts{
			Now: cluster.Now, Claim: claim, Pool: poolNamed[kube.PoolName(claim)], Class: classNamed[class], Types: cluster.InstanceTypes[class],
		})
		if verdict.Reason != "" {
			verdict.Record(claim, cluster.Now)
		}
	}
}
