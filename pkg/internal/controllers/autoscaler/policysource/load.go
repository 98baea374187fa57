package policysource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

const lookupTimeout = 10 * time.Second

// inputs is all that a policy is built from.
type inputs struct {
	text       string
	priorities map[string]int32
}

// load puts the ConfigMap's policy in force, if it is valid. It reports problems itself.
func (s *Source) load(ctx context.Context) error {
	configMap := s.configMap()
	if configMap == nil {
		s.publish(nil, inputs{})
		s.complain(ctx, errors.New("the ConfigMap does not exist"), "nothing is rebalanced")
		return nil
	}
	parsed, from, warnings, err := s.parse(ctx, configMap)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		outcome := lo.Ternary(s.current.Load() == nil, "nothing is rebalanced", "the last good policy stays in force")
		s.complain(ctx, err, outcome)
		s.announce(configMap, s.env.Events.Warning, "PolicyInvalid", fmt.Sprintf("The policy is not valid, so %s: %v", outcome, err))
	} else {
		s.problem = ""
		if from.text != s.loaded.text || !maps.Equal(from.priorities, s.loaded.priorities) {
			s.publish(parsed, from)
			log.FromContext(ctx).Info("loaded the policy", "rules", len(parsed.Rules), "warnings", warnings)
		}
		s.announce(configMap, s.env.Events.Normal, "PolicyLoaded", "The policy of resourceVersion "+configMap.ResourceVersion+" is in force")
	}
	const mostWarnings = 10
	for _, warning := range lo.Slice(warnings, 0, mostWarnings) {
		s.announce(configMap, s.env.Events.Warning, "PolicyWarning", warning)
	}
	return nil
}

func (s *Source) parse(ctx context.Context, configMap *corev1.ConfigMap) (*descheduler.Policy, inputs, []string, error) {
	text, found := configMap.Data[descheduler.ConfigMapKey]
	if !found {
		return nil, inputs{}, nil, fmt.Errorf("the ConfigMap needs the policy under the key %s", descheduler.ConfigMapKey)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	from := inputs{text: text, priorities: map[string]int32{}}
	var lookupErr error
	parsed, warnings, err := descheduler.Parse([]byte(text), func(name string) (int32, bool) {
		var class schedulingv1.PriorityClass
		err := s.env.Live.Get(ctx, client.ObjectKey{Name: name}, &class)
		if client.IgnoreNotFound(err) != nil {
			lookupErr = fmt.Errorf("reading PriorityClass %q: %w", name, err)
		}
		from.priorities[name] = class.Value
		return class.Value, err == nil
	})
	return parsed, from, warnings, cmp.Or(lookupErr, err)
}

func (s *Source) publish(p *descheduler.Policy, from inputs) {
	s.loaded = from
	if s.current.Swap(p) != p {
		s.Changed()
		s.remeasure.raise()
	}
}

// complain logs a problem once.
func (s *Source) complain(ctx context.Context, err error, outcome string) {
	if s.problem != err.Error() {
		s.problem = err.Error()
		log.FromContext(ctx).Error(err, "reading the policy; "+outcome)
	}
}

// announce raises an event on the leader only. A standby's would be written long
// after, once it was elected.
func (s *Source) announce(configMap *corev1.ConfigMap, raise func(client.Object, string, string), reason, message string) {
	select {
	case <-s.elected:
		raise(configMap, reason, message)
	default:
	}
}
