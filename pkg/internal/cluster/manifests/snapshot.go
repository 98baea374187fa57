package manifests

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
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
}

// Object is an object or a DeschedulerPolicy as the input gave it.
type Object struct {
	metav1.TypeMeta
	// Text is JSON, or for a policy also YAML. The item of a list may lack its type.
	Text []byte
}

// ReadCluster reads a snapshot that was never a file, so its messages name no line.
func ReadCluster(name string, text []byte) (*Input, error) {
	entries := decodeValue(origin{file: name}, text, metav1.TypeMeta{}, 0)
	return build(entries)
}

func isSnapshot(meta metav1.TypeMeta) bool {
	return meta.Kind == SnapshotType.Kind && strings.HasPrefix(meta.APIVersion, stowage.Domain+"/")
}

func decodeSnapshot(at origin, meta metav1.TypeMeta, text []byte, depth int) []entry {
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
	return append(decodeItems(at, saved.Items, metav1.TypeMeta{}, depth), entry{origin: at, label: SnapshotType.Kind, snapshot: new(saved.SnapshotHeader)})
}

func (b *builder) addSnapshot(e *entry) {
	if b.snapshot != nil {
		b.fail(e.subject(), errors.New("the input already has a snapshot; give one at a time"))
	}
	b.snapshot, b.snapshotFile = e.snapshot, e.file
}

// liveFault returns a phrase on why a real cluster cannot launch with a class, or "".
func (b *builder) liveFault(class *awsv1.EC2NodeClass) string {
	if !lo.FromPtr(b.snapshot).Live {
		return ""
	}
	if class == nil {
		return "does not exist"
	}
	if class.DeletionTimestamp != nil {
		return "is being deleted"
	}
	if ready := conditions.Current(class, class.Status.Conditions, awsv1.ConditionReady); ready.Status == metav1.ConditionFalse {
		return fmt.Sprintf("is not ready (%s)", ready.Reason)
	}
	return ""
}
