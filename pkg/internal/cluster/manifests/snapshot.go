package manifests

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
)

// SnapshotType marks a saved cluster. Its apiVersion is the version of the format,
// and every later release must open it.
var SnapshotType = metav1.TypeMeta{APIVersion: stowage.Domain + "/v1", Kind: "Snapshot"}

// SnapshotHeader is a snapshot without its items.
type SnapshotHeader struct {
	metav1.TypeMeta `json:",inline"`

	TakenAt   time.Time `json:"takenAt"`
	WrittenBy string    `json:"writtenBy"`
	// Live is set if the items came from an API server. Then what they lack does
	// not exist, and their status is true.
	Live bool `json:"live"`
	// ClassesReportReady is set if the classes came from an API version that has a Ready
	// condition, so that one without it has yet to be resolved.
	ClassesReportReady bool `json:"classesReportReady,omitempty"`
}

// Object is an object or a DeschedulerPolicy as the input gave it.
type Object struct {
	metav1.TypeMeta
	// Text is JSON, or for a policy also YAML. The item of a list may lack its type.
	Text []byte
}

// ReadCluster reads a snapshot that was never a file, so its messages name no line.
func ReadCluster(provider Provider, name string, text []byte) (*Input, error) {
	d := newDecoder(provider)
	return d.build(d.decodeValue(origin{file: name}, text, metav1.TypeMeta{}, 0))
}

func isSnapshot(meta metav1.TypeMeta) bool {
	return meta.Kind == SnapshotType.Kind && strings.HasPrefix(meta.APIVersion, stowage.Domain+"/")
}

func (d *decoder) decodeSnapshot(at origin, meta metav1.TypeMeta, text []byte, depth int) []entry {
	var saved struct {
		SnapshotHeader

		Items []json.RawMessage `json:"items"`
	}
	err := json.Unmarshal(text, &saved)
	if meta != SnapshotType {
		err = fmt.Errorf("has the format %s, and this release reads %s; upgrade stowage", meta.APIVersion, SnapshotType.APIVersion)
	} else if errors.As(err, new(*time.ParseError)) {
		err = errors.New("takenAt must be a time such as 2026-01-15T12:00:00Z")
	}
	if err != nil {
		return []entry{{origin: at, label: SnapshotType.Kind, err: err}}
	}
	return append(d.decodeItems(at, saved.Items, metav1.TypeMeta{}, depth), entry{origin: at, label: SnapshotType.Kind, snapshot: new(saved.SnapshotHeader)})
}

func (b *builder) addSnapshot(e *entry) {
	if b.snapshot != nil {
		b.fail(e.subject(), errors.New("the input already has a snapshot; give one at a time"))
	}
	b.snapshot, b.snapshotFile = e.snapshot, e.file
}
