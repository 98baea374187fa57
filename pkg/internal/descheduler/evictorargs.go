package descheduler

import (
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// switches are the older way to turn protections on and off.
type switches struct {
	EvictLocalStorage   bool `json:"evictLocalStoragePods"`
	EvictDaemonSetPods  bool `json:"evictDaemonSetPods"`
	EvictSystemCritical bool `json:"evictSystemCriticalPods"`
	EvictFailedBare     bool `json:"evictFailedBarePods"`
	IgnorePVC           bool `json:"ignorePvcPods"`
}

type evictorArgs struct {
	metav1.TypeMeta `json:",inline"`
	switches        `json:",inline"`

	IgnoreWithoutPDB bool `json:"ignorePodsWithoutPDB"`
	Protections      struct {
		DefaultDisabled []protection `json:"defaultDisabled"`
		ExtraEnabled    []protection `json:"extraEnabled"`
		Config          struct {
			PodsWithPVC struct {
				StorageClasses []struct {
					Name string `json:"name"`
				} `json:"protectedStorageClasses"`
			} `json:"PodsWithPVC"`
		} `json:"config"`
	} `json:"podProtections"`
	Threshold struct {
		Value *int32 `json:"value"`
		Name  string `json:"name"`
	} `json:"priorityThreshold"`
	LabelSelector     *metav1.LabelSelector `json:"labelSelector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceLabelSelector"`
	MinReplicas       int                   `json:"minReplicas"`
	MinPodAge         *metav1.Duration      `json:"minPodAge"`
	NodeFit           bool                  `json:"nodeFit"`
	NodeSelector      string                `json:"nodeSelector"`
	NoEvictionPolicy  string                `json:"noEvictionPolicy"`
}

func (r *reader) evictor(a evictorArgs, path string) *Evictor {
	e := &Evictor{
		NodeFit:  a.NodeFit,
		FitNodes: r.nodeSelector(a.NodeSelector, path+".nodeSelector"),
		switched: map[protection]bool{
			localStorage: a.EvictLocalStorage, daemonSetPods: a.EvictDaemonSetPods, systemCritical: a.EvictSystemCritical,
			failedBare: a.EvictFailedBare, withPVC: a.IgnorePVC, withoutPDB: a.IgnoreWithoutPDB,
		},
		pods:         r.labelSelector(a.LabelSelector, path+".labelSelector"),
		namespaces:   r.labelSelector(a.NamespaceSelector, path+".namespaceLabelSelector"),
		minReplicas:  *count(r, path+".minReplicas", &a.MinReplicas),
		minAge:       lo.FromPtr(a.MinPodAge).Duration,
		mustNotEvict: a.NoEvictionPolicy == "Mandatory",
	}
	r.Require(e.minAge >= 0, "%s.minPodAge is %s, but must be 0s or more", path, e.minAge)
	strict.OneOf(&r.Checker, path+".noEvictionPolicy", a.NoEvictionPolicy, "", "Preferred", "Mandatory")
	at := path + ".podProtections"
	allOf(r, at+".defaultDisabled", a.Protections.DefaultDisabled, localStorage, daemonSetPods, systemCritical, failedBare)
	allOf(r, at+".extraEnabled", a.Protections.ExtraEnabled, withPVC, withoutPDB, withResourceClaims)
	for _, name := range slices.Concat(a.Protections.DefaultDisabled, a.Protections.ExtraEnabled) {
		r.Require(a.switches == switches{} && !a.IgnoreWithoutPDB, "%s cannot be mixed with switches such as evictLocalStoragePods; list them all in podProtections", at)
		e.switched[name] = true
	}
	for i, class := range a.Protections.Config.PodsWithPVC.StorageClasses {
		r.Require(class.Name != "", "%s.config.PodsWithPVC.protectedStorageClasses[%d].name is missing; name a StorageClass", at, i)
		e.storageClasses = append(e.storageClasses, class.Name)
	}
	if len(e.storageClasses) > 0 && !e.switched[withPVC] {
		r.warn("%s.config.PodsWithPVC has no effect; list PodsWithPVC in extraEnabled", at)
	}
	r.limitPriority(e, a.Threshold.Value, a.Threshold.Name, path+".priorityThreshold.value", path+".priorityThreshold.name")
	return e
}

// limitPriority sets a threshold that is given as a value, as a class, or not at all.
func (r *reader) limitPriority(e *Evictor, value *int32, className, valuePath, namePath string) {
	e.priority = value
	r.Require(lo.FromPtr(value) <= criticalPriority, "%s must be at most %d", valuePath, criticalPriority)
	r.Require(value == nil || className == "", "%s and %s are both set; keep one", valuePath, namePath)
	if className != "" && r.Err == nil {
		resolved, known := r.priority(className)
		r.Require(known, "%s is %q, but there is no such PriorityClass; create it, or give a value", namePath, className)
		e.priority = &resolved
	}
	if e.priority != nil && e.switched[systemCritical] {
		r.warn("%s: a priority threshold has no effect while system-critical pods may be evicted; remove one of the two", lo.Ternary(value == nil, namePath, valuePath))
	}
}
