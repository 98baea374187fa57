package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

const requestTimeout = time.Minute

// Live names a cluster by kubectl's conventions. Every field is optional.
type Live struct {
	Kubeconfig, Context string
	// DeschedulerPolicy is the "namespace/name" of a ConfigMap that holds one.
	DeschedulerPolicy string
}

// server is an API server, of which only GET is ever asked.
type server struct {
	config          *rest.Config
	client          *rest.RESTClient
	host, namespace string
	// read holds what has been read.
	read *saved
	tell func(doing string)
}

// page is a part of a list, with its items undecoded.
type page struct {
	metav1.List

	Items []runtime.Unknown `json:"items"`
}

// Config returns the kubeconfig, found as kubectl finds it.
func (l *Live) Config() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// Migration would write a file, and the callers' errors say more than the warning.
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = l.Kubeconfig, nil, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: l.Context})
}

// Contexts returns the names in the kubeconfig, or none if it cannot be read.
func (l *Live) Contexts() []string {
	config, _ := l.Config().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts))
}

func (o Options) connect() (*server, error) {
	loader := o.Live.Config()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no manifests and no cluster; give files with -f, or a cluster with --kubeconfig, --context or KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.NegotiatedSerializer, config.WarningHandler = scheme.Codecs.WithoutConversion(), rest.NoWarnings{}
	// Requests go one at a time, which is limit enough.
	config.UserAgent, config.Timeout, config.QPS = "stowage/"+version.Version, requestTimeout, -1
	s := &server{config: config, host: config.Host, read: newSaved(true), tell: o.tell}
	if s.namespace, _, err = loader.Namespace(); err == nil {
		s.client, err = rest.UnversionedRESTClientFor(config)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return s, nil
}

// readLive fails unless it can read every kind, since a plan made without some, such
// as the PodDisruptionBudgets, would look right and be wrong.
func (o Options) readLive(ctx context.Context) (_ *saved, namespace string, _ error) {
	s, err := o.connect()
	if err != nil {
		return nil, "", err
	}
	var forbidden, missing []string
	for _, kind := range lo.Reject(o.Provider.Kinds(), func(kind kinds.Kind, _ int) bool { return kind.Is(kinds.Unlisted) }) {
		r := schema.GroupResource{Group: kind.Group, Resource: kind.Resource}
		listed, err := s.listServed(ctx, kind)
		if kind.GroupVersionKind == o.Provider.Cloud().Class {
			s.read.header.ClassesReportReady = listed == kind.Version
		}
		switch {
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, r.String())
		case apierrors.IsNotFound(err) && kind.Is(kinds.Custom):
			missing = append(missing, r.String())
		case apierrors.IsUnauthorized(err):
			return nil, "", fmt.Errorf("the cluster at %s does not accept your credentials; log in again, or choose another --context", s.host)
		case apierrors.IsResourceExpired(err):
			return nil, "", fmt.Errorf("the list of %s expired before its last page was read; try again", r)
		case err != nil:
			return nil, "", fmt.Errorf("cannot list %s in the cluster at %s: %w\ncheck the connection and --context, or give files with -f", r, s.host, err)
		}
	}
	var errs []error
	if len(forbidden) > 0 {
		errs = append(errs, fmt.Errorf("you may not list %s in the cluster at %s; ask for the verb list on them in a ClusterRole", strings.Join(forbidden, ", "), s.host))
	}
	if len(missing) > 0 {
		errs = append(errs, fmt.Errorf("the cluster at %s has no CRD for %s; check --context, install Stowage's CRDs, or give files with -f", s.host, strings.Join(missing, ", ")))
	}
	errs = append(errs, s.readBufferSources(ctx), s.readPolicy(ctx, o.Live.DeschedulerPolicy))
	return s.read, s.namespace, errors.Join(errs...)
}

// listServed lists a kind in the newest version that the server has, and returns that.
func (s *server) listServed(ctx context.Context, kind kinds.Kind) (version string, err error) {
	for _, version = range kind.Versions {
		if kind.Is(kinds.Gated) {
			// A list would be forbidden to most users before it was found not to exist.
			var served metav1.APIResourceList
			if err := fetch(ctx, s.get(kind.TypeMeta(version)), &served); err != nil && !apierrors.IsNotFound(err) {
				return "", err
			}
			if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == kind.Resource }) {
				continue
			}
		}
		if err = s.list(ctx, kind.TypeMeta(version), kind.Resource); !apierrors.IsNotFound(err) {
			break
		}
	}
	return version, err
}

func (s *server) list(ctx context.Context, meta metav1.TypeMeta, resource string) error {
	count := 0
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		s.tell(fmt.Sprintf("Listing %s: %d", resource, count))
		var next page
		err := fetch(ctx, s.get(meta).Resource(resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion), &next)
		count += len(next.Items)
		return &next, err
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		raw, _ := item.(*runtime.Unknown)
		return s.read.add(manifests.Object{TypeMeta: meta, Text: raw.Raw})
	})
}

// readBufferSources adds the objects that the saved buffers refer to, unless their kind has been listed.
func (s *server) readBufferSources(ctx context.Context) error {
	read := map[string]bool{}
	for _, text := range s.read.buffers {
		var object autoscalingv1beta1.CapacityBuffer
		// Planning reports a buffer that is malformed or refers to nothing.
		if json.Unmarshal(text, &object) != nil {
			continue
		}
		ref, err := buffer.RefOf(&object)
		key := path.Join(ref.Kind, object.Namespace, ref.Name)
		if err != nil || read[key] || !kinds.Named(ref.Kind).Is(kinds.Unlisted) {
			continue
		}
		read[key] = true
		kind := kinds.Named(ref.Kind)
		source := manifests.Object{TypeMeta: kind.TypeMeta(kind.Version)}
		err = fetch(ctx, s.get(source.TypeMeta).Namespace(object.Namespace).Resource(kind.Resource).Name(ref.Name), (*json.RawMessage)(&source.Text))
		if err == nil {
			err = s.read.add(source)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot get the %s of CapacityBuffer %s/%s: %w", ref.Kind, object.Namespace, object.Name, err)
		}
	}
	return nil
}

// readPolicy does nothing for an empty key.
func (s *server) readPolicy(ctx context.Context, key string) (err error) {
	if key == "" {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot read the descheduler policy in ConfigMap %s: %w", key, err)
		}
	}()
	namespace, name, qualified := strings.Cut(key, "/")
	if !qualified {
		namespace, name = s.namespace, key
	}
	var configMap corev1.ConfigMap
	if err := fetch(ctx, s.get(metav1.TypeMeta{APIVersion: "v1"}).Namespace(namespace).Resource("configmaps").Name(name), &configMap); err != nil {
		return err
	}
	text := []byte(configMap.Data[descheduler.ConfigMapKey])
	if !descheduler.Declared(text) {
		return fmt.Errorf("it has no %s under the key %s", descheduler.Kind, descheduler.ConfigMapKey)
	}
	return s.read.add(manifests.Object{TypeMeta: metav1.TypeMeta{Kind: descheduler.Kind}, Text: text})
}

// get starts a request under the path of a type's API version.
func (s *server) get(meta metav1.TypeMeta) *rest.Request {
	return s.client.Get().AbsPath(lo.Ternary(meta.APIVersion == "v1", "api", "apis"), meta.APIVersion)
}

func fetch(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	text, _ := result.Raw()
	return json.Unmarshal(text, into)
}
