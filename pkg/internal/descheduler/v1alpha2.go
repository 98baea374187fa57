package descheduler

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

const defaultEvictor Strategy = "DefaultEvictor"

type v1alpha2 struct {
	common `json:",inline"`

	MaxTotal           *int              `json:"maxNoOfPodsToEvictTotal"`
	GracePeriodSeconds *int64            `json:"gracePeriodSeconds"`
	ReportFailures     bool              `json:"evictionFailureEventNotification"`
	MetricsProviders   []metricsProvider `json:"metricsProviders"`
	MetricsCollector   struct {
		Enabled bool `json:"enabled"`
	} `json:"metricsCollector"`
	Profiles []profile `json:"profiles"`
}

type metricsProvider struct {
	Source     Source `json:"source"`
	Prometheus struct {
		URL       string `json:"url"`
		AuthToken *struct {
			SecretReference struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"secretReference"`
		} `json:"authToken"`
	} `json:"prometheus"`
}

type profile struct {
	Name         string `json:"name"`
	PluginConfig []struct {
		Name Strategy        `json:"name"`
		Args json.RawMessage `json:"args"`
	} `json:"pluginConfig"`
	Plugins struct {
		Deschedule        pluginSet `json:"deschedule"`
		Balance           pluginSet `json:"balance"`
		Filter            pluginSet `json:"filter"`
		PreEvictionFilter pluginSet `json:"preevictionfilter"`
		PreSort           pluginSet `json:"presort"`
		Sort              pluginSet `json:"sort"`
	} `json:"plugins"`
}

type pluginSet struct {
	Enabled  []Strategy `json:"enabled"`
	Disabled []Strategy `json:"disabled"`
}

func (r *reader) v1alpha2(text []byte) *Policy {
	var written v1alpha2
	r.decode(text, &written, "")
	p := r.common(written.common)
	p.MaxTotal = count(r, "maxNoOfPodsToEvictTotal", written.MaxTotal)
	p.GracePeriodSeconds = count(r, "gracePeriodSeconds", written.GracePeriodSeconds)
	p.ReportFailures = written.ReportFailures
	for i, provider := range written.MetricsProviders {
		path := fmt.Sprintf("metricsProviders[%d]", i)
		strict.OneOf(&r.Checker, path+".source", provider.Source, KubernetesMetrics, PrometheusMetrics)
		r.Require(!slices.Contains(r.providers, provider.Source), "%s.source repeats %s; keep one", path, provider.Source)
		if r.Err != nil {
			return nil
		}
		r.providers = append(r.providers, provider.Source)
		if provider.Source == PrometheusMetrics {
			p.Prometheus = r.prometheus(provider, path+".prometheus")
		}
	}
	if written.MetricsCollector.Enabled {
		r.Require(!slices.Contains(r.providers, KubernetesMetrics), "metricsCollector.enabled repeats the KubernetesMetrics of metricsProviders; remove it")
		r.providers = append(r.providers, KubernetesMetrics)
	}
	for i := range written.Profiles {
		p.Rules = append(p.Rules, r.profile(&written.Profiles[i], fmt.Sprintf("profiles[%d]", i))...)
	}
	return p
}

func (r *reader) prometheus(provider metricsProvider, path string) *Prometheus {
	server := &Prometheus{URL: provider.Prometheus.URL}
	address, err := url.Parse(server.URL)
	r.Require(err == nil && (address.Scheme == "https" || address.Scheme == "http") && address.Hostname() != "",
		"%s.url must be a URL that starts with https:// or http://", path)
	if token := provider.Prometheus.AuthToken; token != nil {
		server.SecretNamespace, server.SecretName = token.SecretReference.Namespace, token.SecretReference.Name
		r.Require(len(validation.IsDNS1123Label(server.SecretNamespace))+len(validation.IsDNS1123Subdomain(server.SecretName)) == 0,
			"%s.authToken.secretReference needs the namespace and the name of a Secret", path)
	}
	return server
}

func (r *reader) profile(written *profile, path string) []*Rule {
	evictor := r.evictor(evictorArgs{}, path)
	configured := map[Strategy]*Rule{}
	plugins := &written.Plugins
	for i, config := range written.PluginConfig {
		at := fmt.Sprintf("%s.pluginConfig[%d]", path, i)
		strict.OneOf(&r.Checker, at+".name", config.Name, slices.Concat([]Strategy{defaultEvictor}, descheduling, balancing)...)
		switch {
		case lo.HasKey(configured, config.Name):
			r.warn("%s is ignored, because an earlier entry configures %s; merge them, or use two profiles", at, config.Name)
		case config.Name == defaultEvictor:
			var args evictorArgs
			r.decode(config.Args, &args, at+".args")
			evictor, configured[config.Name] = r.evictor(args, at+".args"), nil
		default:
			rule := &Rule{Profile: written.Name, Strategy: config.Name}
			configured[config.Name] = rule
			if args := newArguments(config.Name); args != nil {
				r.decode(config.Args, args, at+".args")
				args.apply(r, rule, at+".args")
			}
			if !slices.Contains(plugins.Deschedule.Enabled, config.Name) && !slices.Contains(plugins.Balance.Enabled, config.Name) {
				r.warn("%s has no effect; to run %s, list it in plugins.%s.enabled", at, config.Name, lo.Ternary(config.Name.balances(), "balance", "deschedule"))
			}
		}
	}
	r.point(plugins.Filter, path+".plugins.filter", defaultEvictor)
	r.point(plugins.PreEvictionFilter, path+".plugins.preevictionfilter", defaultEvictor)
	var rules []*Rule
	for _, name := range slices.Concat(
		r.point(plugins.Deschedule, path+".plugins.deschedule", descheduling...),
		r.point(plugins.Balance, path+".plugins.balance", balancing...),
	) {
		rule := configured[name]
		r.Require(rule != nil, "%s.pluginConfig has no entry for %s, which is enabled; add {name: %[2]s}", path, name)
		if rule != nil {
			rule.Evictor = evictor
			rules = append(rules, rule)
		}
	}
	return rules
}

// point returns the plugins that are enabled at an extension point.
func (r *reader) point(set pluginSet, path string, allowed ...Strategy) []Strategy {
	allOf(r, path+".enabled", set.Enabled, allowed...)
	for _, name := range allowed {
		if slices.Contains(set.Disabled, name) && (name == defaultEvictor || slices.Contains(set.Enabled, name)) {
			r.warn("%s.disabled has no effect, so %s still runs", path, name)
		}
	}
	return lo.Uniq(set.Enabled)
}
