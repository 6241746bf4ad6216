package queue

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// noticePoll is how often a watcher looks for itself. A notice is lost if
	// the connection is down when it is sent.
	noticePoll = 2 * time.Second
	// followerLag is how long a cluster member may take to catch up with a write.
	followerLag = 5 * time.Second
)

// ErrMissing is the error for a large body that a job or a result names, and that is not there.
var ErrMissing = errors.New("its data is missing from the queue's storage")

// Progress is a job's state, and the way to its result.
type Progress struct {
	State State
	// Result is nil until the job is done.
	Result *Result
}

// Result is a stored result. A large one is read only as it is written out.
type Result struct {
	Size int64

	inline []byte
	object *jetstream.ObjectInfo
	js     jetstream.JetStream
}

// Look returns a job's progress.
func (q *Queue) Look(ctx context.Context, id ID) (Progress, error) {
	if !id.Valid() {
		return Progress{}, ErrUnknown
	}
	// The job is read first. It leaves its stream only after the result is
	// stored, so in this order one of the two is always found.
	job, err := last(ctx, q.jobs, jobSubject+string(id))
	if err != nil {
		return Progress{}, fmt.Errorf("read the job: %w", err)
	}
	stored, err := last(ctx, q.results, resultSubject+string(id))
	switch {
	case err != nil:
		return Progress{}, fmt.Errorf("read the result: %w", err)
	case stored != nil:
		result, err := q.locate(ctx, stored)
		if err != nil {
			return Progress{}, fmt.Errorf("read the result: %w", err)
		}
		return Progress{Done, result}, nil
	case job == nil:
		return Progress{}, ErrUnknown
	}
	taken, err := q.taken(ctx, job)
	if err != nil {
		return Progress{}, err
	} else if taken {
		return Progress{State: Running}, nil
	}
	return Progress{State: Queued}, nil
}

// Wait returns as soon as the job is done, or with its progress once enough is closed.
func (q *Queue) Wait(ctx context.Context, id ID, enough <-chan struct{}) (Progress, error) {
	if !id.Valid() {
		return Progress{}, ErrUnknown
	}
	done := make(chan *nats.Msg, 1)
	sub, err := q.conn.ChanSubscribe(doneSubject+string(id), done)
	if err != nil {
		return Progress{}, fmt.Errorf("watch the job: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	for {
		progress, err := q.Look(ctx, id)
		if progress.State == Done || q.final(err) {
			return progress, err
		}
		select {
		case <-ctx.Done():
			return Progress{}, ctx.Err()
		case <-enough:
			return q.Look(ctx, id)
		case <-done:
		case <-time.After(noticePoll):
		}
	}
}

// final reports whether a read that failed with err would fail again.
func (q *Queue) final(err error) bool {
	return errors.Is(err, ErrUnknown) || errors.Is(err, ErrMissing) || errors.Is(err, jetstream.ErrDigestMismatch) ||
		err != nil && q.conn.IsClosed()
}

// last returns nil if the stream has nothing under subject.
func last(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// taken reports whether the job has ever been handed to a worker.
func (q *Queue) taken(ctx context.Context, job *jetstream.RawStreamMsg) (bool, error) {
	workers, err := q.js.Consumer(ctx, jobStream, workerGroup)
	if err != nil {
		return false, fmt.Errorf("read the job's state: %w", err)
	}
	return job.Sequence <= workers.CachedInfo().Delivered.Stream, nil
}

func (q *Queue) locate(ctx context.Context, stored *jetstream.RawStreamMsg) (*Result, error) {
	name := stored.Header.Get(objectHeader)
	if name == "" {
		return &Result{Size: int64(len(stored.Data)), inline: stored.Data}, nil
	}
	object, err := caughtUp(ctx, func() (*jetstream.ObjectInfo, error) { return q.outputs.GetInfo(ctx, name) })
	if err != nil {
		return nil, err
	}
	return &Result{Size: int64(object.Size), object: object, js: q.js}, nil //nolint:gosec // No object is that large.
}

// caughtUp repeats a read of something that is known to be stored. Any member
// of a cluster may answer for an object store, and it may lag.
func caughtUp[T any](ctx context.Context, read func() (T, error)) (T, error) {
	for deadline := time.Now().Add(followerLag); ; {
		value, err := read()
		missing := errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrMsgNotFound)
		if !missing {
			return value, err
		} else if time.Now().After(deadline) || !Pause(ctx, retryPause) {
			return value, ErrMissing
		}
	}
}

// Large reports whether Copy has yet to fetch the result.
func (r *Result) Large() bool { return r.object != nil }

// Copy writes the result to w, and holds one chunk of it at a time. The object
// store's own reader would fetch ahead of a slow w. The last chunk is withheld
// if the result is damaged.
func (r *Result) Copy(ctx context.Context, w io.Writer) error {
	if r.object == nil {
		_, err := w.Write(r.inline)
		return err
	}
	stream, err := r.js.Stream(ctx, "OBJ_"+outputBucket)
	if err != nil {
		return fmt.Errorf("read the result: %w", err)
	}
	chunks := jetstream.WithGetMsgSubject("$O." + outputBucket + ".C." + r.object.NUID)
	digest, next := sha256.New(), uint64(1)
	for left := r.object.Chunks; left > 0; left-- {
		chunk, err := caughtUp(ctx, func() (*jetstream.RawStreamMsg, error) { return stream.GetMsg(ctx, next, chunks) })
		if err != nil {
			return fmt.Errorf("read the result: %w", err)
		}
		next = chunk.Sequence + 1
		digest.Write(chunk.Data)
		if left == 1 && jetstream.GetObjectDigestValue(digest) != r.object.Digest {
			return fmt.Errorf("read the result: %w", jetstream.ErrDigestMismatch)
		}
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
	}
	return nil
}
