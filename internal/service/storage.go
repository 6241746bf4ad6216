package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync/atomic"
	"time"

	"github.com/confine/confine/internal/service/api"
	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/service/datadir"
	"github.com/confine/confine/internal/service/queue"
)

const (
	tendEvery = 500 * time.Millisecond
	// reopenRoom is what NATS needs to open its streams.
	reopenRoom = queue.ResultReserve / 2
	// fragmentAge is when a broken write is deleted from a disk that is full.
	fragmentAge = 5 * time.Second
	// promiseTime is how long a write that was let in is taken to be on its way to the disk.
	promiseTime = time.Second
)

// storage keeps the embedded queue from filling its disk, and reopens it after a write has failed.
type storage struct {
	data   datadir.Dir
	broker *broker.Server
	log    *slog.Logger
	// closed is why no write is let in, until the queue is known to be sound.
	closed atomic.Pointer[error]
	// blocks is what the ledger says.
	blocks map[string]int64
	// promised is the bytes that were let in since promisedAt.
	promised   int64
	promisedAt time.Time
}

var streamContents = map[string]string{
	"CONFINED_JOBS": "queued jobs", "CONFINED_RESULTS": "results",
	"OBJ_CONFINED_INPUTS": "targets and the bodies of large jobs", "OBJ_CONFINED_OUTPUTS": "large results",
}

// openStorage says what has been lost since the last run, and starts NATS.
func openStorage(data datadir.Dir, cfg broker.Config) (*storage, error) {
	ledger, err := data.Ledger()
	if err != nil {
		cfg.Log.Warn("a loss since the last start may go unnoticed", "error", err)
	}
	losses, err := broker.Inspect(data.Streams(), ledger.Sizes, ledger.Final)
	if err != nil {
		return nil, fmt.Errorf("open the queue: %w", err)
	}
	for _, loss := range losses {
		details := []any{"lost", streamContents[loss.Stream], "file", loss.File, "cause", loss.Cause}
		if loss.Unsure {
			cfg.Log.Warn("stored data may be lost, unless a crash explains this", details...)
		} else {
			cfg.Log.Error("stored data is lost", details...)
		}
	}
	s := &storage{data: data, log: cfg.Log}
	s.closed.Store(new(errors.New("the queue is starting")))
	if err := s.forget(); err != nil {
		return nil, fmt.Errorf("open the queue: %w", err)
	}
	if s.broker, err = broker.Start(cfg); err != nil {
		s.record(true)
		return nil, err
	}
	return s, nil
}

// forget empties the ledger before NATS starts. That drops expired results and
// reuses their files' names, which would look like a loss if no record followed.
func (s *storage) forget() error {
	s.blocks = nil
	return s.data.SetLedger(datadir.Ledger{})
}

// admit is called for one write at a time.
func (s *storage) admit(size, reserve int64) error {
	if time.Since(s.promisedAt) > promiseTime {
		s.promised, s.promisedAt = 0, time.Now()
	}
	need := size + reserve
	if size > 0 {
		need += s.promised
	}
	if err := datadir.CheckRoom(s.data.Streams(), need); err != nil {
		return err
	}
	if err := s.broker.Fault(); err != nil {
		return err
	}
	if closed := s.closed.Load(); closed != nil {
		return *closed
	}
	s.promised += size
	return nil
}

// tend lets writes in, and looks after the queue until stop is called. create
// brings the queue in line with its settings.
func (s *storage) tend(q *queue.Queue, create func(context.Context) (*queue.Queue, error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.record(false)
	s.closed.Store(nil)
	go func() {
		defer close(done)
		var swept time.Time
		for queue.Pause(ctx, tendEvery) {
			if s.broker.Fault() != nil || s.closed.Load() != nil {
				s.reopen(ctx, q, create)
				continue
			}
			s.record(false)
			if time.Since(swept) > fragmentAge && q.Health() != nil {
				_ = q.SweepFragments(ctx, fragmentAge) // It is tried again for as long as the queue is unwell.
				swept = time.Now()
			}
		}
	}()
	return func() { cancel(); <-done }
}

// reopen restarts NATS, once the disk takes writes. Until then it still answers reads.
func (s *storage) reopen(ctx context.Context, q *queue.Queue, create func(context.Context) (*queue.Queue, error)) {
	if fault := s.broker.Fault(); fault != nil {
		s.closed.Store(&fault)
		// A quota or a failing disk shows only in a real write.
		if datadir.CheckRoom(s.data.Streams(), reopenRoom) != nil || s.forget() != nil {
			return
		}
		if err := s.broker.Restart(); err != nil {
			s.log.Error("the queue stays closed", "error", err)
			return
		}
	}
	if !q.Connected() {
		return
	}
	if _, err := create(ctx); err != nil {
		s.log.Error("the queue stays closed", "error", err)
		return
	}
	s.closed.Store(nil)
	s.log.Info("the queue takes writes again")
}

func (s *storage) record(final bool) {
	blocks := broker.Blocks(s.data.Streams())
	if s.blocks != nil && !final && maps.Equal(blocks, s.blocks) {
		return
	}
	// If this fails the older ledger stays, and still tells the truth about its time.
	if s.data.SetLedger(datadir.Ledger{Final: final, Sizes: blocks}) == nil {
		s.blocks = blocks
	}
}

func (s *storage) close() {
	s.broker.Stop()
	s.record(true)
}

// awaitRoom holds back a server whose disk is full, and refuses every request meanwhile.
func (s *server) awaitRoom(ctx context.Context, data datadir.Dir) error {
	check := func() error {
		if _, err := os.Stat(data.Streams()); err != nil || s.nats.URL != "" {
			return nil //nolint:nilerr // There is no queue here yet, and making one reports its own failure.
		}
		return datadir.CheckRoom(data.Streams(), reopenRoom)
	}
	problem := check()
	if problem == nil {
		return nil
	}
	address, err := s.listen()
	if err != nil {
		return err
	}
	waiting := api.NewUnavailable(problem, s.log)
	go waiting.Serve(s.listener) //nolint:errcheck // It ends when it is closed.
	s.log.Error("waiting for room", "url", address, "error", problem)
	for check() != nil && queue.Pause(ctx, tendEvery) {
		continue
	}
	// The port that was chosen is kept.
	s.http.listen, s.ports = s.listener.Addr().String(), nil
	return waiting.Close()
}
