package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

const (
	pageSize       = 500
	requestTimeout = time.Minute
)

// Live names a cluster by kubectl's conventions. Every field is optional.
type Live struct {
	Kubeconfig, Context string
	// DeschedulerPolicy is the "namespace/name" of a ConfigMap that holds one.
	DeschedulerPolicy string
}

type resource struct{ group, plural, kind string }

// resources holds no workloads, as their pods exist. Pods come before what they
// refer to, so that none is seen without its new node or claim.
var resources = []resource{
	{karpv1.Group, "nodepools", "NodePool"},
	{awsv1.Group, "ec2nodeclasses", awsv1.EC2NodeClassKind},
	{"", "pods", "Pod"},
	{karpv1.Group, "nodeclaims", "NodeClaim"},
	{"", "nodes", "Node"},
	{"", "namespaces", "Namespace"},
	{"", "limitranges", "LimitRange"},
	{"", "persistentvolumeclaims", "PersistentVolumeClaim"},
	{"", "persistentvolumes", "PersistentVolume"},
	{"apps", "daemonsets", "DaemonSet"},
	{"policy", "poddisruptionbudgets", "PodDisruptionBudget"},
	{"scheduling.k8s.io", "priorityclasses", "PriorityClass"},
	{"node.k8s.io", "runtimeclasses", "RuntimeClass"},
	{"storage.k8s.io", "storageclasses", "StorageClass"},
	{"storage.k8s.io", "csinodes", "CSINode"},
	{"storage.k8s.io", "csidrivers", "CSIDriver"},
	{"storage.k8s.io", "csistoragecapacities", "CSIStorageCapacity"},
	{"storage.k8s.io", "volumeattachments", "VolumeAttachment"},
	{karpv1.Group, "nodeoverlays", karpv1alpha1.NodeOverlayKind},
	{autoscalingv1beta1.Group, "capacitybuffers", autoscalingv1beta1.CapacityBufferKind},
}

// optionalVersions holds the kinds that a cluster need not serve.
var optionalVersions = map[string][]string{
	karpv1alpha1.NodeOverlayKind:          {"v1alpha1"},
	autoscalingv1beta1.CapacityBufferKind: {"v1beta1", "v1alpha1"},
}

func (r resource) String() string {
	return schema.GroupResource{Group: r.group, Resource: r.plural}.String()
}

func (r resource) custom() bool { return r.group == karpv1.Group || r.group == awsv1.Group }

// server is an API server, of which only GET is ever asked.
type server struct {
	client          *rest.RESTClient
	host, namespace string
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

func (l *Live) connect() (*server, error) {
	loader := l.Config()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no manifests and no cluster; give files with -f, or a cluster with --kubeconfig, --context or KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.NegotiatedSerializer, config.WarningHandler = scheme.Codecs.WithoutConversion(), rest.NoWarnings{}
	// Requests go one at a time, which is limit enough.
	config.UserAgent, config.Timeout, config.QPS = "stowage/"+version.Version, requestTimeout, -1
	s := &server{host: config.Host}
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
	s, err := o.Live.connect()
	if err != nil {
		return nil, "", err
	}
	into := newSaved(true)
	var forbidden, missing []string
	for _, r := range resources {
		err := s.listServed(ctx, r, into, o.tell)
		switch {
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, r.String())
		case apierrors.IsNotFound(err) && r.custom():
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
	errs = append(errs, s.readBufferSources(ctx, into))
	if name := o.Live.DeschedulerPolicy; name != "" {
		if err := s.readPolicy(ctx, name, into); err != nil {
			errs = append(errs, fmt.Errorf("cannot read the descheduler policy in ConfigMap %s: %w", name, err))
		}
	}
	return into, s.namespace, errors.Join(errs...)
}

// listServed lists a resource in the newest version that the server has.
func (s *server) listServed(ctx context.Context, r resource, into *saved, tell func(string)) error {
	versions, optional := optionalVersions[r.kind]
	if !optional {
		err := s.list(ctx, r, "v1", into, tell)
		if apierrors.IsNotFound(err) && r.custom() {
			return s.list(ctx, r, "v1beta1", into, tell)
		}
		return err
	}
	for _, version := range versions {
		// A list would be forbidden to most users before it was found not to exist.
		var served metav1.APIResourceList
		if err := fetch(ctx, s.client.Get().AbsPath("apis", r.group, version), &served); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if slices.ContainsFunc(served.APIResources, func(other metav1.APIResource) bool { return other.Name == r.plural }) {
			return s.list(ctx, r, version, into, tell)
		}
	}
	return nil
}

// readBufferSources adds the objects that the saved buffers refer to.
func (s *server) readBufferSources(ctx context.Context, into *saved) error {
	read := map[string]bool{}
	for _, text := range into.buffers {
		var object autoscalingv1beta1.CapacityBuffer
		// Planning reports a buffer that is malformed or refers to nothing.
		if json.Unmarshal(text, &object) != nil {
			continue
		}
		ref, err := buffer.RefOf(&object)
		key := path.Join(ref.Kind, object.Namespace, ref.Name)
		if err != nil || read[key] {
			continue
		}
		read[key] = true
		root, meta := "apis", metav1.TypeMeta{APIVersion: "apps/v1", Kind: ref.Kind}
		if ref.Kind == buffer.PodTemplateKind {
			root, meta.APIVersion = "api", "v1"
		}
		var source json.RawMessage
		err = fetch(ctx, s.client.Get().AbsPath(root, meta.APIVersion).Namespace(object.Namespace).Resource(strings.ToLower(ref.Kind)+"s").Name(ref.Name), &source)
		if err == nil {
			err = into.add(manifests.Object{TypeMeta: meta, Text: source})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot get the %s of CapacityBuffer %s/%s: %w", ref.Kind, object.Namespace, object.Name, err)
		}
	}
	return nil
}

func (s *server) list(ctx context.Context, r resource, version string, into *saved, tell func(string)) error {
	meta := metav1.TypeMeta{APIVersion: path.Join(r.group, version), Kind: r.kind}
	for next, read := "", 0; ; {
		tell(fmt.Sprintf("Listing %s: %d", r.plural, read))
		request := s.client.Get().AbsPath(lo.Ternary(r.group == "", "api", "apis"), meta.APIVersion, r.plural).Param("limit", strconv.Itoa(pageSize))
		if next != "" {
			request.Param("continue", next)
		}
		var page struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		if err := fetch(ctx, request, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := into.add(manifests.Object{TypeMeta: meta, Text: item}); err != nil {
				return err
			}
		}
		if next, read = page.Metadata.Continue, read+len(page.Items); next == "" {
			return nil
		}
	}
}

func (s *server) readPolicy(ctx context.Context, key string, into *saved) error {
	namespace, name, qualified := strings.Cut(key, "/")
	if !qualified {
		namespace, name = s.namespace, key
	}
	var configMap corev1.ConfigMap
	if err := fetch(ctx, s.client.Get().AbsPath("api", "v1").Namespace(namespace).Resource("configmaps").Name(name), &configMap); err != nil {
		return err
	}
	text := []byte(configMap.Data[descheduler.ConfigMapKey])
	if !descheduler.Declared(text) {
		return fmt.Errorf("it has no %s under the key %s", descheduler.Kind, descheduler.ConfigMapKey)
	}
	return into.add(manifests.Object{TypeMeta: metav1.TypeMeta{Kind: descheduler.Kind}, Text: text})
}

func fetch(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	text, _ := result.Raw()
	return json.Unmarshal(text, into)
}
