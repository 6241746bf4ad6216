package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxInline is the largest body that travels in its message. It is far
	// below the 1 MiB that a NATS server accepts by default.
	maxInline = 64 << 10
	// objectHeader names the object that holds a larger body.
	objectHeader = "Confined-Object"
	// maxInputBytes bounds the large jobs and the targets that wait together.
	maxInputBytes = 8 << 30
	// transferTime bounds the storing or fetching of one body.
	transferTime = time.Minute
	// retryPause is the wait before something that failed is tried again.
	retryPause = 250 * time.Millisecond
)

// State is how far a job has come.
type State string

// The states of a job.
const (
	Queued  State = "queued"
	Running State = "running"
	Done    State = "done"
)

// Submit stores a job, and returns once it is on disk. After an error other
// than ErrFull it may have been stored, and is safe to submit again.
func (q *Queue) Submit(ctx context.Context, id ID, body []byte) error {
	if len(body) > maxInline {
		leave, err := q.admitLarge(ctx)
		if err != nil {
			return err
		}
		defer leave()
	}
	_, err := q.storeOnce(ctx, jobSubject+string(id), q.inputs, body)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && strings.Contains(refusal.Description, "maximum messages") {
		return ErrFull
	} else if err != nil {
		return fmt.Errorf("store the job: %w", err)
	}
	return nil
}

func (q *Queue) checkRoom(ctx context.Context) error {
	info, err := q.info(ctx, "OBJ_"+inputBucket)
	if err != nil {
		return fmt.Errorf("measure the stored inputs: %w", err)
	}
	if info.State.Bytes >= maxInputBytes {
		return ErrFull
	}
	return nil
}

// storeOnce stores body under subject unless something is there already, and
// reports whether it was first.
func (q *Queue) storeOnce(ctx context.Context, subject string, bucket jetstream.ObjectStore, body []byte) (first bool, err error) {
	reserve := int64(ResultReserve)
	if bucket == q.inputs {
		reserve = JobReserve
	}
	if _, err := q.askRoom(ctx, len(body), reserve); err != nil {
		return false, err
	}
	msg := nats.NewMsg(subject)
	var object string
	if len(body) <= maxInline {
		msg.Data = body
	} else {
		// Each attempt has its own object, so a late one cannot replace the winner's.
		object = string(NewID())
		msg.Header.Set(objectHeader, object)
		putCtx, cancel := context.WithTimeout(ctx, transferTime)
		defer cancel()
		if _, err := bucket.PutBytes(putCtx, object, body); err != nil {
			return false, err
		}
	}
	_, err = q.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(0))
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if !refused {
		return err == nil, err
	}
	if object != "" {
		_ = bucket.Delete(ctx, object) // What stays is swept or expires.
	}
	// A cluster has another code for a rival write that is still in flight. That
	// write may yet fail, so it is an error here, and is tried again.
	if refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		return false, nil
	}
	return false, err
}

func load(ctx context.Context, bucket jetstream.ObjectStore, header nats.Header, inline []byte) ([]byte, error) {
	object := header.Get(objectHeader)
	if object == "" {
		return inline, nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	return caughtUp(ctx, func() ([]byte, error) { return bucket.GetBytes(ctx, object) })
}

// Status returns a job's state, and its result if it is done.
func (q *Queue) Status(ctx context.Context, id ID) (State, []byte, error) {
	if !id.Valid() {
		return "", nil, ErrUnknown
	}
	// The job is read first. It leaves its stream only after the result is
	// stored, so in this order one of the two is always found.
	job, err := q.jobs.GetLastMsgForSubject(ctx, jobSubject+string(id))
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return "", nil, fmt.Errorf("read the job: %w", err)
	}
	result, err := q.result(ctx, id)
	if err == nil {
		return Done, result, nil
	} else if job == nil || !errors.Is(err, ErrUnknown) {
		return "", nil, err
	}
	workers, err := q.js.Consumer(ctx, jobStream, workerGroup)
	if err != nil {
		return "", nil, fmt.Errorf("read the job's state: %w", err)
	}
	if job.Sequence <= workers.CachedInfo().Delivered.Stream {
		return Running, nil, nil
	}
	return Queued, nil, nil
}

func (q *Queue) result(ctx context.Context, id ID) ([]byte, error) {
	var body []byte
	msg, err := q.results.GetLastMsgForSubject(ctx, resultSubject+string(id))
	if err == nil {
		body, err = load(ctx, q.outputs, msg.Header, msg.Data)
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrUnknown
	} else if err != nil {
		return nil, fmt.Errorf("read the result: %w", err)
	}
	return body, nil
}

// Do submits a job and returns its result. It waits out a full backlog and a
// server that is away, and withdraws the job if ctx ends first.
func (q *Queue) Do(ctx context.Context, body []byte) ([]byte, error) {
	id := NewID()
	return q.await(ctx, id, func() error {
		return q.persist(ctx, func() error { return q.Submit(ctx, id, body) })
	})
}

// Try is Do, but fails if the job cannot be stored at once.
func (q *Queue) Try(ctx context.Context, body []byte) ([]byte, error) {
	id := NewID()
	return q.await(ctx, id, func() error { return q.Submit(ctx, id, body) })
}

func (q *Queue) await(ctx context.Context, id ID, submit func() error) ([]byte, error) {
	done := make(chan *nats.Msg, 1)
	sub, err := q.conn.ChanSubscribe(doneSubject+string(id), done)
	if err != nil {
		return nil, fmt.Errorf("watch the job: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.

	if err := submit(); err != nil {
		return nil, err
	}
	// The notice is lost if the connection is down when it is sent.
	poll := time.NewTicker(5 * time.Second)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			q.withdraw(context.WithoutCancel(ctx), id)
			return nil, ctx.Err()
		case <-done:
			if result, err := q.result(ctx, id); err == nil {
				return result, nil
			}
		case <-poll.C:
			state, result, err := q.Status(ctx, id)
			if state == Done || errors.Is(err, ErrUnknown) || errors.Is(err, ErrMissing) || q.conn.IsClosed() {
				return result, err
			}
		}
	}
}

func (q *Queue) withdraw(ctx context.Context, id ID) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// A job that stays runs for nobody, and its result expires.
	_ = q.jobs.Purge(ctx, jetstream.WithPurgeSubject(jobSubject+string(id)))
}

// persist calls try until it works, ctx ends or the connection is closed for good.
func (q *Queue) persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || q.conn.IsClosed() || !Pause(ctx, retryPause) {
			return err
		}
	}
}

// Pause waits for d, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
