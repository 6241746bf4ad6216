package engine

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
)

// Detect returns the first backend that works on this host, or BackendDisabled.
func Detect(ctx context.Context, handicap plan.Handicap) Backend {
	name, _ := thisHost.detect(ctx, handicap) // Run and Explain give the reason.
	return name
}

// Reset forgets what was found out about this host.
func Reset() {
	thisHost.reset()
	supervise.Reset()
}

// Probe tries every backend of this system afresh, and leaves the cache alone.
func Probe(ctx context.Context) (supports []Support) {
	fresh := newSelector()
	for _, name := range candidates() {
		supports = append(supports, fresh.boundedProbe(ctx, name, plan.Handicap{}).Support)
	}
	return supports
}

const seeDoctor = `see "confine doctor"`

var thisHost = newSelector()

// selector chooses among backends and remembers what it learns.
type selector struct {
	// probe only ever says which planner to use, so a stand-in cannot start anything unconfined.
	probe func(context.Context, Backend, plan.Handicap) finding
	// probing lets one probe run at a time.
	probing chan struct{}

	mu    sync.Mutex
	known map[subject]knowledge
}

type subject struct {
	backend  Backend
	handicap plan.Handicap
	uid      int
}

type knowledge struct {
	// decided says that reason is the answer: nil for a backend that works.
	decided bool
	reason  *Reason
	// doubt is the last failure that decided nothing. It answers only those who
	// were already waiting at doubted, so that they do not each probe in turn.
	doubt   *Reason
	doubted time.Time
	// host is the host as the last run that started found it.
	host *backend.Host
}

func newSelector() *selector {
	s := &selector{probing: make(chan struct{}, 1), known: map[subject]knowledge{}}
	s.probe = s.runProbe
	return s
}

func subjectOf(name Backend, handicap plan.Handicap) subject {
	handicap.FailStep = 0
	return subject{name, handicap, os.Geteuid()}
}

func (s *selector) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.known)
}

func (s *selector) recall(name Backend, handicap plan.Handicap) knowledge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known[subjectOf(name, handicap)]
}

func (s *selector) update(name Backend, handicap plan.Handicap, change func(*knowledge)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := subjectOf(name, handicap)
	k := s.known[key]
	change(&k)
	s.known[key] = k
}

func (s *selector) learn(name Backend, handicap plan.Handicap, host backend.Host) {
	s.update(name, handicap, func(k *knowledge) { k.host = &host })
}

// decide records the first answer about a backend.
func (s *selector) decide(name Backend, handicap plan.Handicap, reason *Reason) {
	s.update(name, handicap, func(k *knowledge) {
		if !k.decided {
			k.decided, k.reason = true, reason
		}
	})
}

func (s *selector) host(name Backend, handicap plan.Handicap) backend.Host {
	host := describeHost(handicap)
	if found := s.recall(name, handicap).host; found != nil {
		host.Privileges, host.NoTracing, host.NoBorrowing = found.Privileges, found.NoTracing, found.NoBorrowing
		host.NoListener = found.NoListener
	}
	return host
}

// whyNot returns why a backend does not work, or nil, and probes it if that is not known.
func (s *selector) whyNot(ctx context.Context, name Backend, handicap plan.Handicap) *Reason {
	asked := time.Now()
	if k := s.recall(name, handicap); k.decided {
		return k.reason
	}
	select {
	case s.probing <- struct{}{}:
		defer func() { <-s.probing }()
	case <-ctx.Done():
		return reasonFor(canceled(ctx))
	}
	switch k := s.recall(name, handicap); {
	case k.decided:
		return k.reason
	case k.doubted.After(asked):
		return k.doubt
	}
	found := s.boundedProbe(ctx, name, handicap)
	switch {
	case found.Available, found.lasting:
		s.decide(name, handicap, found.Reason)
	case ctx.Err() == nil:
		s.update(name, handicap, func(k *knowledge) { k.doubt, k.doubted = found.Reason, time.Now() })
	}
	return found.Reason
}

func canceled(ctx context.Context) *plan.Failure {
	return plan.Fail(plan.Canceled, "the run was canceled: %v", context.Cause(ctx))
}

func (s *selector) detect(ctx context.Context, handicap plan.Handicap) (Backend, *plan.Failure) {
	var causes []string
	for _, name := range candidates() {
		reason := s.whyNot(ctx, name, handicap)
		if reason == nil {
			return name, nil
		}
		if reason.Code == plan.Canceled {
			return BackendDisabled, canceled(ctx)
		}
		causes = append(causes, fmt.Sprintf("%s: %s", name, reason.Message))
	}
	return BackendDisabled, noBackend(causes)
}

func noBackend(causes []string) *plan.Failure {
	if len(causes) == 0 {
		return plan.Fail(plan.Unavailable, "there is no backend for %s", system)
	}
	return plan.Fail(plan.Unavailable, "no backend works here (%s)", strings.Join(causes, "; ")).WithHint(seeDoctor)
}

// choose runs r on the first backend that works.
func (s *selector) choose(ctx context.Context, r *run) Result {
	var causes []string
	for _, name := range candidates() {
		result, unusable := s.try(ctx, r, name)
		switch {
		case unusable == nil:
			return result
		case unusable.Code == plan.Canceled:
			return Refusal(name, canceled(ctx))
		}
		causes = append(causes, fmt.Sprintf("%s: %s", name, unusable.Message))
	}
	return disabled(noBackend(causes))
}

// try returns the result of r on one backend, or why that backend does not work.
// The run stands in for the probe of a backend that is not yet known. If it fails
// before the command begins and the cause is in doubt, a probe tells the host's
// fault from the request's.
func (s *selector) try(ctx context.Context, r *run, name Backend) (Result, *Reason) {
	handicap := r.opts.Handicap
	var out outcome
	known := s.recall(name, handicap).decided
	if !known {
		out = s.attempt(ctx, r, name, probeTimeout())
		switch {
		case out.Started:
			s.decide(name, handicap, nil)
			return out.Result, nil
		case out.unable:
			if !out.transient {
				s.decide(name, handicap, out.Reason)
			}
			return Result{}, out.Reason
		case out.transient: // A shortage is no reason for a weaker backend.
			return out.Result, nil
		case out.Reason == nil, ctx.Err() != nil, out.Reason.Code == plan.Canary,
			out.Reason.Code == plan.NotFound, out.Reason.Code == plan.NotExecutable:
			return out.Result, nil
		}
	}
	if unusable := s.whyNot(ctx, name, handicap); unusable != nil {
		return Result{}, unusable
	}
	if known || out.stalled {
		out = s.attempt(ctx, r, name, supervise.DefaultSetupTime)
	}
	return out.Result, nil
}
