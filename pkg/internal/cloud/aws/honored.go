package aws

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// reportIgnored keeps a false condition on a class for as long as it has settings
// that its family cannot apply. Such a class still launches nodes.
func (p *Provider) reportIgnored(class *awsv1.EC2NodeClass) error {
	if faults := nodeclass.Ignored(class); len(faults) > 0 {
		return p.record(class, stowage.ConditionFullyHonored, &problem{"SettingsNotActedOn", strings.Join(faults, ". ")})
	}
	meta.RemoveStatusCondition(&class.Status.Conditions, stowage.ConditionFullyHonored)
	return nil
}
