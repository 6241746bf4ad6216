package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// roomSubject takes "SIZE RESERVE", in bytes. The answer is empty, or says why there is no room.
	roomSubject = "confined.room.1"
	askTime     = 2 * time.Second
	// healthAge is how long an answer of Health is repeated.
	healthAge = 500 * time.Millisecond

	// ResultReserve is what a result leaves free on the disk, for NATS's own files.
	ResultReserve = 512 << 10
	// JobReserve is what a job leaves free. It is more, so that a queue that has
	// filled its disk can still be worked off.
	JobReserve = 2 * ResultReserve
)

// AnswerRoom has check decide whether each write may go to the disk, given the
// size of the write and the bytes that it must leave free. It is for the process
// that embeds NATS, whose streams take no more writes once one has failed.
func AnswerRoom(conn *nats.Conn, check func(size, reserve int64) error) error {
	_, err := conn.Subscribe(roomSubject, func(msg *nats.Msg) {
		var size, reserve int64
		var answer []byte
		_, err := fmt.Sscan(string(msg.Data), &size, &reserve)
		if err == nil {
			err = check(size, reserve)
		}
		if err != nil {
			answer = []byte(err.Error())
		}
		_ = msg.Respond(answer) // The asker times out.
	})
	return err
}

// askRoom reports whether anyone answers for the disk. Nobody does for a cluster.
func (q *Queue) askRoom(ctx context.Context, size int, reserve int64) (answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*askTime)
	defer cancel()
	answer, err := q.conn.RequestWithContext(ctx, roomSubject, fmt.Appendf(nil, "%d %d", size, reserve))
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("NATS cannot be reached: %w", err)
	case len(answer.Data) > 0:
		return true, errors.New(string(answer.Data))
	}
	return true, nil
}

// admitLarge refuses a large job before any of it is written. Until leave is
// called, the job counts as part of the backlog.
func (q *Queue) admitLarge(ctx context.Context) (leave func(), err error) {
	q.admission.Lock()
	defer q.admission.Unlock()
	arriving := q.arriving.Load() // It is read first, so a job that lands meanwhile is not missed.
	jobs, err := q.info(ctx, jobStream)
	if err != nil {
		return nil, fmt.Errorf("measure the backlog: %w", err)
	}
	if int64(jobs.State.Msgs)+arriving >= jobs.Config.MaxMsgs {
		return nil, ErrFull
	}
	if err := q.checkRoom(ctx); err != nil {
		return nil, err
	}
	q.arriving.Add(1)
	return func() { q.arriving.Add(-1) }, nil
}

// health is the last answer of Health.
type health struct {
	sync.Mutex
	at      time.Time
	problem error
	// unstored holds the error of each claim whose result waits to be stored.
	unstored sync.Map
}

// Health says why a job or a result could not be stored now. However often it
// is called, it asks NATS twice a second at most.
func (q *Queue) Health() error {
	if !q.Connected() {
		return errors.New("NATS cannot be reached")
	}
	q.health.Lock()
	defer q.health.Unlock()
	if time.Since(q.health.at) > healthAge {
		q.health.problem = q.probe()
		q.health.at = time.Now()
	}
	return q.health.problem
}

func (q *Queue) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), askTime)
	defer cancel()
	answered, err := q.askRoom(ctx, 0, JobReserve+maxInline)
	if err != nil {
		return err
	}
	if _, err := q.js.Consumer(ctx, jobStream, workerGroup); err != nil {
		return fmt.Errorf("the queue does not answer: %w", err)
	}
	if !answered {
		// Each trial replaces the last, and is large enough to need a new block of the disk.
		trial := nats.NewMsg(chunkPrefix(outputBucket) + "health")
		trial.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
		trial.Data = make([]byte, 4<<10)
		if _, err := q.js.PublishMsg(ctx, trial); err != nil {
			return fmt.Errorf("the queue takes no writes: %w", err)
		}
	}
	for _, cause := range q.health.unstored.Range {
		return fmt.Errorf("a result waits to be stored: %s", cause)
	}
	return nil
}
