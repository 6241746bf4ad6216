package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/confine/confine/internal/service/job"
)

const (
	maxBody = 8 << 20
	// maxPending bounds the POST requests under way on each route.
	maxPending = 256
)

var errTooLarge = refusal{http.StatusRequestEntityTooLarge, "the body is larger than 8 MiB"}

// door admits the requests of one route.
type door struct {
	parse   func(body []byte) (job.Request, error)
	pending gate
}

// upload is a request that has arrived. It is kept as it came, since a parsed
// one takes several times the memory.
type upload struct {
	*spool
	door door
}

// admit returns a handler that calls handle with the whole request, or refuses it.
func (j *jobs) admit(parse func([]byte) (job.Request, error), handle func(http.ResponseWriter, *http.Request, upload) error) http.HandlerFunc {
	d := door{parse, make(gate, maxPending)}
	return j.handler(func(w http.ResponseWriter, r *http.Request) error {
		if r.ContentLength > maxBody {
			return errTooLarge
		}
		if !d.pending.try() {
			return refusal{http.StatusTooManyRequests, "too many requests are under way"}
		}
		defer d.pending.leave()
		body := j.uploads.open()
		defer body.close()
		size, err := io.CopyBuffer(body, io.LimitReader(r.Body, maxBody+1), make([]byte, 16<<10))
		switch {
		case size > maxBody:
			return errTooLarge
		case errors.Is(err, errSpoolFull), errors.Is(err, errNoSpool):
			return err
		case errors.Is(err, os.ErrDeadlineExceeded):
			return refusal{http.StatusRequestTimeout, "the body took too long to arrive"}
		case err != nil:
			return refusal{http.StatusBadRequest, "read the body: " + err.Error()}
		}
		bodyRead(w)
		return handle(w, r, upload{body, d})
	})
}

func (u upload) job() (job.Job, error) {
	text, err := u.bytes()
	if err != nil {
		return job.Job{}, err
	}
	req, err := u.door.parse(text)
	if err != nil {
		return job.Job{}, refusal{http.StatusBadRequest, err.Error()}
	}
	return job.New(req), nil
}

// unpack calls use with the parsed request. Large requests take turns, so use
// must not wait for a client or a run.
func (j *jobs) unpack(ctx context.Context, u upload, use func(job.Job) error) error {
	if u.large() {
		if err := j.unpacking.enter(ctx); err != nil {
			return err
		}
		defer j.unpacking.leave()
	}
	next, err := u.job()
	if err != nil {
		return err
	}
	return use(next)
}
