package fleet

import (
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// Validate reports settings of a class that a launch could not honour.
func Validate(class *awsv1.EC2NodeClass) error {
	if err := nodeclass.Validate(class); err != nil {
		return err
	}
	return tags.Validate(class)
}
