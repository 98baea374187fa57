package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/queue"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
)

// signals implements cloud.Signals.
type signals struct {
	*awsapi.Account
	unavailable *unavailable.Cache

	// mu guards what is known of zonal shifts.
	mu         sync.Mutex
	clusterARN *string
	// expiries are by zone ID. That of an autoshift is zero.
	expiries map[string]time.Time
}

var _ cloud.Signaller = (*Provider)(nil)

// Signals implements cloud.Signaller.
func (p *Provider) Signals() cloud.Signals {
	return &signals{Account: p.Account, unavailable: p.Unavailable}
}

func (s *signals) Queue(name string) cloud.Queue {
	return &queue.Queue{Client: sqs.NewFromConfig(s.Config), Name: name}
}

func (s *signals) Avoid(instanceType, zone, capacityType, reason string) {
	s.unavailable.Mark(unavailable.Key{InstanceType: instanceType, Zone: zone, CapacityType: capacityType}, reason)
}

// ShiftedZones asks the Application Recovery Controller. While that gives no answer,
// which an outage may well cause, a shift lasts until its expiry.
func (s *signals) ShiftedZones(ctx context.Context) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current, err := s.readShifts(ctx)
	if err != nil {
		current = lo.OmitBy(s.expiries, func(_ string, expiry time.Time) bool { return !expiry.IsZero() && !s.Clock.Now().Before(expiry) })
	}
	for zone := range current {
		s.unavailable.Mark(unavailable.Key{Zone: zone}, "zonal shift")
	}
	for zone := range lo.OmitByKeys(s.expiries, lo.Keys(current)) {
		s.unavailable.Clear(unavailable.Key{Zone: zone})
	}
	s.expiries = current
	return slices.Sorted(maps.Keys(current)), err
}

func (s *signals) readShifts(ctx context.Context) (map[string]time.Time, error) {
	if s.clusterARN == nil {
		out, err := eks.NewFromConfig(s.Config).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &s.ClusterName})
		if err != nil {
			return nil, fmt.Errorf("finding the ARN of EKS cluster %q: %w", s.ClusterName, err)
		}
		s.clusterARN = lo.FromPtr(out.Cluster).Arn
	}
	out, err := arczonalshift.NewFromConfig(s.Config).GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: s.clusterARN})
	if err != nil {
		return nil, fmt.Errorf("reading the zonal shifts of EKS cluster %q, which must have zonal shift enabled: %w", s.ClusterName, err)
	}
	expiries := map[string]time.Time{}
	for _, shift := range out.ZonalShifts {
		if shift.AppliedStatus == types.AppliedStatusApplied {
			expiries[aws.ToString(shift.AwayFrom)] = aws.ToTime(shift.ExpiryTime)
		}
	}
	for _, shift := range out.Autoshifts {
		if shift.AppliedStatus == types.AutoshiftAppliedStatusApplied {
			expiries[aws.ToString(shift.AwayFrom)] = time.Time{}
		}
	}
	delete(expiries, "")
	return expiries, nil
}
