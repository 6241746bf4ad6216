package queue

import (
	"bytes"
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

// Status returns a job's state, and its whole result if it is done.
func (q *Queue) Status(ctx context.Context, id ID) (State, []byte, error) {
	progress, err := q.Look(ctx, id)
	if progress.Result == nil {
		return progress.State, nil, err
	}
	var result bytes.Buffer
	if err := progress.Result.Copy(ctx, &result); err != nil {
		return "", nil, err
	}
	return Done, result.Bytes(), nil
}

// Do submits a job and returns its result. It waits out a full backlog and a
// server that is away, and withdraws the job if ctx ends first.
func (q *Queue) Do(ctx context.Context, body []byte) ([]byte, error) {
	id := NewID()
	if err := q.persist(ctx, func() error { return q.Submit(ctx, id, body) }); err != nil {
		return nil, err
	}
	for {
		var result bytes.Buffer
		progress, err := q.Wait(ctx, id, nil)
		if err == nil {
			err = progress.Result.Copy(ctx, &result)
		}
		if err == nil {
			return result.Bytes(), nil
		} else if q.final(err) {
			return nil, err
		} else if !Pause(ctx, retryPause) {
			q.withdraw(context.WithoutCancel(ctx), id)
			return nil, ctx.Err()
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
