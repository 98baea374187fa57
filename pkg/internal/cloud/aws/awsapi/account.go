// Package awsapi holds what all calls to AWS share: the account that they go to, the
// reading of their pages, and the reading of their errors.
package awsapi

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"k8s.io/utils/clock"
)

// Account is one region of an AWS account, as one cluster uses it.
type Account struct {
	Config aws.Config
	// EC2 is shared, since it paces the calls that are made through it.
	EC2         *ec2.Client
	Clock       clock.Clock
	ClusterName string
	// IsolatedVPC is set if the Pricing API and IAM may be out of reach.
	IsolatedVPC bool
}

// Paginator is any of the SDK's paginators.
type Paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// List returns the items of every page, or an error that says what was being
// listed. It never returns a part of them.
func List[Page, Options, Item any](ctx context.Context, what string, pages Paginator[Page, Options], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", what, err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}
