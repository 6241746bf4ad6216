package queue_test

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/confine/confine/internal/service/queue"
)

var largeBody = bytes.Repeat([]byte("x"), 100<<10) // It is stored as one chunk and one description.

func TestRefusedLargeJobsWriteNothing(t *testing.T) {
	q, conn := join(t, start(t), queue.Config{Backlog: 2, ResultTTL: time.Hour, Lease: time.Second})
	submit(t, q, []byte("small"))
	var accepted atomic.Int64
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() {
			if err := q.Submit(t.Context(), queue.NewID(), largeBody); err == nil {
				accepted.Add(1)
			} else if !errors.Is(err, queue.ErrFull) {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	inputs := must(must(jetstream.New(conn)).Stream(t.Context(), "OBJ_CONFINED_INPUTS"))
	if writes := inputs.CachedInfo().State.LastSeq; accepted.Load() != 1 || writes != 2 {
		t.Errorf("%d jobs were accepted, with %d writes", accepted.Load(), writes)
	}
}

// A member of a cluster that lags looks like this: the result names an object that is not there yet.
func TestLateObjectIsAwaited(t *testing.T) {
	q, conn := join(t, start(t), usual)
	id := submit(t, q, []byte("job"))
	must(take(t, q).Finish(t.Context(), largeBody))
	outputs := must(must(jetstream.New(conn)).ObjectStore(t.Context(), "CONFINED_OUTPUTS"))
	name := must(outputs.List(t.Context()))[0].Name
	check(t, outputs.Delete(t.Context(), name))
	if _, _, err := q.Status(t.Context(), id); !errors.Is(err, queue.ErrMissing) {
		t.Errorf("a result whose object never comes: %v", err)
	}
	var late sync.WaitGroup
	defer late.Wait()
	late.Go(func() {
		time.Sleep(300 * time.Millisecond)
		must(outputs.PutBytes(t.Context(), name, largeBody))
	})
	wantStatus(t, q, id, queue.Done, largeBody)
}

func TestOnlyOldFragmentsAreSwept(t *testing.T) {
	q, conn := join(t, start(t), usual)
	js := must(jetstream.New(conn))
	submit(t, q, largeBody)
	must(js.Publish(t.Context(), "$O.CONFINED_INPUTS.C.broken", largeBody))
	for _, step := range []struct {
		grace time.Duration
		left  uint64
	}{{time.Hour, 3}, {0, 2}} {
		check(t, q.SweepFragments(t.Context(), step.grace))
		if left := must(js.Stream(t.Context(), "OBJ_CONFINED_INPUTS")).CachedInfo().State.Msgs; left != step.left {
			t.Errorf("grace %v leaves %d messages, want %d", step.grace, left, step.left)
		}
	}
	if !bytes.Equal(must(take(t, q).Body(t.Context())), largeBody) {
		t.Error("a whole object was changed")
	}
}

func TestHealthTriesAWriteAndIsCheap(t *testing.T) {
	q, conn := join(t, start(t), usual)
	before, began := conn.Stats().OutMsgs, time.Now()
	for range 1000 {
		check(t, q.Health())
	}
	if sent := conn.Stats().OutMsgs - before; sent > 3*uint64(1+time.Since(began)/(500*time.Millisecond)) {
		t.Errorf("1,000 checks sent %d messages", sent)
	}
	js := must(jetstream.New(conn))
	full := must(js.Stream(t.Context(), "OBJ_CONFINED_OUTPUTS")).CachedInfo().Config
	full.MaxMsgSize = 1
	must(js.UpdateStream(t.Context(), full))
	time.Sleep(600 * time.Millisecond)
	if q.Health() == nil {
		t.Error("a queue that takes no writes is healthy")
	}
}

// NATS itself pulls back a consumer with one replica, so the test moves it ahead by hand.
func TestWorkersAheadOfTheJobsStartOver(t *testing.T) {
	server := start(t)
	q, conn := join(t, server, usual)
	held := submit(t, q, []byte("held"))
	claim := take(t, q)
	q, _ = join(t, server, usual)
	wantStatus(t, q, held, queue.Running, nil) // A sound consumer is kept.
	must(claim.Finish(t.Context(), []byte("result")))
	check(t, conn.Flush())

	must(conn.Request("$JS.API.CONSUMER.RESET.CONFINED_JOBS.workers", []byte(`{"seq": 100}`), time.Minute))
	if at := must(must(jetstream.New(conn)).Consumer(t.Context(), "CONFINED_JOBS", "workers")).CachedInfo().Delivered.Stream; at != 99 {
		t.Fatalf("the consumer is at %d", at)
	}
	q, _ = join(t, server, usual)
	id := submit(t, q, []byte("new"))
	wantStatus(t, q, id, queue.Queued, nil)
	for take(t, q).ID != id {
		continue // The first job comes again if its acknowledgement was late.
	}
}
