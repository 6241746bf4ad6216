package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/schema"
)

// jobs serves the routes under /v1. Whatever waits for a client is small, or in
// a spool, or in the queue. Whatever is large and in memory holds a place in
// running, unpacking or canceling, and no such place is held while a client is awaited.
type jobs struct {
	Config
	// serving ends when the server is told to stop.
	serving                       context.Context
	uploads, answers              *spools
	running, unpacking, canceling gate
	waiters, readers              gate
}

func newJobs(serving context.Context, cfg Config) *jobs {
	j := &jobs{
		Config: cfg, serving: serving,
		uploads: &spools{create: cfg.TempFile, limit: maxSpooled}, answers: &spools{create: cfg.TempFile, limit: maxSpooled},
		unpacking: make(gate, 1), canceling: make(gate, 2),
		waiters: make(gate, maxWaiters), readers: make(gate, maxReaders),
	}
	if cfg.Worker != nil {
		j.running = make(gate, cfg.Worker.Jobs)
	}
	return j
}

func (j *jobs) routes() map[string]http.HandlerFunc {
	run, finding := schema.Get(schema.RunRequest), schema.Get(schema.FindingRequest)
	batch := schema.Get(schema.BatchRequest)
	batchKeys := schema.Keys(batch)
	parseBatch := func(body []byte) (job.Request, error) { return job.ParseBatch(body, batchKeys) }
	return map[string]http.HandlerFunc{
		"POST /v1/runs":        j.admit(withKeys(schema.Keys(run)), j.run),
		"POST /v1/batches":     j.admit(parseBatch, j.run),
		"POST /v1/jobs":        j.admit(withKeys(schema.Keys(run, batch, finding)), j.submit),
		"GET /v1/jobs/{id}":    j.handler(j.status),
		"DELETE /v1/jobs/{id}": j.handler(j.cancel),
	}
}

func withKeys(keys []string) func([]byte) (job.Request, error) {
	return func(body []byte) (job.Request, error) { return job.Parse(body, keys) }
}

// run spares a run the queue's writes, unless this process runs nothing itself.
func (j *jobs) run(w http.ResponseWriter, r *http.Request, u upload) error {
	takeTime(w)
	if j.Worker == nil {
		return j.runElsewhere(w, r, u)
	}
	// A bad request is refused now, and not when its turn to run comes.
	if err := j.unpack(r.Context(), u, func(job.Job) error { return nil }); err != nil {
		return err
	}
	answer := j.answers.open()
	defer answer.close()
	if err := j.runHere(r.Context(), u, answer); errors.Is(err, errSpoolFull) {
		// A 429 would say that nothing has run.
		return refusal{http.StatusServiceUnavailable, "the run has ended, but too many large answers wait to be read"}
	} else if err != nil {
		return err
	}
	begin(w, http.StatusOK, answer.size)
	_, _ = io.Copy(w, answer.reader()) // The stated length tells a client that it is cut short.
	return nil
}

func (j *jobs) runHere(ctx context.Context, u upload, answer io.Writer) error {
	if err := j.running.enter(ctx); err != nil {
		return err
	}
	defer j.running.leave()
	next, err := u.job()
	if err != nil {
		return err
	}
	u.close()
	if _, err := answer.Write(j.outcome(ctx, next)); err != nil {
		return err
	}
	_, err = io.WriteString(answer, "\n")
	return err
}

func (j *jobs) outcome(ctx context.Context, next job.Job) json.RawMessage {
	if err := j.Worker.CheckPorts(ctx); err != nil {
		return next.Refused(confine.ReasonUnavailable, err)
	}
	outcome := j.Worker.Runner.Do(ctx, next, "")
	j.Log.Info("run done", "outcome", outcome.Verdict)
	return outcome.JSON
}

func (j *jobs) runElsewhere(w http.ResponseWriter, r *http.Request, u upload) error {
	id, err := j.enqueue(r.Context(), u)
	if err != nil {
		return err
	}
	progress, err := j.Queue.Wait(r.Context(), id, nil)
	if err != nil {
		_ = j.withdraw(r.Context(), id) // A job that stays runs for nobody, and its result expires.
		return err
	}
	j.sendStored(w, r, "", progress.Result, "\n")
	return nil
}

func (j *jobs) submit(w http.ResponseWriter, r *http.Request, u upload) error {
	takeTime(w)
	id, err := j.enqueue(r.Context(), u)
	if err != nil {
		return err
	}
	w.Header().Set("Location", "/v1/jobs/"+string(id))
	reply(w, http.StatusAccepted, map[string]queue.ID{"id": id})
	return nil
}

func (j *jobs) enqueue(ctx context.Context, u upload) (queue.ID, error) {
	defer u.close()
	id := queue.NewID()
	return id, j.unpack(ctx, u, func(next job.Job) error {
		body, err := next.Encode()
		if err != nil {
			return err
		}
		// An abandoned write may still land, and then nobody would cancel its job.
		// Each step of Submit has its own time limit.
		return j.Queue.Submit(context.WithoutCancel(ctx), id, body)
	})
}

// handler answers with the error of a handle that has sent nothing.
func (j *jobs) handler(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := handle(w, r)
		refused, isRefusal := errors.AsType[refusal](err)
		switch {
		case err == nil:
		case isRefusal:
			refuse(w, refused.code, refused.cause)
		case errors.Is(err, queue.ErrUnknown):
			refuse(w, http.StatusNotFound, err.Error())
		case errors.Is(err, queue.ErrFull), errors.Is(err, errSpoolFull):
			refuse(w, http.StatusTooManyRequests, err.Error())
		case r.Context().Err() != nil:
			refuse(w, http.StatusServiceUnavailable, "the server is stopping") // Or nobody is left to read it.
		default:
			j.Log.Warn("request failed", "route", r.Pattern, "error", err)
			refuse(w, http.StatusServiceUnavailable, err.Error())
		}
	}
}
