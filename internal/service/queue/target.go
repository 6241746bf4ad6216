package queue

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	targetTime = 15 * time.Minute // to store or fetch one target
	renewEvery = 10 * time.Minute
	// SweepGrace is the age from which an input that nobody renews is abandoned.
	SweepGrace = time.Hour
)

// Share stores a target for jobs to name. It is kept until remove is called, or
// for SweepGrace after the caller's death.
func (q *Queue) Share(ctx context.Context, archive io.Reader) (id ID, remove func(), err error) {
	if err := q.checkRoom(ctx); err != nil {
		return "", nil, err
	}
	id = NewID()
	meta := jetstream.ObjectMeta{Name: string(id)}
	putCtx, cancel := context.WithTimeout(ctx, targetTime)
	defer cancel()
	if _, err := q.inputs.Put(putCtx, meta, admitted{archive, func(size int) error {
		_, err := q.askRoom(putCtx, size, JobReserve)
		return err
	}}); err != nil {
		return "", nil, fmt.Errorf("store the target: %w", err)
	}
	wanted, stop := context.WithCancel(ctx)
	go func() {
		for Pause(wanted, renewEvery) {
			_ = q.inputs.UpdateMeta(wanted, meta.Name, meta) // Several more follow within the grace.
		}
	}()
	return id, func() {
		stop()
		_ = q.inputs.Delete(context.WithoutCancel(ctx), meta.Name) // What stays is swept.
	}, nil
}

// admitted asks for room for each piece, since a target's size is not known ahead.
type admitted struct {
	from io.Reader
	ask  func(size int) error
}

func (a admitted) Read(piece []byte) (int, error) {
	n, err := a.from.Read(piece)
	if refusal := a.ask(n); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// Fetch hands the target that Share stored to read.
func (q *Queue) Fetch(ctx context.Context, id ID, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, targetTime)
	defer cancel()
	object, err := caughtUp(ctx, func() (jetstream.ObjectResult, error) { return q.inputs.Get(ctx, string(id)) })
	if err != nil {
		return fmt.Errorf("fetch the target: %w", err)
	}
	defer object.Close()
	if err := read(object); err != nil {
		return err
	}
	// The digest is checked at the very end.
	if _, err := io.Copy(io.Discard, object); err != nil {
		return fmt.Errorf("fetch the target: %w", err)
	}
	return nil
}

// Sweep deletes the inputs that a crash left behind: those stored more than
// grace before now and before the oldest job that still waits.
func (q *Queue) Sweep(ctx context.Context, grace time.Duration) error {
	cutoff := time.Now()
	jobs, err := q.info(ctx, jobStream)
	if err != nil {
		return fmt.Errorf("sweep inputs: %w", err)
	}
	if jobs.State.Msgs > 0 {
		cutoff = jobs.State.FirstTime
	}
	objects, err := q.inputs.List(ctx, jetstream.ListObjectsShowDeleted())
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return fmt.Errorf("sweep inputs: %w", err)
	}
	stream, err := q.js.Stream(ctx, "OBJ_"+inputBucket)
	if err != nil {
		return fmt.Errorf("sweep inputs: %w", err)
	}
	for _, object := range objects {
		if !object.ModTime.Before(cutoff.Add(-grace)) {
			continue
		}
		// Delete leaves a marker for ever, so the object's two subjects are purged.
		for _, subject := range []string{"C." + object.NUID, "M." + base64.URLEncoding.EncodeToString([]byte(object.Name))} {
			if err := stream.Purge(ctx, jetstream.WithPurgeSubject("$O."+inputBucket+"."+subject)); err != nil {
				return fmt.Errorf("sweep inputs: %w", err)
			}
		}
	}
	return nil
}
