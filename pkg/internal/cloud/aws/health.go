package aws

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// Troubles implements cloud.Signals. The call has no filter for tags,
// so it asks for the account's troubled instances, and not for all of the cluster's.
func (s *signals) Troubles(ctx context.Context) ([]cloud.Trouble, error) {
	var troubles []cloud.Trouble
	var errs []error
	// An instance must match every filter of a call, so each needs its own.
	for _, filter := range []types.Filter{
		tags.Filter("instance-status.status", string(types.SummaryStatusImpaired)),
		tags.Filter("system-status.status", string(types.SummaryStatusImpaired)),
		tags.Filter("event.code", lo.Map(types.EventCode("").Values(), func(code types.EventCode, _ int) string { return string(code) })...),
	} {
		pages := ec2.NewDescribeInstanceStatusPaginator(s.EC2, &ec2.DescribeInstanceStatusInput{Filters: []types.Filter{filter}, MaxResults: new(int32(1000))})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				errs = append(errs, fmt.Errorf("reading %s: %w", *filter.Name, err))
				break
			}
			for _, status := range page.InstanceStatuses {
				troubles = append(troubles, troublesOf(status)...)
			}
		}
	}
	return lo.Uniq(troubles), errors.Join(errs...)
}

// troublesOf trusts no filter to have been applied.
func troublesOf(status types.InstanceStatus) (troubles []cloud.Trouble) {
	id := aws.ToString(status.InstanceId)
	check := func(kind cloud.TroubleKind, summary *types.InstanceStatusSummary) {
		if lo.FromPtr(summary).Status == types.SummaryStatusImpaired {
			detail, _ := lo.Find(summary.Details, func(d types.InstanceStatusDetails) bool { return d.Status == types.StatusTypeFailed })
			troubles = append(troubles, cloud.Trouble{Kind: kind, InstanceID: id, Since: aws.ToTime(detail.ImpairedSince).UTC()})
		}
	}
	check(cloud.InstanceCheckFailed, status.InstanceStatus)
	check(cloud.SystemCheckFailed, status.SystemStatus)
	for _, event := range status.Events {
		// EC2 lists an event for up to a week after its end.
		text := aws.ToString(event.Description)
		if !strings.HasPrefix(text, "[Completed]") && !strings.HasPrefix(text, "[Canceled]") {
			troubles = append(troubles, cloud.Trouble{Kind: cloud.MaintenanceScheduled, InstanceID: id, Event: string(event.Code), Due: aws.ToTime(event.NotBefore).UTC()})
		}
	}
	return troubles
}
