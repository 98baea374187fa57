// Package aws implements cloud.Provider on EC2. It configures the SDK, reads AWS's
// warnings, and joins the packages beneath it, which have one concern each.
package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/samber/lo"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/fleet"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/profiles"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	// upkeepInterval separates sweeps of idle templates, and retries of the catalog.
	upkeepInterval = 5 * time.Minute
	catalogMaxAge  = time.Hour
)

// Options configure a Provider.
type Options struct {
	// ClusterName names the EKS cluster. It is required.
	ClusterName string
	// ClusterEndpoint and ClusterCABundle (PEM, plain or in base64) replace what
	// EKS reports.
	ClusterEndpoint string
	ClusterCABundle string
	// ClusterDNS is given to kubelets whose class names no DNS server.
	ClusterDNS net.IP
	// IsolatedVPC stops calls to the Pricing API, and to IAM for a class that
	// brings its own instance profile.
	IsolatedVPC bool
	// VMMemoryOverheadPercent and ReservedENIs are those of nodeclass.Options.
	VMMemoryOverheadPercent float64
	ReservedENIs            int
	// ReservedCapacity lets classes use the capacity reservations that they select.
	ReservedCapacity bool
	// DisableDryRun validates classes without asking EC2.
	DisableDryRun bool
	// ReadOnly lets no call through that could change the account. Classes are then
	// resolved without dry runs, and keep the instance profile that they have.
	ReadOnly bool
	// Clock is the real clock if nil.
	Clock clock.Clock
}

// Provider launches a cluster's nodes on EC2.
type Provider struct {
	classes.Kind
	*awsapi.Account
	// Launcher provides Launch and InstanceTypes, and holds the parts that launches share with the rest.
	*fleet.Launcher
	// Client provides Terminate and TagRegistered.
	*instances.Client

	options  Options
	network  *lookup.Network
	images   lookup.Images
	profiles *profiles.Manager
}

var _ cloud.Provider = (*Provider)(nil)

// New returns a Provider with the SDK's default region, credentials and
// endpoints. It calls no AWS API.
func New(ctx context.Context, options Options) (*Provider, error) {
	if options.ClusterName == "" {
		return nil, errors.New("the cluster's name is not set; set CLUSTER_NAME")
	}
	account, err := connect(ctx, options)
	if err != nil {
		return nil, err
	}
	given := userdata.Cluster{Name: options.ClusterName, Endpoint: options.ClusterEndpoint, CABundle: options.ClusterCABundle}
	if strings.Contains(given.CABundle, "-----BEGIN") {
		given.CABundle = base64.StdEncoding.EncodeToString([]byte(given.CABundle))
	}
	if len(options.ClusterDNS) > 0 {
		given.DNS = options.ClusterDNS.String()
	}

	cluster, groups := &lookup.Cluster{Account: account, Given: given}, lookup.NewPlacementGroups(account)
	types := &instancetypes.Classes{
		Catalog:      &instancetypes.Catalog{Account: account},
		Unavailable:  unavailable.NewCache(account.Clock),
		Reservations: &lookup.Reservations{Account: account, Groups: groups, Enabled: options.ReservedCapacity},
		Groups:       groups,
		Options:      nodeclass.Options{VMMemoryOverheadPercent: options.VMMemoryOverheadPercent, ReservedENIs: options.ReservedENIs},
	}
	launcher := fleet.NewLauncher(account, cluster, types)
	return &Provider{
		Account: account, Launcher: launcher, Client: launcher.Instances,
		options:  options,
		network:  lookup.NewNetwork(account),
		images:   lookup.Images{Cluster: cluster, SSM: ssm.NewFromConfig(account.Config)},
		profiles: profiles.New(account, launcher.Instances),
	}, nil
}

// Start keeps instance types and prices fresh and deletes idle launch templates,
// until ctx ends. Only the leader may run it. Failures are logged and tried again.
func (p *Provider) Start(ctx context.Context) error {
	report := func(err error, message string) {
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, message)
		}
	}
	_, err := p.Catalog.Region(ctx)
	report(err, "Could not read the instance types")
	refreshed := p.Clock.Now()
	for {
		if !p.options.ReadOnly {
			report(p.Templates.DeleteIdle(ctx), "Could not delete idle launch templates")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.Clock.After(upkeepInterval):
		}
		if !p.Catalog.Complete() || p.Clock.Since(refreshed) >= catalogMaxAge {
			report(p.Catalog.Refresh(ctx), "Could not refresh all instance types and prices")
			refreshed = p.Clock.Now()
		}
	}
}

// Subnets implements cloud.Provider. A subnet that EC2 has just called full has no free address.
func (p *Provider) Subnets(class model.NodeClass) []catalog.Subnet {
	counts, view := p.network.Counts(classes.EC2(class).Status.Subnets), p.Unavailable.View()
	for i := range counts {
		if view.SubnetFull(counts[i].ID) {
			counts[i].Free = 0
		}
	}
	return counts
}

// Get implements cloud.Provider.
func (p *Provider) Get(ctx context.Context, providerID string) (*cloud.Instance, error) {
	instance, err := p.Client.Get(ctx, providerID)
	if err != nil {
		return nil, err
	}
	return &instance.Instance, nil
}

// List implements cloud.Provider.
func (p *Provider) List(ctx context.Context) ([]*cloud.Instance, error) {
	all, err := p.Client.List(ctx)
	if err != nil {
		return nil, err
	}
	return lo.Map(all, func(i *instances.Instance, _ int) *cloud.Instance {
		i.Unpriced = p.Catalog.Unpriced(i.InstanceType, i.Zone, i.CapacityType)
		if p.Reservations.Ended(i.ReservationID) { // The instance can be slower to show that.
			i.ReservationID = ""
		}
		return &i.Instance
	}), nil
}
