package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
)

const (
	maxWait = 5 * time.Minute
	// maxWaiters and maxReaders leave connections for the other routes.
	maxWaiters = 1000
	maxReaders = 256
	// cancelTime bounds a cancellation, which goes on if its client leaves.
	cancelTime = 10 * time.Second
)

func (j *jobs) status(w http.ResponseWriter, r *http.Request) error {
	wait, err := parseWait(r.URL.RawQuery)
	if err != nil {
		return err
	}
	id := queue.ID(r.PathValue("id"))
	progress, err := j.Queue.Look(r.Context(), id)
	if err == nil && progress.State != queue.Done && wait > 0 {
		progress, err = j.wait(w, r, id, wait)
	}
	if err != nil {
		return err
	}
	return j.sendProgress(w, r, id, progress)
}

func parseWait(rawQuery string) (time.Duration, error) {
	// Other parameters are ignored, even if they are malformed.
	pairs := slices.DeleteFunc(strings.Split(rawQuery, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return key != "wait"
	})
	query, err := url.ParseQuery(strings.Join(pairs, "&"))
	if err != nil {
		return 0, refusal{http.StatusBadRequest, "read the query: " + err.Error()}
	} else if !query.Has("wait") {
		return 0, nil
	}
	text := query.Get("wait")
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > maxWait || len(query["wait"]) > 1 {
		return 0, refusal{http.StatusBadRequest, fmt.Sprintf("wait: want one time from 0 to 5m, such as 30s, got %.40q", query.Get("wait"))}
	}
	return wait, nil
}

// wait ends early if the server is told to stop, which it would otherwise delay.
func (j *jobs) wait(w http.ResponseWriter, r *http.Request, id queue.ID, wait time.Duration) (queue.Progress, error) {
	if !j.waiters.try() {
		return queue.Progress{}, refusal{http.StatusTooManyRequests, "too many clients are waiting"}
	}
	defer j.waiters.leave()
	takeTime(w)
	enough, stop := context.WithTimeout(j.serving, wait)
	defer stop()
	return j.Queue.Wait(r.Context(), id, enough.Done())
}

func (j *jobs) cancel(w http.ResponseWriter, r *http.Request) error {
	id := queue.ID(r.PathValue("id"))
	if err := j.withdraw(r.Context(), id); err != nil {
		return err
	}
	progress, err := j.Queue.Look(r.Context(), id)
	if err != nil {
		return err
	}
	return j.sendProgress(w, r, id, progress)
}

func (j *jobs) withdraw(ctx context.Context, id queue.ID) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
	defer stop()
	if err := j.canceling.enter(ctx); err != nil {
		return refusal{http.StatusTooManyRequests, "too many cancellations are under way"}
	}
	defer j.canceling.leave()
	return j.Queue.Cancel(ctx, id, func(body []byte, started bool) []byte {
		stored, _ := job.Decode(body) // What could be read of it gives the answer its shape.
		return stored.Canceled(started)
	})
}

func (j *jobs) sendProgress(w http.ResponseWriter, r *http.Request, id queue.ID, progress queue.Progress) error {
	head := fmt.Sprintf(`{"id":"%s","state":"%s","result":`, id, progress.State) // The queue knows the ID, so it is plain.
	if progress.Result == nil {
		send(w, http.StatusOK, []byte(head+"null}\n"))
		return nil
	}
	if progress.Result.Large() {
		if !j.readers.try() {
			return refusal{http.StatusTooManyRequests, "too many large results are being read"}
		}
		defer j.readers.leave()
	}
	j.sendStored(w, r, head, progress.Result, "}\n")
	return nil
}

// sendStored passes a result on as fast as the client reads it.
func (j *jobs) sendStored(w http.ResponseWriter, r *http.Request, head string, result *queue.Result, tail string) {
	begin(w, http.StatusOK, int64(len(head)+len(tail))+result.Size)
	if r.Method == http.MethodHead {
		return
	}
	_, _ = io.WriteString(w, head) // If the client has gone, the next write fails too.
	if err := result.Copy(r.Context(), w); err != nil {
		// The answer is shorter than its stated length, which tells the client.
		j.Log.Warn("answer cut short", "route", r.Pattern, "error", err)
		return
	}
	_, _ = io.WriteString(w, tail)
}
