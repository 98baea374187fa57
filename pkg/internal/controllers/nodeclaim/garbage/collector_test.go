package garbage

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
)

func TestGarbage(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Garbage")
}

var _ = DescribeTable("an instance of a shared launch",
	func(token, providerID string, orphaned int) {
		claim := &karpv1.NodeClaim{Status: karpv1.NodeClaimStatus{ProviderID: providerID}}
		claim.Name, claim.Annotations = "claim", map[string]string{stowage.LaunchTokenAnnotation: token}
		found := orphans([]*cloud.Instance{{ProviderID: "i-1", SharedToken: "PARTY"}}, []*karpv1.NodeClaim{claim}, time.Now())
		Expect(found).To(HaveLen(orphaned))
	},
	Entry("stays while a member has yet to learn of its own", "PARTY/3/5", "", 0),
	Entry("stays with its claim", "PARTY/3/5", "i-1", 0),
	Entry("goes once every member has another", "PARTY/3/5", "i-2", 1),
	Entry("is not kept by the launches of others", "OTHER/3/5", "", 1),
)
