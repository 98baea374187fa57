package wiring_test

import (
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Subnets has no counts, so every spec also shows that launches go ahead without them.
func (*fakeCloud) Subnets(*awsv1.EC2NodeClass) []catalog.Subnet { return nil }
