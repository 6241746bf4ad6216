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

// pullTime is short because a restarted server forgets who was waiting.
const pullTime = time.Second

// Claim is a worker's hold on one job. It is renewed until Finish or Release.
type Claim struct {
	ID ID
	// Attempt counts the times that the job has been handed out, from 1.
	Attempt int

	queue *Queue
	msg   jetstream.Msg
	stop  context.CancelFunc
}

// Take waits about a second for a job, and returns nil if there is none.
func (q *Queue) Take(ctx context.Context) (*Claim, error) {
	// The pull is left to end by itself: a job sent to a cancelled one would
	// wait out its lease.
	msg, err := q.workers.Next(jetstream.FetchMaxWait(pullTime))
	if errors.Is(err, nats.ErrTimeout) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("take a job: %w", err)
	}
	meta, err := msg.Metadata()
	if err != nil {
		return nil, fmt.Errorf("take a job: %w", err)
	}
	held, stop := context.WithCancel(context.WithoutCancel(ctx))
	c := &Claim{ID: ID(strings.TrimPrefix(msg.Subject(), jobSubject)), Attempt: int(meta.NumDelivered), queue: q, msg: msg, stop: stop}
	go func() {
		for Pause(held, q.lease/4) {
			_ = msg.InProgress() // At worst the job runs twice.
		}
	}()
	if c.Attempt > 1 {
		if _, err := q.results.GetLastMsgForSubject(ctx, resultSubject+string(c.ID)); err == nil {
			c.acknowledge(ctx)
			return nil, nil
		}
	}
	return c, nil
}

// Body returns what was submitted.
func (c *Claim) Body(ctx context.Context) ([]byte, error) {
	body, err := load(ctx, c.queue.inputs, c.msg.Headers(), c.msg.Data())
	if err != nil {
		return nil, fmt.Errorf("read the job: %w", err)
	}
	return body, nil
}

// Finish stores the result, unless the job has one, and only then lets the job
// go. It keeps trying until ctx ends, and reports whether this result was first.
func (c *Claim) Finish(ctx context.Context, result []byte) (first bool, err error) {
	defer c.queue.health.unstored.Delete(c)
	err = c.queue.persist(ctx, func() (err error) {
		first, err = c.queue.storeOnce(ctx, resultSubject+string(c.ID), c.queue.outputs, result)
		if err != nil {
			c.queue.health.unstored.Store(c, err)
		}
		return err
	})
	if err != nil {
		c.Release()
		return false, fmt.Errorf("store the result: %w", err)
	}
	c.acknowledge(ctx)
	return first, nil
}

func (c *Claim) acknowledge(ctx context.Context) {
	c.stop()
	_ = c.msg.Ack() // If it is lost, the next worker finds the result and repeats it.
	if object := c.msg.Headers().Get(objectHeader); object != "" {
		_ = c.queue.inputs.Delete(ctx, object) // What stays is swept.
	}
}

// Release hands the job back for another attempt.
func (c *Claim) Release() {
	c.stop()
	_ = c.msg.NakWithDelay(c.queue.lease / 10) // If it is lost, the lease runs out.
}
