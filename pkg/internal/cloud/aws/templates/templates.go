// Package templates creates launch templates on demand and deletes idle ones.
package templates

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

const namePrefix = awsv1.Group + "/"

// maxIdle is how long a template that no launch uses is kept.
const maxIdle = 10 * time.Minute

// maxIdleAtQuota replaces maxIdle when the account has reached its quota of templates.
const maxIdleAtQuota = time.Minute

// Missing reports whether an error code means that a template does not exist.
func Missing(code string) bool {
	return code == "InvalidLaunchTemplateName.NotFoundException" || code == "InvalidLaunchTemplateId.NotFound"
}

// Store keeps a cluster's templates. A template is named after a hash of its
// content, so equal launches share one, also across restarts. A Store is safe for
// concurrent use.
type Store struct {
	*awsapi.Account

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	// used is guarded by the Store's lock.
	used time.Time

	// creating guards exists, and makes concurrent launches wait for one creation.
	creating sync.Mutex
	exists   bool
}

// NewStore returns a Store that knows of no template yet.
func NewStore(account *awsapi.Account) *Store {
	return &Store{Account: account, entries: map[string]*entry{}}
}

// Ensure returns the name of the template for spec, and creates it if need be.
func (s *Store) Ensure(ctx context.Context, spec Spec) (string, error) {
	data := spec.data()
	content, err := json.Marshal(data) // The data includes the template's own tags.
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(content)
	name := fmt.Sprintf("%s%x", namePrefix, sum[:16])

	e := s.use(name)
	e.creating.Lock()
	defer e.creating.Unlock()
	if e.exists {
		return name, nil
	}
	input := &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &name,
		LaunchTemplateData: data,
		TagSpecifications:  []types.TagSpecification{{ResourceType: types.ResourceTypeLaunchTemplate, Tags: spec.Tags.EC2()}},
	}
	_, err = s.EC2.CreateLaunchTemplate(ctx, input)
	if code := awsapi.Code(err); (code == "MaxTemplateLimitExceeded" || code == "LaunchTemplateLimitExceeded") && s.deleteIdle(ctx, maxIdleAtQuota) == nil {
		_, err = s.EC2.CreateLaunchTemplate(ctx, input)
	}
	if err != nil && awsapi.Code(err) != "InvalidLaunchTemplateName.AlreadyExistsException" {
		return "", fmt.Errorf("creating launch template %s: %w", name, err)
	}
	e.exists = true
	return name, nil
}

func (s *Store) use(name string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[name] == nil {
		s.entries[name] = &entry{}
	}
	s.entries[name].used = s.Clock.Now()
	return s.entries[name]
}

// Forget makes the next Ensure create these templates again.
func (s *Store) Forget(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.entries, func(name string, _ *entry) bool { return slices.Contains(names, name) })
}

// DeleteIdle deletes the cluster's templates that have not been used for maxIdle.
// One from an earlier process counts as used when it is first listed.
func (s *Store) DeleteIdle(ctx context.Context) error { return s.deleteIdle(ctx, maxIdle) }

func (s *Store) deleteIdle(ctx context.Context, unusedFor time.Duration) error {
	listed, err := s.list(ctx)
	if err != nil {
		return err
	}
	var idle []string
	s.mu.Lock()
	isIdle := func(_ string, e *entry) bool { return s.Clock.Since(e.used) >= unusedFor }
	for name := range listed {
		if e := s.entries[name]; e == nil {
			s.entries[name] = &entry{used: s.Clock.Now()}
		} else if isIdle(name, e) {
			idle = append(idle, name)
		}
	}
	maps.DeleteFunc(s.entries, isIdle)
	s.mu.Unlock()
	return s.delete(ctx, idle)
}

// DeleteClass deletes the templates of a class.
func (s *Store) DeleteClass(ctx context.Context, class string) error {
	listed, err := s.list(ctx)
	if err != nil {
		return err
	}
	names := lo.Keys(lo.PickBy(listed, func(_ string, set tags.Set) bool { return set[tags.NodeClass] == class }))
	s.Forget(names...)
	return s.delete(ctx, names)
}

// list returns the tags of the cluster's templates, by name.
func (s *Store) list(ctx context.Context) (map[string]tags.Set, error) {
	pages := ec2.NewDescribeLaunchTemplatesPaginator(s.EC2, &ec2.DescribeLaunchTemplatesInput{Filters: tags.ClusterFilters(s.ClusterName), MaxResults: new(int32(200))})
	all, err := awsapi.List(ctx, "launch templates", pages, func(page *ec2.DescribeLaunchTemplatesOutput) []types.LaunchTemplate { return page.LaunchTemplates })
	return lo.FilterSliceToMap(all, func(template types.LaunchTemplate) (string, tags.Set, bool) {
		name, set := aws.ToString(template.LaunchTemplateName), tags.FromEC2(template.Tags)
		return name, set, strings.HasPrefix(name, namePrefix) && set.LaunchedBy(s.ClusterName)
	}), err
}

func (s *Store) delete(ctx context.Context, names []string) error {
	var failures []error
	for _, name := range names {
		_, err := s.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: &name})
		if err != nil && !Missing(awsapi.Code(err)) {
			failures = append(failures, fmt.Errorf("deleting launch template %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}
