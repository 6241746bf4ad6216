package service

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/confine/confine/internal/service/queue"
)

// leastMemory is how far the server may grow before garbage is collected early.
const leastMemory = 192 << 20

// limitGarbage keeps Go from doubling the memory that large bodies take on their
// way through NATS. The limit follows what stays in use, since a fixed one would
// have a server with many stored results collect without pause.
func limitGarbage(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	var recent [30]int64
	for second := 0; ctx.Err() == nil; second++ {
		metrics.Read(samples)
		recent[second%len(recent)] = int64(samples[0].Value.Uint64() + samples[1].Value.Uint64()) //nolint:gosec // No memory is that large.
		debug.SetMemoryLimit(max(leastMemory, slices.Min(recent[:])*3/2))
		queue.Pause(ctx, time.Second)
	}
}
