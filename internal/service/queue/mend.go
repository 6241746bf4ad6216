package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// dropWorkersIfAhead deletes a consumer that has been past the end of its
// stream, as after a loss. It would never hand out the jobs that reuse those numbers.
// NATS mends this itself only for a consumer with one replica.
func dropWorkersIfAhead(ctx context.Context, js jetstream.JetStream) error {
	workers, err := js.Consumer(ctx, jobStream, workerGroup)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	// The stream is read second, since both only grow.
	jobs, err := js.Stream(ctx, jobStream)
	if err != nil || workers.CachedInfo().Delivered.Stream <= jobs.CachedInfo().State.LastSeq {
		return err
	}
	return js.DeleteConsumer(ctx, jobStream, workerGroup)
}

func chunkPrefix(bucket string) string { return "$O." + bucket + ".C." }

// SweepFragments deletes the objects whose storing broke off more than grace ago.
func (q *Queue) SweepFragments(ctx context.Context, grace time.Duration) error {
	cutoff := time.Now().Add(-grace)
	if err := errors.Join(q.sweepFragments(ctx, inputBucket, q.inputs, cutoff), q.sweepFragments(ctx, outputBucket, q.outputs, cutoff)); err != nil {
		return fmt.Errorf("sweep fragments: %w", err)
	}
	return nil
}

func (q *Queue) sweepFragments(ctx context.Context, name string, bucket jetstream.ObjectStore, cutoff time.Time) error {
	stream, err := q.js.Stream(ctx, "OBJ_"+name)
	if err != nil {
		return err
	}
	chunks, err := stream.Info(ctx, jetstream.WithSubjectFilter(chunkPrefix(name)+">"))
	if err != nil {
		return err
	}
	objects, err := bucket.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return err
	}
	whole := map[string]bool{}
	for _, object := range objects {
		whole[object.NUID] = true
	}
	for subject := range chunks.State.Subjects {
		if whole[strings.TrimPrefix(subject, chunkPrefix(name))] {
			continue
		}
		last, err := stream.GetLastMsgForSubject(ctx, subject)
		if err == nil && last.Time.Before(cutoff) {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
		}
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
	}
	return nil
}
