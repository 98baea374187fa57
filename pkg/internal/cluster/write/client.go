package write

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

const (
	// claimPatches may be in flight at once. Many more would only take the API
	// server's time from its watches.
	claimPatches = 16
	// versionMemory outlasts a watch's lag. It is finite since a restored etcd goes
	// back to earlier versions.
	versionMemory = 5 * time.Minute
)

var errSuperseded = errors.New("the cache does not show the controller's last change yet")

// Client spares a busy API server. Such a server's watches lag, so
// reconcilers see old objects, and their doomed retries would keep it busy for good.
type Client struct {
	client.Client

	// versions holds, by UID, the version that the last patch left.
	versions *cache.Expiring
	slots    chan struct{}
}

// NewClient returns a Client that has patched nothing.
func NewClient(c client.Client, clk clock.Clock) *Client {
	return &Client{Client: c, versions: cache.NewExpiringWithClock(clk), slots: make(chan struct{}, claimPatches)}
}

// Behind reports whether an object is older than this Client's last patch of it.
// The watch event that mends that is still to come.
func (w *Client) Behind(object client.Object) bool {
	return w.superseded(object.GetUID(), object.GetResourceVersion())
}

func (w *Client) superseded(uid types.UID, version string) bool {
	stored, _ := w.versions.Get(uid)
	written, _ := stored.(string)
	order, err := resourceversion.CompareResourceVersion(version, written)
	return err == nil && order < 0
}

// Patch fails with a conflict, and sends nothing, if the patch demands a version
// that is known to be gone.
func (w *Client) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	return w.send(ctx, object, patch, func() error { return w.Client.Patch(ctx, object, patch, options...) })
}

// Status returns a writer whose Patch is like that of w.
func (w *Client) Status() client.SubResourceWriter { return statusWriter{w.Client.Status(), w} }

type statusWriter struct {
	client.SubResourceWriter
	writer *Client
}

func (s statusWriter) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	return s.writer.send(ctx, object, patch, func() error { return s.SubResourceWriter.Patch(ctx, object, patch, options...) })
}

func (w *Client) send(ctx context.Context, object client.Object, patch client.Patch, request func() error) error {
	if _, isClaim := object.(*karpv1.NodeClaim); isClaim {
		select {
		case w.slots <- struct{}{}:
			defer func() { <-w.slots }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if w.Behind(object) && w.superseded(object.GetUID(), demandedVersion(object, patch)) {
		return apierrors.NewConflict(schema.GroupResource{Resource: "object"}, object.GetName(), errSuperseded)
	}
	if err := request(); err != nil {
		return err
	}
	w.versions.Set(object.GetUID(), object.GetResourceVersion(), versionMemory)
	return nil
}

// demandedVersion returns "" for a patch that applies to any version.
func demandedVersion(object client.Object, patch client.Patch) string {
	var demand metav1.PartialObjectMetadata
	if data, err := patch.Data(object); err != nil || json.Unmarshal(data, &demand) != nil {
		return ""
	}
	return demand.ResourceVersion
}
