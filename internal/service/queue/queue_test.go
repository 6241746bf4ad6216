package queue_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/service/queue"
)

var usual = queue.Config{Backlog: 100, ResultTTL: time.Hour, Lease: time.Second}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) *broker.Server {
	t.Parallel()
	server := must(broker.Start(broker.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Token: "t", Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Stop)
	return server
}

func join(t *testing.T, server *broker.Server, cfg queue.Config) (*queue.Queue, *nats.Conn) {
	conn := must(server.Connect())
	t.Cleanup(conn.Close)
	return must(queue.Create(t.Context(), conn, cfg)), conn
}

func submit(t *testing.T, q *queue.Queue, body []byte) queue.ID {
	t.Helper()
	id := queue.NewID()
	check(t, q.Submit(t.Context(), id, body))
	return id
}

func take(t *testing.T, q *queue.Queue) *queue.Claim {
	t.Helper()
	for range 15 {
		if claim := must(q.Take(t.Context())); claim != nil {
			return claim
		}
	}
	t.Fatal("no job came")
	return nil
}

func wantStatus(t *testing.T, q *queue.Queue, id queue.ID, want queue.State, wantResult []byte) {
	t.Helper()
	state, result, err := q.Status(t.Context(), id)
	if err != nil || state != want || !bytes.Equal(result, wantResult) {
		t.Fatalf("status %q with %d bytes, %v; want %q with %d", state, len(result), err, want, len(wantResult))
	}
}

func TestJobPassesThroughItsStates(t *testing.T) {
	q, _ := join(t, start(t), usual)
	for _, size := range []int{1, 3 << 20} {
		body, result := bytes.Repeat([]byte("b"), size), bytes.Repeat([]byte("r"), size)
		id := submit(t, q, body)
		wantStatus(t, q, id, queue.Queued, nil)
		claim := take(t, q)
		wantStatus(t, q, id, queue.Running, nil)
		if got := must(claim.Body(t.Context())); !bytes.Equal(got, body) {
			t.Errorf("a body of %d bytes came back as %d", size, len(got))
		}
		must(claim.Finish(t.Context(), result))
		wantStatus(t, q, id, queue.Done, result)
	}
	for _, id := range []queue.ID{queue.NewID(), "*", ">", ""} {
		if _, _, err := q.Status(t.Context(), id); !errors.Is(err, queue.ErrUnknown) {
			t.Errorf("status of %q: %v", id, err)
		}
	}
}

func TestLiveWorkerKeepsItsJobAndDeadOneLosesIt(t *testing.T) {
	server := start(t)
	cfg := usual
	cfg.Lease = 2 * time.Second
	q, _ := join(t, server, cfg)
	doomed, conn := join(t, server, cfg)
	id := submit(t, q, []byte("job"))
	defer take(t, doomed).Release()
	for range 4 {
		if claim := must(q.Take(t.Context())); claim != nil {
			t.Fatal("the job was handed out while its worker lived")
		}
	}
	conn.Close()
	claim := take(t, q)
	defer claim.Release()
	if claim.ID != id || claim.Attempt != 2 {
		t.Errorf("took %s, attempt %d", claim.ID, claim.Attempt)
	}
}

func TestFirstResultStands(t *testing.T) {
	q, _ := join(t, start(t), usual)
	for _, size := range []int{1, 1 << 20} {
		id := submit(t, q, []byte("job"))
		slow := take(t, q)
		slow.Release()
		winner := bytes.Repeat([]byte("1"), size)
		if !must(take(t, q).Finish(t.Context(), winner)) || must(slow.Finish(t.Context(), bytes.Repeat([]byte("2"), size))) {
			t.Error("the wrong result was first")
		}
		wantStatus(t, q, id, queue.Done, winner)
	}
	if counts := must(q.Count(t.Context())); counts.Done != 2 {
		t.Errorf("%+v", counts)
	}
}

func TestJobStaysIfItsResultCannotBeStored(t *testing.T) {
	q, conn := join(t, start(t), usual)
	id := submit(t, q, []byte("job"))
	claim := take(t, q)
	check(t, must(jetstream.New(conn)).DeleteStream(t.Context(), "CONFINED_RESULTS"))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := claim.Finish(ctx, []byte("result")); err == nil {
		t.Fatal("the result was stored nowhere")
	}
	again := take(t, q)
	defer again.Release()
	if again.ID != id {
		t.Errorf("took %s", again.ID)
	}
}

func TestFullBacklogRefusesNewJobsAndKeepsOld(t *testing.T) {
	server := start(t)
	cfg := usual
	cfg.Backlog = 3
	q, _ := join(t, server, cfg)
	ids := []queue.ID{submit(t, q, []byte("a")), submit(t, q, []byte("b")), submit(t, q, []byte("c"))}
	late := queue.NewID()
	if err := q.Submit(t.Context(), late, []byte("d")); !errors.Is(err, queue.ErrFull) {
		t.Fatalf("fourth job: %v", err)
	}
	cfg.Backlog = 1
	q, _ = join(t, server, cfg)
	for _, id := range ids {
		wantStatus(t, q, id, queue.Queued, nil)
		must(take(t, q).Finish(t.Context(), []byte("r")))
	}
	check(t, q.Submit(t.Context(), late, []byte("d")))
	wantStatus(t, q, late, queue.Queued, nil)
}

func TestResultsExpire(t *testing.T) {
	cfg := usual
	cfg.ResultTTL = 2 * time.Second
	q, _ := join(t, start(t), cfg)
	id := submit(t, q, []byte("job"))
	must(take(t, q).Finish(t.Context(), []byte("r")))
	wantStatus(t, q, id, queue.Done, []byte("r"))
	for range 100 {
		time.Sleep(100 * time.Millisecond)
		if _, _, err := q.Status(t.Context(), id); errors.Is(err, queue.ErrUnknown) {
			return
		}
	}
	t.Error("the result is still there")
}

func TestDoReturnsTheResultOrWithdrawsTheJob(t *testing.T) {
	q, _ := join(t, start(t), usual)
	answer := make(chan []byte)
	go func() { answer <- must(q.Do(t.Context(), []byte("job"))) }()
	must(take(t, q).Finish(t.Context(), []byte("r")))
	if got := <-answer; string(got) != "r" {
		t.Errorf("result %q", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := q.Do(ctx, []byte("job")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("without a worker: %v", err)
	}
	if claim := must(q.Take(t.Context())); claim != nil {
		t.Error("the job was left for a worker")
	}
}

func TestSweepSparesWhatAJobMayNeed(t *testing.T) {
	q, _ := join(t, start(t), usual)
	target, _, err := q.Share(t.Context(), strings.NewReader("target"))
	check(t, err)
	present := func() bool {
		return q.Fetch(t.Context(), target, func(r io.Reader) error { _, err := io.ReadAll(r); return err }) == nil
	}
	submit(t, q, []byte("job"))
	const grace = 2 * time.Second
	time.Sleep(grace + 100*time.Millisecond)
	check(t, q.Sweep(t.Context(), grace))
	if !present() {
		t.Fatal("the target of a waiting job was swept")
	}
	must(take(t, q).Finish(t.Context(), []byte("r")))
	for try := 0; present(); try++ {
		if try == 50 {
			t.Fatal("the abandoned target stays")
		}
		time.Sleep(50 * time.Millisecond)
		check(t, q.Sweep(t.Context(), grace))
	}
}

func TestWorkersLearnEveryServersPorts(t *testing.T) {
	server := start(t)
	cfg := usual
	var q *queue.Queue
	for i, name := range []string{"a", "b", "a"} {
		cfg.Server, cfg.Ports = name, []int{8000 + i}
		q, _ = join(t, server, cfg)
	}
	if got := slices.Sorted(slices.Values(must(q.ServerPorts(t.Context())))); !slices.Equal(got, []int{8001, 8002}) {
		t.Errorf("ports %v", got)
	}
}

func TestAbsentAndLaterQueuesAreRefused(t *testing.T) {
	server := start(t)
	conn := must(server.Connect())
	defer conn.Close()
	if _, err := queue.Open(t.Context(), conn); !errors.Is(err, queue.ErrAbsent) {
		t.Errorf("open before create: %v", err)
	}
	join(t, server, usual)
	js := must(jetstream.New(conn))
	cfg := must(js.Stream(t.Context(), "CONFINED_JOBS")).CachedInfo().Config
	cfg.Metadata["confined.version"] = "2"
	must(js.UpdateStream(t.Context(), cfg))
	_, openErr := queue.Open(t.Context(), conn)
	_, createErr := queue.Create(t.Context(), conn, usual)
	for _, err := range []error{openErr, createErr} {
		if err == nil || !strings.Contains(err.Error(), `version "2"`) {
			t.Errorf("a later version gave %v", err)
		}
	}
}
