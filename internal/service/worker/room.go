package worker

import (
	"context"
	"os"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/datadir"
	"github.com/confine/confine/internal/service/queue"
)

const (
	// jobRoom is the free space under which the disk of the jobs' folders counts as full.
	jobRoom   = 1 << 20
	roomEvery = 250 * time.Millisecond
)

// CheckRoom fails if the temporary folder is full. The sandbox's probe does not show
// that, since a command that writes nothing still runs on a full disk.
func CheckRoom() error { return datadir.CheckRoom(os.TempDir(), jobRoom) }

// watchRoom probes as soon as the disk has filled or been freed.
func (w *Worker) watchRoom(stop context.Context) {
	full := w.Health().Problem != nil
	for queue.Pause(stop, roomEvery) {
		now := CheckRoom() != nil
		if now && w.Health().Problem == nil || full && !now {
			w.probe(stop)
		}
		full = now
	}
}

// probeHost returns the backend that jobs get, or why none can run.
func (w *Worker) probeHost(ctx context.Context) (confine.Backend, error) {
	if err := CheckRoom(); err != nil {
		return confine.BackendDisabled, err
	}
	return w.Runner.Probe(ctx)
}
