// Package profiles keeps the IAM instance profile of each class.
package profiles

import (
	"context"
	"fmt"
	"hash/fnv"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

const (
	noSuchEntity = "NoSuchEntity"
	// recheckAfter spares IAM, whose rate limit is shared by the whole account.
	recheckAfter = 15 * time.Minute
)

// unusable returns a problem that only a change to the class or to IAM can mend.
func unusable(format string, args ...any) error {
	return nodeclass.Failed("InstanceProfileUnusable", "no usable instance profile: "+fmt.Sprintf(format, args...))
}

// Manager creates and deletes profiles. It is safe for concurrent use.
type Manager struct {
	*awsapi.Account

	client    *iam.Client
	instances *instances.Client
	// checked maps a setting to the profile that was found to serve it.
	checked *cache.Expiring
	// sweeps holds the latest sweep of each class, by its path.
	sweeps sync.Map
}

type setting struct{ path, role, profile string }

// New returns a Manager. In an isolated VPC it calls IAM only for a class with a role.
func New(account *awsapi.Account, instances *instances.Client) *Manager {
	return &Manager{Account: account, instances: instances, client: iam.NewFromConfig(account.Config), checked: cache.NewExpiringWithClock(account.Clock)}
}

// Resolve puts the profile that the class's new nodes get into its status, or returns
// a *nodeclass.Problem if there can be none.
//
// A profile never changes its role, because running nodes would lose theirs. A
// class whose role changes gets another profile, and keeps both until no instance
// has the old one.
func (m *Manager) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) error {
	name, known := m.checked.Get(m.settingOf(class))
	if !known {
		ensure := lo.Ternary(class.Spec.Role == "", m.checkGiven, m.ensureForRole)
		var err error
		if name, err = ensure(ctx, class); err != nil {
			return err
		}
		m.checked.Set(m.settingOf(class), name, recheckAfter)
	}
	class.Status.InstanceProfile = name.(string)
	if err := m.prune(ctx, class); err != nil {
		log.FromContext(ctx).Error(err, "Could not delete the instance profiles of earlier roles")
	}
	return nil
}

func (m *Manager) checkGiven(ctx context.Context, class *awsv1.EC2NodeClass) (string, error) {
	name := class.Spec.InstanceProfile
	if name == "" {
		return "", unusable("set spec.role or spec.instanceProfile")
	}
	if m.IsolatedVPC {
		return name, nil
	}
	_, err := m.get(ctx, name)
	switch code := awsapi.Code(err); {
	case code == noSuchEntity:
		return "", unusable("spec.instanceProfile names %q, which does not exist; create it, or set spec.role instead", name)
	case err != nil && !awsapi.Denied(code): // A launch needs no right to read the profile.
		return "", err
	}
	return name, nil
}

func (m *Manager) ensureForRole(ctx context.Context, class *awsv1.EC2NodeClass) (string, error) {
	role, name := roleName(class), m.nameFor(class)
	if previous := class.Status.InstanceProfile; previous != "" && previous != name {
		profile, err := m.get(ctx, previous)
		if err != nil && awsapi.Code(err) != noSuchEntity {
			return "", err
		}
		if err == nil && m.owns(class, profile) && hasRole(profile, role) {
			return previous, nil
		}
	}

	profile, err := m.get(ctx, name)
	if awsapi.Code(err) == noSuchEntity {
		profile, err = m.create(ctx, class, name)
	}
	switch {
	case err != nil:
		return "", err
	case m.owns(class, profile) && hasRole(profile, role):
		return name, nil
	case !m.owns(class, profile) || len(profile.Roles) > 0:
		return "", unusable("the profile %s has lost its tags or has another role than %s; delete it", name, role)
	}
	_, err = m.client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &role})
	if awsapi.Code(err) == noSuchEntity {
		return "", unusable("check that spec.role %q exists (%s)", class.Spec.Role, awsapi.Message(err))
	}
	if err != nil {
		return "", fmt.Errorf("adding role %s to instance profile %s: %w", role, name, err)
	}
	return name, nil
}

func (m *Manager) create(ctx context.Context, class *awsv1.EC2NodeClass, name string) (*types.InstanceProfile, error) {
	input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: new(m.pathOf(class))}
	for _, tag := range lo.Assign(tags.ForClass(m.ClusterName, class), tags.Set{corev1.LabelTopologyRegion: m.Config.Region}).EC2() {
		input.Tags = append(input.Tags, types.Tag{Key: tag.Key, Value: tag.Value})
	}
	_, err := m.client.CreateInstanceProfile(ctx, input)
	if awsapi.Code(err) == "EntityAlreadyExists" {
		return m.get(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("creating instance profile %s: %w", name, err)
	}
	return &types.InstanceProfile{Tags: input.Tags}, nil
}

// Release deletes the profiles that were created for the class.
func (m *Manager) Release(ctx context.Context, class *awsv1.EC2NodeClass) error {
	m.checked.Delete(m.settingOf(class))
	m.sweeps.Delete(m.pathOf(class))
	if m.IsolatedVPC && class.Spec.Role == "" {
		return nil
	}
	names, err := m.list(ctx, class)
	if err != nil {
		return err
	}
	if class.Spec.Role != "" { // The current profile can be found without a listing.
		names = append(names, m.nameFor(class), class.Status.InstanceProfile)
	}
	return m.deleteOwned(ctx, class, lo.Without(lo.Uniq(names), "", class.Spec.InstanceProfile))
}

// list finds nothing under an older policy, which does not allow the listing.
func (m *Manager) list(ctx context.Context, class *awsv1.EC2NodeClass) ([]string, error) {
	pages := iam.NewListInstanceProfilesPaginator(m.client, &iam.ListInstanceProfilesInput{PathPrefix: new(m.pathOf(class))})
	listed, err := awsapi.List(ctx, "instance profiles", pages, func(page *iam.ListInstanceProfilesOutput) []types.InstanceProfile { return page.InstanceProfiles })
	if awsapi.Denied(awsapi.Code(err)) {
		return nil, nil
	}
	return lo.Map(listed, func(p types.InstanceProfile, _ int) string { return aws.ToString(p.InstanceProfileName) }), err
}

// deleteOwned passes over the profiles that are gone, or are not the class's.
func (m *Manager) deleteOwned(ctx context.Context, class *awsv1.EC2NodeClass, names []string) error {
	for _, name := range names {
		if err := m.deleteIfOwned(ctx, class, name); err != nil && awsapi.Code(err) != noSuchEntity {
			return err
		}
	}
	return nil
}

func (m *Manager) deleteIfOwned(ctx context.Context, class *awsv1.EC2NodeClass, name string) error {
	profile, err := m.get(ctx, name)
	if err != nil || !m.owns(class, profile) {
		return err
	}
	for _, role := range profile.Roles {
		_, err := m.client.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &name, RoleName: role.RoleName})
		if err != nil && awsapi.Code(err) != noSuchEntity {
			return fmt.Errorf("removing the role from instance profile %s: %w", name, err)
		}
	}
	if _, err := m.client.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &name}); err != nil {
		return fmt.Errorf("deleting instance profile %s: %w", name, err)
	}
	return nil
}

func (m *Manager) get(ctx context.Context, name string) (*types.InstanceProfile, error) {
	out, err := m.client.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if err != nil {
		return nil, fmt.Errorf("reading instance profile %s: %w", name, err)
	}
	if out.InstanceProfile == nil {
		return nil, fmt.Errorf("reading instance profile %s: the answer is empty", name)
	}
	return out.InstanceProfile, nil
}

// owns checks the region too: IAM is global, and cluster names are not.
func (m *Manager) owns(class *awsv1.EC2NodeClass, profile *types.InstanceProfile) bool {
	set := tags.Set(lo.SliceToMap(profile.Tags, func(tag types.Tag) (string, string) { return aws.ToString(tag.Key), aws.ToString(tag.Value) }))
	return set.OwnedBy(m.ClusterName) && set[tags.NodeClass] == class.Name && set[corev1.LabelTopologyRegion] == m.Config.Region
}

func (m *Manager) settingOf(class *awsv1.EC2NodeClass) setting {
	return setting{m.pathOf(class) + class.Name, class.Spec.Role, class.Spec.InstanceProfile}
}

func (m *Manager) pathOf(class *awsv1.EC2NodeClass) string {
	return path.Join("/karpenter", m.Config.Region, m.ClusterName, string(class.UID)) + "/"
}

// nameFor is a function of the class, so a profile is found again even if the
// status that named it was never saved.
func (m *Manager) nameFor(class *awsv1.EC2NodeClass) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(m.pathOf(class) + class.Name + "/" + roleName(class))) // A hash cannot fail.
	return fmt.Sprintf("%s_%d", m.ClusterName, hash.Sum64())
}

// roleName drops the role's path, which IAM refuses here.
func roleName(class *awsv1.EC2NodeClass) string { return path.Base(class.Spec.Role) }

func hasRole(profile *types.InstanceProfile, role string) bool {
	return len(profile.Roles) == 1 && strings.EqualFold(aws.ToString(profile.Roles[0].RoleName), role)
}
