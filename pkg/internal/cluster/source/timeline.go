package source

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Timeline is a timeline with the catalog that prices it.
type Timeline struct {
	*manifests.Timeline
	Provider Provider
	Catalog  Catalog
	// Prices is nil when a catalog file supplied them.
	Prices *Prices
}

// LoadTimeline reads the timeline at the one path of options.
func LoadTimeline(options Options) (*Timeline, error) {
	options.tell("Reading the timeline")
	read, err := manifests.ReadTimeline(options.Provider, options.Paths[0], options.Stdin)
	if err != nil {
		return nil, err
	}
	// The region follows from all the objects that there ever are.
	all := &Input{Input: &manifests.Input{Cluster: &model.Cluster{}}, provider: options.Provider}
	for _, change := range read.Changes {
		if class, isClass := change.Object.(model.NodeClass); isClass {
			all.Classes = append(all.Classes, class)
		} else if kind, found := kinds.Holding(change.Object); found && kind.Add != nil {
			kind.Add(all.Cluster, change.Object)
		} else if change.Observed != nil {
			all.Cluster.Nodes = append(all.Cluster.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelTopologyZone: change.Observed.Zone}}})
		}
	}
	typesOf, err := all.openCatalog(options)
	read.Warnings = append(read.Warnings, all.Warnings...)
	return &Timeline{read, options.Provider, typesOf, all.Prices}, err
}
