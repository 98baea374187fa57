// Package aws implements cloud.Provider on EC2. Each concern has a package beneath
// this one, which only joins them.
package aws

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/samber/lo"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/fleet"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/images"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/network"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/placement"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/prices"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/profiles"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/reservations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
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

	options     Options
	config      aws.Config
	unavailable *unavailable.Ledger
	clock       clock.Clock
	ec2         *ec2.Client
	cluster     *cluster.Describer
	images      images.Finder
	profiles    *profiles.Manager
	market      *instancetypes.Market
	classes     *instancetypes.Classes
	templates   *templates.Store
	instances   *instances.Client
	groups      *placement.Groups
	launcher    *fleet.Launcher
	// reservations is nil if they are turned off.
	reservations *reservations.Book
	addresses    network.Addresses
}

var _ cloud.Provider = (*Provider)(nil)

// New returns a Provider with the SDK's default region, credentials and
// endpoints. It calls no AWS API.
func New(ctx context.Context, options Options) (*Provider, error) {
	if options.ClusterName == "" {
		return nil, errors.New("the cluster's name is not set; set CLUSTER_NAME")
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	cfg, err := loadConfig(ctx)
	if err != nil {
		return nil, err
	}
	cfg.APIOptions = append(cfg.APIOptions, measure)
	if options.ReadOnly {
		cfg.APIOptions, options.DisableDryRun = append(cfg.APIOptions, refuseWrites), true
	}
	given := cluster.Info{Name: options.ClusterName, Endpoint: options.ClusterEndpoint, CABundle: options.ClusterCABundle}
	if len(options.ClusterDNS) > 0 {
		given.DNS = options.ClusterDNS.String()
	}

	client, ledger := ec2.NewFromConfig(cfg, paced(options.Clock)), unavailable.NewLedger(options.Clock)
	p := &Provider{
		options:     options,
		config:      cfg,
		unavailable: ledger,
		clock:       options.Clock,
		ec2:         client,
		cluster:     cluster.New(eks.NewFromConfig(cfg), options.Clock, given),
		images:      images.Finder{EC2: client, SSM: ssm.NewFromConfig(cfg), Clock: options.Clock},
		profiles:    profiles.New(iam.NewFromConfig(cfg), options.Clock, options.ClusterName, cfg.Region, options.IsolatedVPC),
		market:      instancetypes.NewMarket(client, prices.NewSource(cfg, client, options.Clock, options.IsolatedVPC), cfg.Region),
		templates:   templates.NewStore(client, options.Clock, options.ClusterName),
		instances:   instances.New(client, options.ClusterName),
		groups:      placement.NewGroups(client, options.Clock),
	}
	if options.ReservedCapacity {
		p.reservations = reservations.NewBook(client, options.Clock)
	}
	p.classes = instancetypes.NewClasses(p.market, ledger, p.reservations, p.groups, nodeclass.Options{
		VMMemoryOverheadPercent: options.VMMemoryOverheadPercent, ReservedENIs: options.ReservedENIs,
	})
	p.launcher = fleet.NewLauncher(fleet.Parts{
		EC2: client, Clock: p.clock, Cluster: p.cluster, Classes: p.classes, Templates: p.templates, Instances: p.instances, Unavailable: ledger,
		Groups: p.groups, Reservations: p.reservations,
	})
	return p, nil
}

// Start keeps instance types and prices fresh and deletes idle launch templates,
// until ctx ends. Only the leader may run it. Failures are logged and tried again.
func (p *Provider) Start(ctx context.Context) error {
	report := func(err error, message string) {
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, message)
		}
	}
	_, err := p.market.Region(ctx)
	report(err, "Could not read the instance types")
	refreshed := p.clock.Now()
	for {
		if !p.options.ReadOnly {
			report(p.templates.DeleteIdle(ctx), "Could not delete idle launch templates")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-p.clock.After(upkeepInterval):
		}
		if !p.market.Complete() || p.clock.Since(refreshed) >= catalogMaxAge {
			report(p.market.Refresh(ctx), "Could not refresh all instance types and prices")
			refreshed = p.clock.Now()
		}
	}
}

// InstanceTypes implements cloud.Provider. The result is sorted by name and must
// not be changed. It is the same slice for as long as nothing in it changes.
func (p *Provider) InstanceTypes(ctx context.Context, class model.NodeClass) ([]*catalog.InstanceType, error) {
	return p.classes.InstanceTypes(ctx, classes.EC2(class))
}

// Launch implements cloud.Provider.
func (p *Provider) Launch(ctx context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	return p.launcher.Launch(ctx, request)
}

// Get implements cloud.Provider.
func (p *Provider) Get(ctx context.Context, providerID string) (*cloud.Instance, error) {
	instance, err := p.instances.Get(ctx, providerID)
	if err != nil {
		return nil, err
	}
	return &instance.Instance, nil
}

// List implements cloud.Provider.
func (p *Provider) List(ctx context.Context) ([]*cloud.Instance, error) {
	all, err := p.instances.List(ctx)
	if err != nil {
		return nil, err
	}
	return lo.Map(all, func(i *instances.Instance, _ int) *cloud.Instance {
		i.Unpriced = p.market.Unpriced(i.InstanceType, i.Zone, i.CapacityType)
		if p.reservations.Ended(i.ReservationID) { // The instance can be slower to show that.
			i.ReservationID = ""
		}
		return &i.Instance
	}), nil
}

// Terminate implements cloud.Provider.
func (p *Provider) Terminate(ctx context.Context, providerID string) error {
	return p.instances.Terminate(ctx, providerID)
}

// TagRegistered implements cloud.Provider.
func (p *Provider) TagRegistered(ctx context.Context, providerID, nodeName, claimName string) error {
	return p.instances.TagRegistered(ctx, providerID, nodeName, claimName)
}
