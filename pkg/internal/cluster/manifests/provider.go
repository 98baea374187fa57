package manifests

import (
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Provider is what reading needs of a cloud. It uses no network.
type Provider interface {
	cloud.ClassKind

	// Kinds returns kinds.All and the provider's node class.
	Kinds() []kinds.Kind
	// Upgrade returns the objects that change, or are added, when those of older API
	// versions are converted.
	Upgrade([]Object) []Upgraded
	// AdmitClass applies the CRD's defaults, and names the first field that cannot be used.
	AdmitClass(model.NodeClass) error
	// DescribeEmptyClass says in a few words what a class without settings launches.
	DescribeEmptyClass() string
}

// Upgraded is an object in the version of its Go type.
type Upgraded struct {
	Object

	// From is the position of the object that it replaces or, if it is Added, stems from.
	From  int
	Added bool
	// Missing is set on an added class that stands for one that the input lacks, to that one's name.
	Missing string
	// Fault says why the conversion is incomplete. A pool or class that has one launches nothing.
	Fault error
}
