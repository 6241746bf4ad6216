package queue_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/confine/confine/internal/service/queue"
)

func sayStarted(_ []byte, started bool) []byte { return []byte(strconv.FormatBool(started)) }

func copied(t *testing.T, progress queue.Progress) []byte {
	t.Helper()
	var result bytes.Buffer
	check(t, progress.Result.Copy(t.Context(), &result))
	return result.Bytes()
}

func TestJobTakenWhileItIsCanceledDoesNotStart(t *testing.T) {
	q, _ := join(t, start(t), usual)
	id := submit(t, q, []byte("job"))
	check(t, q.Cancel(t.Context(), id, func(body []byte, started bool) []byte {
		watched, stop, err := take(t, q).Watch(t.Context())
		check(t, err)
		defer stop()
		if !errors.Is(context.Cause(watched), queue.ErrCanceled) {
			t.Error("the worker may begin a job whose result says that none did")
		}
		return sayStarted(body, started)
	}))
	if result := copied(t, must(q.Look(t.Context(), id))); string(result) != "false" {
		t.Errorf("started: %s", result)
	}
}

func TestCancelReachesWorkerAndWaiterBeforeTheyPoll(t *testing.T) {
	q, _ := join(t, start(t), usual)
	id := submit(t, q, []byte("job"))
	watched, stop, err := take(t, q).Watch(t.Context())
	check(t, err)
	defer stop()
	check(t, watched.Err())
	canceled := make(chan time.Time, 1)
	time.AfterFunc(100*time.Millisecond, func() {
		if err := q.Cancel(t.Context(), id, sayStarted); err != nil {
			t.Error(err)
		}
		canceled <- time.Now()
	})
	progress := must(q.Wait(t.Context(), id, nil))
	<-watched.Done()
	if late := time.Since(<-canceled); late > time.Second || string(copied(t, progress)) != "true" {
		t.Errorf("started %s, heard of after %v", copied(t, progress), late)
	}
}
