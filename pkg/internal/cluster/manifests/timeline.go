package manifests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// TimelineFormat is the version of the format of timelines, which every later release must
// open. A timeline that names none has this one.
const TimelineFormat = stowage.Domain + "/v1"

// The limits on a timeline. docs/commands.md states them.
const (
	maxTimelineDays = 31
	maxTimelinePods = 150_000
)

const lineForm = `each line of a timeline is one such as {"at": 60, "apply": {...}}`

// Line is one line of a timeline. The last has nothing but At.
type Line struct {
	// At is in seconds from the start.
	At *float64 `json:"at"`
	// Format and StartedAt are for the first line.
	Format    string    `json:"format,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Apply creates or replaces an object. Delete needs only its type and name.
	Apply    json.RawMessage `json:"apply,omitempty"`
	Delete   json.RawMessage `json:"delete,omitempty"`
	Observed *Observation    `json:"observed,omitempty"`
}

// Observation is something that the recorded cluster's own autoscaler did. An empty one only
// shows that the recording went on.
type Observation struct {
	// Launch and Terminate name a NodeClaim, and Evict a pod as "namespace/name".
	Launch       string `json:"launch,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	Zone         string `json:"zone,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	// Inherited is set for a launch from before the recording.
	Inherited bool   `json:"inherited,omitempty"`
	Terminate string `json:"terminate,omitempty"`
	Evict     string `json:"evict,omitempty"`
}

// Timeline is how a cluster's objects change.
type Timeline struct {
	// StartedAt is zero unless the timeline was recorded.
	StartedAt time.Time
	Length    time.Duration
	// Changes is in order of time.
	Changes  []Change
	Warnings []string
}

// Change has one of Object, Policy and Observed.
type Change struct {
	At time.Duration
	// Object is as the API server would store it, and the template of a workload as it would
	// store its pods.
	Object   kube.Object
	Policy   *descheduler.Policy
	Observed *Observation
	// Deleted takes the Object or the Policy away.
	Deleted bool
}

// timelineReader admits each object by those that came before it.
type timelineReader struct {
	*decoder
	report
	Timeline
	// standing holds the objects that shape others, and replicas the size of each workload.
	standing map[objectKey]metav1.Object
	replicas map[objectKey]int
	pods     int
}

// ReadTimeline reads a file, or for the path "-", stdin. Its error has a line for each fault.
func ReadTimeline(provider Provider, path string, stdin io.Reader) (*Timeline, error) {
	files, err := readFiles([]string{path}, stdin, maxInputBytes)
	if err != nil {
		return nil, err
	} else if len(files) != 1 {
		return nil, fmt.Errorf("%s: give the timeline's own file", path)
	}
	return parseTimeline(provider, files[0])
}

func parseTimeline(provider Provider, f file) (*Timeline, error) {
	r := &timelineReader{decoder: newDecoder(provider), standing: map[objectKey]metav1.Object{}, replicas: map[objectKey]int{}}
	lines, ended := bytes.Split(bytes.TrimRight(f.text, " \t\n"), []byte("\n")), false
	for i, text := range lines {
		var line Line
		at := origin{file: fmt.Sprintf("%s:%d", f.name, i+1)}
		if text = bytes.TrimSpace(text); len(text) == 0 || i > 0 && i == len(lines)-1 && !ended && !json.Valid(text) {
			continue
		}
		strays, err := strict.Decode(text, &line, "")
		if !json.Valid(text) || text[0] != '{' {
			err = errors.New("the line is not a JSON object; " + lineForm)
		} else if err == nil {
			err = r.checkLine(line, ended)
		}
		if err != nil {
			r.fail(at.file, err)
			return nil, r.err()
		}
		for _, stray := range strays {
			r.warn(at.file, stray.String())
		}
		r.Length, r.StartedAt = time.Duration(*line.At*float64(time.Second)), cmp.Or(r.StartedAt, line.StartedAt)
		ended = len(strays) == 0 && line.Format == "" && line.StartedAt.IsZero() && line.Apply == nil && line.Delete == nil && line.Observed == nil
		r.remove(r.entriesOf(at, line.Delete))
		r.admit(r.entriesOf(at, line.Apply))
		if line.Observed != nil {
			r.Changes = append(r.Changes, Change{At: r.Length, Observed: line.Observed})
		}
	}
	if r.Length == 0 {
		r.fail(f.name, errors.New(`the timeline has no length; end it with a line such as {"at": 3600}`))
	} else if !ended {
		r.warn(f.name, fmt.Sprintf("the timeline is cut off, so it ends with its last whole line, after %s", r.Length.Round(time.Second)))
	}
	r.Warnings = r.sentences()
	return &r.Timeline, r.err()
}

func (r *timelineReader) checkLine(line Line, ended bool) error {
	var c strict.Checker
	at := lo.FromPtr(line.At)
	c.Require(cmp.Or(line.Format, TimelineFormat) == TimelineFormat, "the timeline has the format %s, and this release reads %s; upgrade stowage", line.Format, TimelineFormat)
	c.Require(line.At != nil, "the object has no at; %s", lineForm)
	c.Require(!ended, "an earlier line has at alone, which ends the timeline; remove it")
	c.Require(at <= maxTimelineDays*24*60*60, "at is %v seconds, and a timeline may last %d days; shorten it", at, maxTimelineDays)
	c.Require(at >= 0 && time.Duration(at*float64(time.Second)) >= r.Length, "at is %v, which is before %v; sort the lines by at, from 0", at, r.Length.Seconds())
	return c.Err
}

// entriesOf decodes text, which may be empty.
func (r *timelineReader) entriesOf(at origin, text []byte) []entry {
	if len(text) == 0 {
		return nil
	}
	// A pool's class comes on a line of its own.
	return slices.DeleteFunc(r.decodeObjects(r.decodeValue(at, text, metav1.TypeMeta{}, 0)), func(e entry) bool { return e.upgraded.Added })
}

// remove adds a change for each object, which need not be valid beyond its type and name.
func (r *timelineReader) remove(entries []entry) {
	for _, e := range entries {
		switch {
		case e.given.Kind == descheduler.Kind:
			r.Changes = append(r.Changes, Change{At: r.Length, Policy: &descheduler.Policy{}, Deleted: true})
		case e.object != nil && e.object.GetName() != "":
			r.Changes = append(r.Changes, Change{At: r.Length, Object: e.object, Deleted: true})
			r.forget(e)
		case e.err != nil:
			r.fail(e.subject(), e.err)
		}
	}
}

func (r *timelineReader) forget(e entry) {
	r.pods -= r.replicas[e.key()]
	delete(r.replicas, e.key())
	delete(r.standing, e.key())
}

// admit adds a change for each object.
func (r *timelineReader) admit(entries []entry) {
	b := &builder{provider: r.provider, cluster: &model.Cluster{Cloud: r.provider.Cloud()}, others: lo.Values(r.standing)}
	b.collect(entries)
	if b.admitPods(); len(b.policies) > 0 {
		r.Changes = append(r.Changes, Change{At: r.Length, Policy: b.parsePolicy()})
	}
	b.cluster.StorageClasses = append(b.cluster.StorageClasses, ofType[*storagev1.StorageClass](b.others)...)
	b.completeStorage()
	b.completeNamespaces()
	b.cluster.Pods = nil
	b.completeNodes()
	for _, e := range entries {
		if e.object == nil || e.err != nil {
			continue
		}
		r.Changes = append(r.Changes, Change{At: r.Length, Object: e.object})
		r.forget(e)
		r.complete(b, e)
	}
	r.errs, r.warnings = append(r.errs, b.errs...), append(r.warnings, b.warnings...)
}

func (r *timelineReader) complete(b *builder, e entry) {
	var err error
	switch object := e.object.(type) {
	case *corev1.LimitRange, *schedulingv1.PriorityClass, *nodev1.RuntimeClass, *storagev1.StorageClass:
		r.standing[e.key()] = object
	case *karpv1.NodePool:
		defaultPool(object)
		err = cmp.Or(e.upgraded.Fault, b.checkPool(object))
	case model.NodeClass:
		err = cmp.Or(e.upgraded.Fault, r.provider.AdmitClass(object))
	case *corev1.Pod:
		err = checkPodTimes(object.Annotations)
	}
	if w := asWorkload(e.object); w != nil {
		b.admit(w.Object, &w.template.Spec)
		r.replicas[e.key()], err = w.replicas, checkPodTimes(w.template.Annotations)
		if r.pods += w.replicas; r.pods > maxTimelinePods {
			err = fmt.Errorf("the workloads come to %d pods, and the limit is %d; lower %s", r.pods, maxTimelinePods, w.replicasField)
		}
	}
	if err != nil {
		b.fail(e.subject(), err)
	}
}

func checkPodTimes(annotations map[string]string) error {
	for _, key := range []string{stowage.RunsForAnnotation, stowage.ReadyAfterAnnotation} {
		if value, given := annotations[key]; given {
			if length, err := time.ParseDuration(value); err != nil || length < 0 {
				return fmt.Errorf("the annotation %s is %q; give a duration such as 90s", key, value)
			}
		}
	}
	return nil
}
