package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/schema"
)

const (
	maxBody = 8 << 20
	// maxPending bounds the POST requests under way on each route, and so their memory.
	maxPending = 256
)

// door admits the requests of one route.
type door struct {
	keys    []string
	pending chan struct{}
}

type jobs struct {
	Config
	runs, submissions door
	running           chan struct{}
}

func newJobs(cfg Config) *jobs {
	run, finding := schema.Get(schema.RunRequest), schema.Get(schema.FindingRequest)
	j := &jobs{
		Config:      cfg,
		runs:        door{schema.Keys(run), make(chan struct{}, maxPending)},
		submissions: door{schema.Keys(run, finding), make(chan struct{}, maxPending)},
	}
	if cfg.Worker != nil {
		j.running = make(chan struct{}, cfg.Worker.Jobs)
	}
	return j
}

// admit calls handle with the request, or refuses it.
func (d door) admit(w http.ResponseWriter, r *http.Request, handle func(job.Job)) {
	const tooLarge = "the body is larger than 8 MiB"
	if r.ContentLength > maxBody {
		turnAway(w, http.StatusRequestEntityTooLarge, tooLarge)
		return
	}
	select {
	case d.pending <- struct{}{}:
		defer func() { <-d.pending }()
	default:
		turnAway(w, http.StatusTooManyRequests, "too many requests are under way")
		return
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	switch {
	case len(body) > maxBody:
		turnAway(w, http.StatusRequestEntityTooLarge, tooLarge)
	case errors.Is(err, os.ErrDeadlineExceeded):
		turnAway(w, http.StatusRequestTimeout, "the body took too long to arrive")
	case err != nil:
		turnAway(w, http.StatusBadRequest, "read the body: "+err.Error())
	default:
		if req, err := job.Parse(body, d.keys); err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
		} else {
			handle(job.New(req))
		}
	}
}

func (j *jobs) run(w http.ResponseWriter, r *http.Request) {
	j.runs.admit(w, r, func(next job.Job) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // It fails only if the client has gone.
		result, err := j.runNow(r.Context(), next)
		if err != nil {
			j.fail(w, r, err)
			return
		}
		reply(w, http.StatusOK, result)
	})
}

// runNow spares a run the queue's writes, unless this process runs nothing itself.
func (j *jobs) runNow(ctx context.Context, next job.Job) (json.RawMessage, error) {
	if j.Worker == nil {
		body, err := next.Encode()
		if err != nil {
			return nil, err
		}
		return j.Queue.Try(ctx, body)
	}
	select {
	case j.running <- struct{}{}:
		defer func() { <-j.running }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := j.Worker.CheckPorts(ctx); err != nil {
		return json.Marshal(job.Refusal(confine.ReasonUnavailable, err))
	}
	outcome := j.Worker.Runner.Do(ctx, next, "")
	j.Log.Info("run done", "outcome", outcome.Verdict)
	return outcome.JSON, nil
}

func (j *jobs) submit(w http.ResponseWriter, r *http.Request) {
	j.submissions.admit(w, r, func(next job.Job) {
		id := queue.NewID()
		body, err := next.Encode()
		if err == nil {
			err = j.Queue.Submit(r.Context(), id, body)
		}
		if err != nil {
			j.fail(w, r, err)
			return
		}
		w.Header().Set("Location", "/v1/jobs/"+string(id))
		reply(w, http.StatusAccepted, map[string]queue.ID{"id": id})
	})
}

func (j *jobs) status(w http.ResponseWriter, r *http.Request) {
	id := queue.ID(r.PathValue("id"))
	state, result, err := j.Queue.Status(r.Context(), id)
	if err != nil {
		j.fail(w, r, err)
		return
	}
	reply(w, http.StatusOK, struct {
		ID     queue.ID        `json:"id"`
		State  queue.State     `json:"state"`
		Result json.RawMessage `json:"result"`
	}{id, state, result})
}

func (j *jobs) fail(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, queue.ErrUnknown):
		refuse(w, http.StatusNotFound, err.Error())
	case errors.Is(err, queue.ErrFull):
		refuse(w, http.StatusTooManyRequests, err.Error())
	case r.Context().Err() != nil:
		refuse(w, http.StatusServiceUnavailable, "the server is stopping") // Or nobody is left to read it.
	default:
		j.Log.Warn("request failed", "route", r.Pattern, "error", err)
		refuse(w, http.StatusServiceUnavailable, err.Error())
	}
}
