package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/proof"
)

// version is the newest format. A job that fits format 1 is stored in it, so
// that an older worker can run it. That worker refuses any other.
const version = 2

// firstLimits are those of format 1.
var firstLimits = []plan.Feature{"timeout", plan.MaxCPU, plan.MaxMemory, plan.MaxProcs, plan.MaxFileSize, "maxOutput"}

func (r Request) format() int {
	later := len(r.Env) > 0 || r.Collect != nil || r.Cases != nil
	for _, file := range r.Files {
		later = later || file.binary
	}
	for name := range r.Limits {
		later = later || !slices.Contains(firstLimits, name)
	}
	if later {
		return version
	}
	return 1
}

// Job is a request as the queue holds it. A finding and a patch are kept as
// bytes, which encoding would otherwise respell.
type Job struct {
	Version int     `json:"version"`
	Request Request `json:"request"`
	// Finding and Patch stand in for the request's own.
	Finding []byte `json:"finding,omitempty"`
	Patch   []byte `json:"patch,omitempty"`
	// Line and Problem are those of a proof.Finding.
	Line    int    `json:"line,omitempty"`
	Problem string `json:"problem,omitempty"`
	// CheckPatch asks only whether Patch applies. The answer's reason says why not.
	CheckPatch bool `json:"checkPatch,omitempty"`
	// Batch gives the shape of the answer, even if the request cannot be read.
	Batch bool `json:"batch,omitempty"`
	// Target names a shared target for the finding.
	Target queue.ID `json:"target,omitempty"`
}

// New returns the job that carries req.
func New(req Request) Job {
	j := Job{Finding: req.Finding, Patch: []byte(req.Patch), Batch: req.Cases != nil}
	req.Finding, req.Patch = nil, ""
	j.Request = req
	return j
}

// Encode returns the job's stored form.
func (j Job) Encode() ([]byte, error) {
	j.Version = j.Request.format()
	return json.Marshal(j)
}

// Decode reads what Encode wrote. It refuses a key that it does not know,
// which may be a limit that would go unenforced.
func Decode(text []byte) (Job, error) {
	// The request is read last. An error in it would stop the decoder before the
	// finding, which Failure needs for its answer.
	var stored struct {
		Job
		Request json.RawMessage `json:"request"`
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields()
	err := dec.Decode(&stored)
	j := stored.Job
	if err == nil && stored.Request != nil {
		err = json.Unmarshal(stored.Request, &j.Request)
	}
	if j.Version > version || err == nil && j.Version < 1 {
		return j, fmt.Errorf("the job has format version %d, and this worker knows %d", j.Version, version)
	} else if err != nil {
		return j, fmt.Errorf("read the job: %w", err)
	}
	return j, nil
}

func (j Job) isCommand() bool { return j.Finding == nil && j.Problem == "" }

func (j Job) finding() proof.Finding {
	return proof.Finding{JSON: j.Finding, Line: j.Line, Problem: j.Problem}
}

// Failure is the result of a job that the workers have given up on.
func (j Job) Failure(cause error) json.RawMessage {
	return j.abandoned(confine.ReasonInternal, cause, true) // An earlier attempt may have begun.
}

// abandoned answers in the shape that the job's own result would have.
func (j Job) abandoned(code confine.ReasonCode, cause error, started bool) json.RawMessage {
	if !j.isCommand() {
		return prover.Decline(j.finding(), cause).JSON
	}
	result := Refusal(code, cause)
	if started {
		result.Started, result.Stderr = true, nil
	}
	if j.Batch {
		return batchFailure(result)
	}
	return encode(result)
}

// Refusal is the result of a command that did not reach confine.Run.
func Refusal(code confine.ReasonCode, cause error) confine.Result {
	return extended.Refusal(confine.BackendDisabled, &plan.Failure{Code: plan.Code(code), Message: cause.Error()})
}

func encode(result confine.Result) json.RawMessage {
	text, _ := json.Marshal(result) // A result holds nothing that can fail.
	return text
}

// Canceled is the result of a job that its client has withdrawn. started says
// that a worker may have begun it.
func (j Job) Canceled(started bool) json.RawMessage {
	return j.abandoned(confine.ReasonCanceled, errors.New("the job was canceled"), started)
}

// Refused is the result of a job that this process cannot begin.
func (j Job) Refused(code confine.ReasonCode, cause error) json.RawMessage {
	return j.abandoned(code, cause, false)
}
