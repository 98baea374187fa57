package lookup

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
)

// clusterMaxAge bounds how long an upgrade of the control plane goes unnoticed.
const clusterMaxAge = 5 * time.Minute

// Cluster finds out from EKS what a node needs in order to join. It is safe for
// concurrent use.
type Cluster struct {
	*awsapi.Account
	// Given holds an endpoint, CA bundle or DNS address that wins over what EKS says.
	Given userdata.Cluster

	mu      sync.Mutex
	info    userdata.Cluster
	expires time.Time
}

// Info returns the cluster's description. Once it has succeeded it cannot fail:
// the last answer stands while EKS gives none.
func (c *Cluster) Info(ctx context.Context) (userdata.Cluster, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Clock.Now().Before(c.expires) {
		return c.info, nil
	}
	info, err := c.describe(ctx)
	switch {
	case err == nil:
		c.info = info
	case c.expires.IsZero():
		return userdata.Cluster{}, err
	default:
		log.FromContext(ctx).Error(err, "Keeping the cluster's last description")
	}
	c.expires = c.Clock.Now().Add(clusterMaxAge)
	return c.info, nil
}

func (c *Cluster) describe(ctx context.Context) (userdata.Cluster, error) {
	info := c.Given
	out, err := eks.NewFromConfig(c.Config).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &info.Name})
	if err != nil {
		return userdata.Cluster{}, fmt.Errorf("describing EKS cluster %q: %w", info.Name, err)
	}
	described := lo.FromPtr(out.Cluster)
	network := lo.FromPtr(described.KubernetesNetworkConfig)
	info.Version = aws.ToString(described.Version)
	info.Endpoint = cmp.Or(info.Endpoint, aws.ToString(described.Endpoint))
	info.CABundle = cmp.Or(info.CABundle, aws.ToString(lo.FromPtr(described.CertificateAuthority).Data))
	info.ServiceCIDR = cmp.Or(aws.ToString(network.ServiceIpv6Cidr), aws.ToString(network.ServiceIpv4Cidr))
	if info.Version == "" || info.Endpoint == "" || info.CABundle == "" || info.ServiceCIDR == "" {
		return userdata.Cluster{}, fmt.Errorf("EKS cluster %q lacks a version, endpoint, certificate authority or service CIDR; wait until it is active", info.Name)
	}
	return info, nil
}
