package operator

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// programBytes is about what the program's own code takes, which Go does not count and
	// the container is charged for.
	programBytes = 48 << 20
	// heapInterval is the time between two looks at the size of the heap.
	heapInterval = 10 * time.Second
)

// limitMemory aims the garbage collector below the container's limit until ctx ends, and
// lower still while the caches fill. What they keep lies scattered among the garbage of
// decoding, so a heap that has grown then never shrinks, and leaves planning no room.
func limitMemory(ctx context.Context, limit int64, awaitCaches func(context.Context) bool) {
	debug.SetMemoryLimit(limit / 8 * 5)
	awaitCaches(ctx)
	aim := max(limit/10*9-programBytes, limit/8*5)
	debug.SetMemoryLimit(aim)

	// Once the heap cannot grow by GOGC within the aim, GOGC only adds a collection every
	// two minutes, which is the largest cost of an idle cluster.
	usual := debug.SetGCPercent(-1)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	// The error only says that ctx has ended.
	_ = wait.PollUntilContextCancel(ctx, heapInterval, true, func(context.Context) (bool, error) {
		metrics.Read(live)
		grown := float64(live[0].Value.Uint64()) * (1 + float64(usual)/100)
		debug.SetGCPercent(lo.Ternary(grown > float64(aim), -1, usual))
		return false, nil
	})
}
