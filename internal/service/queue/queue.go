// Package queue keeps jobs and their results in NATS JetStream. A stored job is
// never lost, may be handled more than once, and gets exactly one result. The
// package does not look inside either.
package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	jobStream     = "CONFINED_JOBS"
	resultStream  = "CONFINED_RESULTS"
	inputBucket   = "CONFINED_INPUTS"
	outputBucket  = "CONFINED_OUTPUTS"
	workerGroup   = "workers"
	jobSubject    = "confined.jobs."
	resultSubject = "confined.results."
	doneSubject   = "confined.done."

	versionKey = "confined.version"
	version    = "1"
	portsKey   = "confined.ports."
)

// The errors that callers tell apart.
var (
	ErrFull    = errors.New("the backlog is full")
	ErrUnknown = errors.New("no such job, or its result has expired")
	ErrAbsent  = errors.New(`this NATS server has no queue yet: start "confined serve" on it`)
)

// ID names a job or a target.
type ID string

// NewID returns an ID that cannot be guessed.
func NewID() ID { return ID(strings.ToLower(rand.Text())) }

var idForm = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Valid reports whether id has the form that NewID gives. Any other text could
// be a wildcard in a subject.
func (id ID) Valid() bool { return idForm.MatchString(string(id)) }

// Config is what the server decides about a queue.
type Config struct {
	// Backlog is the most jobs that may be queued or running.
	Backlog int64
	// ResultTTL is how long a result is kept.
	ResultTTL time.Duration
	// Replicas is the number of cluster members that hold each write.
	Replicas int
	// Lease is how long a silent worker keeps its job.
	Lease time.Duration
	// Server names the server, and Ports are those that it listens on. Workers
	// read them, to keep their jobs away.
	Server string
	Ports  []int
}

// Queue is a connection to the jobs, the results and the object stores.
type Queue struct {
	conn            *nats.Conn
	js              jetstream.JetStream
	jobs, results   jetstream.Stream
	inputs, outputs jetstream.ObjectStore
	workers         jetstream.Consumer
	lease           time.Duration
	health          health
	// arriving counts the large jobs that were let in under admission, and are not stored yet.
	admission sync.Mutex
	arriving  atomic.Int64
}

// Create makes the queue, or brings an existing one in line with cfg.
func Create(ctx context.Context, conn *nats.Conn, cfg Config) (*Queue, error) {
	js, err := jetstream.New(conn)
	if err == nil {
		err = create(ctx, js, cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("create the queue: %w", err)
	}
	return Open(ctx, conn)
}

func create(ctx context.Context, js jetstream.JetStream, cfg Config) error {
	metadata := map[string]string{versionKey: version}
	if old, err := js.Stream(ctx, jobStream); err == nil {
		metadata = old.CachedInfo().Config.Metadata
		// JetStream meets a lowered limit by deleting the oldest jobs.
		cfg.Backlog = max(cfg.Backlog, int64(old.CachedInfo().State.Msgs))
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if err := checkVersion(metadata); err != nil {
		return err
	}
	ports, err := json.Marshal(cfg.Ports)
	if err != nil {
		return err
	}
	metadata[portsKey+cfg.Server] = string(ports)

	for _, stream := range []jetstream.StreamConfig{{
		Name: resultStream, Subjects: []string{resultSubject + "*"}, MaxAge: cfg.ResultTTL,
		RePublish: &jetstream.RePublish{Source: resultSubject + "*", Destination: doneSubject + "{{wildcard(1)}}", HeadersOnly: true},
	}, {
		Name: jobStream, Subjects: []string{jobSubject + "*"}, Metadata: metadata,
		Retention: jetstream.WorkQueuePolicy, MaxMsgs: cfg.Backlog,
		Discard: jetstream.DiscardNew, // The default drops the oldest job.
	}} {
		stream.Replicas = cfg.Replicas
		if _, err := js.CreateOrUpdateStream(ctx, stream); err != nil {
			return err
		}
	}
	for _, bucket := range []jetstream.ObjectStoreConfig{
		{Bucket: inputBucket, Replicas: cfg.Replicas}, // An input must last as long as its job waits.
		{Bucket: outputBucket, Replicas: cfg.Replicas, TTL: cfg.ResultTTL + time.Minute},
	} {
		if _, err := js.CreateOrUpdateObjectStore(ctx, bucket); err != nil {
			return err
		}
	}
	if err := dropWorkersIfAhead(ctx, js); err != nil {
		return err
	}
	// Workers bound redelivery themselves. JetStream's own bound would leave
	// the job without a result.
	_, err = js.CreateOrUpdateConsumer(ctx, jobStream, jetstream.ConsumerConfig{
		Durable: workerGroup, AckPolicy: jetstream.AckExplicitPolicy, AckWait: cfg.Lease,
		MaxDeliver: -1, MaxAckPending: -1, MaxWaiting: 1 << 16,
	})
	return err
}

func checkVersion(metadata map[string]string) error {
	if got := metadata[versionKey]; got != version {
		return fmt.Errorf("stream %s has format version %q, and this release knows %s", jobStream, got, version)
	}
	return nil
}

// Open joins a queue that a server has made.
func Open(ctx context.Context, conn *nats.Conn) (*Queue, error) {
	q := &Queue{conn: conn}
	err := q.open(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, jetstream.ErrBucketNotFound), errors.Is(err, jetstream.ErrConsumerNotFound):
		return nil, ErrAbsent
	case err != nil:
		return nil, fmt.Errorf("open the queue: %w", err)
	}
	return q, nil
}

func (q *Queue) open(ctx context.Context) (err error) {
	q.js, err = jetstream.New(q.conn)
	if err != nil {
		return err
	}
	q.jobs, err = q.js.Stream(ctx, jobStream)
	if err != nil {
		return err
	}
	err = checkVersion(q.jobs.CachedInfo().Config.Metadata)
	if err != nil {
		return err
	}
	q.results, err = q.js.Stream(ctx, resultStream)
	if err != nil {
		return err
	}
	q.inputs, err = q.js.ObjectStore(ctx, inputBucket)
	if err != nil {
		return err
	}
	q.outputs, err = q.js.ObjectStore(ctx, outputBucket)
	if err != nil {
		return err
	}
	q.workers, err = q.js.Consumer(ctx, jobStream, workerGroup)
	if err != nil {
		return err
	}
	q.lease = q.workers.CachedInfo().Config.AckWait
	return nil
}

// info asks through a fresh handle, since a handle's own Info is not safe for
// concurrent use.
func (q *Queue) info(ctx context.Context, stream string) (*jetstream.StreamInfo, error) {
	fresh, err := q.js.Stream(ctx, stream)
	if err != nil {
		return nil, err
	}
	return fresh.CachedInfo(), nil
}

// Counts is the number of jobs in each state.
type Counts struct{ Queued, Running, Done uint64 }

// Count counts the jobs. A job whose worker has died is running until another takes it.
func (q *Queue) Count(ctx context.Context) (Counts, error) {
	workers, err := q.js.Consumer(ctx, jobStream, workerGroup)
	if err != nil {
		return Counts{}, fmt.Errorf("count jobs: %w", err)
	}
	results, err := q.info(ctx, resultStream)
	if err != nil {
		return Counts{}, fmt.Errorf("count results: %w", err)
	}
	info := workers.CachedInfo()
	return Counts{Queued: info.NumPending, Running: uint64(info.NumAckPending), Done: results.State.Msgs}, nil
}

// ServerPorts returns the ports that the queue's servers listen on.
func (q *Queue) ServerPorts(ctx context.Context) ([]int, error) {
	info, err := q.info(ctx, jobStream)
	if err != nil {
		return nil, fmt.Errorf("read the servers' ports: %w", err)
	}
	var all []int
	for key, value := range info.Config.Metadata {
		if !strings.HasPrefix(key, portsKey) {
			continue
		}
		var ports []int
		if err := json.Unmarshal([]byte(value), &ports); err != nil {
			return nil, fmt.Errorf("read %s: %w", key, err)
		}
		all = append(all, ports...)
	}
	return all, nil
}

// Connected reports whether the connection to NATS is up.
func (q *Queue) Connected() bool { return q.conn.IsConnected() }
