package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// findPod takes "namespace/name", or a name alone. That is looked for in namespace,
// and then in all others.
func findPod(cluster *model.Cluster, name, namespace string) (*corev1.Pod, error) {
	all := slices.Concat(cluster.Pods, cluster.Finished)
	keyOf := func(pod *corev1.Pod, _ int) string { return kube.PodKey(pod) }
	keys := lo.Map(all, keyOf)
	if at := slices.IndexFunc(keys, func(key string) bool { return key == name || key == namespace+"/"+name }); at >= 0 {
		return all[at], nil
	}
	switch named := lo.Filter(all, func(pod *corev1.Pod, _ int) bool { return pod.Name == name }); len(named) {
	case 0:
		return nil, notFound("pod", name, keys)
	case 1:
		return named[0], nil
	default:
		return nil, fmt.Errorf("%d pods are named %q; give the namespace too, as in %s", len(named), name, slices.Min(lo.Map(named, keyOf)))
	}
}

// notFound suggests a name that starts like the given one, as a workload's pods do, or
// is spelt nearly like it.
func notFound(kind, name string, known []string) error {
	slices.Sort(known)
	own := path.Base(name)
	near, found := lo.Find(known, func(other string) bool { return strings.HasPrefix(path.Base(other), own) })
	if !found {
		near, found = lo.Find(known, func(other string) bool { return explain.Near(own, []string{path.Base(other)}) != "" })
	}
	switch {
	case found:
		return fmt.Errorf("there is no %s %q; did you mean %q?", kind, name, near)
	case len(known) == 0:
		return fmt.Errorf("there is no %s %q, nor any other; check the files or the cluster that you gave", kind, name)
	default:
		return fmt.Errorf("there is no %s %q; give the name of one, such as %q", kind, name, known[0])
	}
}
