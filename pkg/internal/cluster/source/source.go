// Package source gives the commands a cluster to reason about, from files or from
// an API server, with the instance types and prices of a catalog.
package source

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Options say where a cluster and its prices come from.
type Options struct {
	// Provider is required.
	Provider Provider

	// Paths are manifest files and directories. The path "-" stands for Stdin.
	Paths []string
	Stdin io.Reader
	// Live, if it is set, is read in place of Paths.
	Live *Live
	// Progress, if it is set, is told what is being done.
	Progress func(doing string)

	// CatalogFile replaces the built-in catalog, and excludes Region.
	CatalogFile string
	Region      string
	// Now is by default the time of the input's snapshot, or else the present.
	Now time.Time
}

// Input is a cluster that is ready for a planner.
type Input struct {
	*manifests.Input

	// Prices is nil when a catalog file supplied them.
	Prices *Prices
	// Namespace is that of the kubeconfig context, and empty for files.
	Namespace string
	// Decoded is when reading ended and work on the objects began.
	Decoded time.Time

	provider Provider
}

// Load reads a cluster. Its error has a line for each fault.
func Load(ctx context.Context, options Options) (*Input, error) {
	read, namespace, err := options.read(ctx)
	if err != nil {
		return nil, err
	}
	// The texts would stay in memory throughout planning.
	read.Objects = nil
	input := &Input{Input: read, Namespace: namespace, provider: options.Provider}
	typesOf, err := input.openCatalog(options)
	if err != nil {
		return nil, err
	}
	input.Decoded = time.Now()
	input.Cluster.Now = cmp.Or(options.Now, lo.FromPtr(read.Snapshot).TakenAt, input.Decoded)
	readActiveMoves(input.Cluster)
	input.Cluster.InstanceTypes = map[string][]*catalog.InstanceType{}
	for _, class := range input.Classes {
		if input.Cluster.InstanceTypes[class.GetName()], err = typesOf(class); err != nil {
			return nil, err
		}
	}
	return input, ctx.Err()
}

// read also returns the namespace of the kubeconfig context.
func (o Options) read(ctx context.Context) (*manifests.Input, string, error) {
	if o.Live == nil {
		o.tell("Reading manifests")
		read, err := manifests.Read(o.Provider, o.Paths, o.Stdin)
		return read, "", err
	}
	saved, namespace, err := o.readLive(ctx)
	if err != nil {
		return nil, "", err
	}
	o.tell("Decoding objects")
	read, err := manifests.ReadCluster(o.Provider, "the cluster", saved.encode())
	return read, namespace, err
}

func (o Options) tell(doing string) {
	if o.Progress != nil {
		o.Progress(doing)
	}
}
