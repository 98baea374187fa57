// Package tags writes the tags that the stock IAM policy demands, and recognises
// a cluster's resources by them.
package tags

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
)

// Tag keys.
const (
	Name        = "Name"
	ClusterName = "eks:eks-cluster-name"
	NodePool    = karpv1.NodePoolLabelKey
	NodeClass   = awsv1.NodeClassLabelKey
	NodeClaim   = karpv1.Group + "/nodeclaim"
	// NodeClaimUID tells a claim from an earlier one of the same name.
	NodeClaimUID = stowage.Domain + "/nodeclaim-uid"
	// Launch stands in for both of those on instances that were launched together.
	Launch = stowage.Domain + "/launch"
)

const (
	owned = "owned"
	// maxClassTags leaves room, within EC2's 50, for the seven of an instance.
	maxClassTags   = 43
	maxKeyLength   = 127
	maxValueLength = 256
)

// Set holds tags by key.
type Set map[string]string

func ownerKey(cluster string) string { return "kubernetes.io/cluster/" + cluster }

// ForClass returns the tags of everything that is created for a class.
func ForClass(cluster string, class *awsv1.EC2NodeClass) Set {
	return lo.Assign(class.Spec.Tags, Set{ownerKey(cluster): owned, ClusterName: cluster, NodeClass: class.Name})
}

// LaunchedBy reports whether these are the tags of an instance or a launch template
// that was created for one of the cluster's classes. Managed node groups and EKS Auto
// Mode share the cluster's tags but have no class. The pool's tag is empty for a claim
// without a pool.
func (s Set) LaunchedBy(cluster string) bool { return s.Lacking(cluster) == "" }

// OwnedBy is LaunchedBy for instance profiles, which have no pool.
func (s Set) OwnedBy(cluster string) bool { return lo.Assign(s, Set{NodePool: ""}).LaunchedBy(cluster) }

// Lacking names, for a user, the tags without which LaunchedBy is false.
func (s Set) Lacking(cluster string) string {
	var lacking []string
	if s[ownerKey(cluster)] != owned {
		lacking = append(lacking, ownerKey(cluster)+"="+owned)
	}
	if name, named := s[ClusterName]; named && name != cluster {
		lacking = append(lacking, ClusterName+"="+cluster)
	}
	if s[NodeClass] == "" {
		lacking = append(lacking, NodeClass)
	}
	if _, pooled := s[NodePool]; !pooled {
		lacking = append(lacking, NodePool)
	}
	return strings.Join(lacking, ", ")
}

// EC2 returns the tags sorted by key, so that equal sets make equal requests.
func (s Set) EC2() []types.Tag {
	return lo.Map(slices.Sorted(maps.Keys(s)), func(key string, _ int) types.Tag { return types.Tag{Key: &key, Value: new(s[key])} })
}

// FromEC2 returns the tags of a resource.
func FromEC2(list []types.Tag) Set {
	return lo.SliceToMap(list, func(tag types.Tag) (string, string) { return aws.ToString(tag.Key), aws.ToString(tag.Value) })
}

// Filter returns one filter of a Describe call.
func Filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// ClusterFilters narrow a listing towards LaunchedBy, which still has to be checked.
func ClusterFilters(cluster string) []types.Filter {
	return []types.Filter{Filter("tag:"+ownerKey(cluster), owned), Filter("tag-key", NodeClass)}
}

// Validate reports a tag of the class that EC2 would refuse.
func Validate(class *awsv1.EC2NodeClass) error {
	if n := len(class.Spec.Tags); n > maxClassTags {
		return fmt.Errorf("spec.tags has %d tags, and an instance has room for %d beside its own; remove some", n, maxClassTags)
	}
	for _, key := range slices.Sorted(maps.Keys(class.Spec.Tags)) {
		if strings.HasPrefix(strings.ToLower(key), "aws:") {
			return fmt.Errorf("spec.tags has the key %q, but the prefix aws: is reserved; rename it", key)
		}
		if utf8.RuneCountInString(key) > maxKeyLength || utf8.RuneCountInString(class.Spec.Tags[key]) > maxValueLength {
			return fmt.Errorf("spec.tags[%.40s] is too long; keep keys to %d characters and values to %d", key, maxKeyLength, maxValueLength)
		}
	}
	return nil
}
