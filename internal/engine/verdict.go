package engine

import (
	"os"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/report/printable"
)

// verdict turns what came of a plan into a Result, without the streams.
func verdict(name Backend, p *plan.Plan, report supervise.Report, denials []plan.Denial) Result {
	r := Refusal(name, report.Failure)
	r.Started, r.TimedOut, r.Unsupported = report.Started, report.TimedOut, slices.Clone(p.Unsupported)
	r.Traced, r.SessionEnded = p.Guards.Trace, report.SessionEnded
	never := neverOffered(p)
	for _, d := range denials {
		r.Denials = append(r.Denials, withAdvice(never, d))
		r.Denied = r.Denied || !d.Tolerated
	}
	if report.Exited {
		r.ExitCode = new(report.Code)
	} else if report.Signal != 0 {
		r.Signal = new(supervise.SignalName(report.Signal))
	}
	if report.Started && report.MemoryMethod != "" {
		r.Usage = Usage{report.Wall, report.CPU, report.PeakMemory, report.MemoryMethod}
	}
	if report.MemoryMethod == plan.BySampling && !p.Guards.Trace {
		r.Unsupported = append(r.Unsupported, plan.MaxMemory) // Only a tracer sees between the samples.
	}
	switch {
	case report.Failure != nil:
	case report.TimedOut:
		r.Status = StatusTimeout
	case r.Denied:
		r.Status = StatusBlocked
	case report.Exited && report.Code == 0:
		r.Status = StatusOK
	default:
		r.Status = StatusNonzero
	}
	return r
}

func withAdvice(never *hint.ForRun, d plan.Denial) Denial {
	flag, why := never.Review(d)
	return Denial{d, flag, string(why)}
}

// neverOffered is what no hint for a run under p may grant.
func neverOffered(p *plan.Plan) *hint.ForRun {
	builtin := func(list []plan.Restriction) (paths []string) {
		for _, r := range list {
			if r.Builtin {
				paths = append(paths, r.Path)
			}
		}
		return paths
	}
	return &hint.ForRun{ProtectsGit: p.Isolation.Namespaced(), List: hint.List{
		Account: plan.Account{Homes: resolve.Homes(), UID: os.Geteuid(), Getenv: os.Getenv},
		Hidden:  builtin(p.View.Hidden), Protected: builtin(p.View.Protected),
	}}
}

// Refusal is the result of a run that never began.
func Refusal(name Backend, failure *plan.Failure) Result {
	r := Result{Status: StatusError, Backend: name, Reason: reasonFor(failure)}
	if failure != nil {
		r.Stderr = []byte(r.Reason.Message)
		if name == BackendLandlock && strings.HasPrefix(failure.Hint, "use --allow-device ") {
			r.Reason.Hint += " --backend namespace" // This one would refuse the flag.
		}
	}
	return r
}

func disabled(failure *plan.Failure) Result {
	r := Refusal(BackendDisabled, failure)
	r.Status = StatusDisabled
	return r
}

func reasonFor(failure *plan.Failure) *Reason {
	if failure == nil {
		return nil
	}
	return &Reason{failure.Code, printable.Shorten(failure.Message), failure.Hint}
}

func joinFeatures(list []plan.Feature) string {
	texts := make([]string, len(list))
	for i, feature := range list {
		texts[i] = string(feature)
	}
	return strings.Join(texts, ", ")
}
