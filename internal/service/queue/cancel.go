package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// markSuffix follows an ID in the subject of a mark, which lies among the
// results while its job is being canceled.
const markSuffix = "-canceled"

// ErrCanceled is the cause with which a watched claim's context ends.
var ErrCanceled = errors.New("the job was canceled")

// Cancel gives a job the result that answer makes of its body, unless it has
// one. No worker begins the job after that, and one that has begun it stops.
// If started is false, none ever began it. After an error the job may have been
// canceled, and it is safe to try again.
func (q *Queue) Cancel(ctx context.Context, id ID, answer func(body []byte, started bool) []byte) error {
	if !id.Valid() {
		return ErrUnknown
	}
	job, err := last(ctx, q.jobs, jobSubject+string(id))
	if job != nil {
		err = q.cancel(ctx, id, job, answer)
	}
	if err != nil {
		return fmt.Errorf("cancel the job: %w", err)
	}
	return nil
}

func (q *Queue) cancel(ctx context.Context, id ID, job *jetstream.RawStreamMsg, answer func([]byte, bool) []byte) error {
	subject := resultSubject + string(id)
	body, err := load(ctx, q.inputs, job.Header, job.Data)
	if err != nil && !errors.Is(err, ErrMissing) { // A job that has lost its input can be canceled too.
		if result, _ := last(ctx, q.results, subject); result != nil {
			return nil // The job has just ended, and its input is gone.
		}
		return err
	}
	// The mark comes before the question: a worker that takes the job later finds it.
	if _, err := q.storeOnce(ctx, subject+markSuffix, q.outputs, nil); err != nil {
		return err
	}
	started, err := q.taken(ctx, job)
	if err != nil {
		return err
	}
	if _, err := q.storeOnce(ctx, subject, q.outputs, answer(body, started)); err != nil {
		return err
	}
	if err := q.jobs.Purge(ctx, jetstream.WithPurgeSubject(jobSubject+string(id))); err != nil {
		return err
	}
	_ = q.results.Purge(ctx, jetstream.WithPurgeSubject(subject+markSuffix)) // What stays expires.
	if object := job.Header.Get(objectHeader); object != "" {
		_ = q.inputs.Delete(ctx, object) // What stays is swept.
	}
	return nil
}

// Watch returns a context that ends with ErrCanceled once the job is canceled
// or has a result from elsewhere. If that is so already, it has ended on return.
func (c *Claim) Watch(ctx context.Context) (watched context.Context, stop func(), err error) {
	notices := make(chan *nats.Msg, 1)
	sub, err := c.queue.conn.ChanSubscribe(doneSubject+string(c.ID), notices)
	if err != nil {
		return nil, nil, fmt.Errorf("watch the job: %w", err)
	}
	watched, end := context.WithCancelCause(ctx)
	stop = func() {
		end(nil)
		_ = sub.Unsubscribe() // It fails only on a closed connection.
	}
	if err := c.wanted(ctx); errors.Is(err, ErrCanceled) {
		end(err)
	} else if err != nil {
		stop()
		return nil, nil, fmt.Errorf("see whether the job is canceled: %w", err)
	}
	go func() {
		for watched.Err() == nil {
			select {
			case <-watched.Done():
			case <-notices:
				end(ErrCanceled)
			case <-time.After(noticePoll):
				if err := c.wanted(watched); errors.Is(err, ErrCanceled) {
					end(err)
				}
			}
		}
	}()
	return watched, stop, nil
}

// wanted reads the mark first. That goes only after the result is stored, so in
// this order one of the two is always found.
func (c *Claim) wanted(ctx context.Context) error {
	for _, suffix := range []string{markSuffix, ""} {
		if msg, err := last(ctx, c.queue.results, resultSubject+string(c.ID)+suffix); err != nil {
			return err
		} else if msg != nil {
			return ErrCanceled
		}
	}
	return nil
}
