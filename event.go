package confine

import (
	"slices"
	"sync"
	"time"
)

// Event is something that has happened in a run. It marshals to a line of --events.
type Event struct {
	Version int       `json:"version"`
	Type    EventType `json:"type"`
	// TimeMs is the time since the run was asked for.
	TimeMs int64 `json:"timeMs"`
	// Denial is set for [EventDenial], and Result for [EventFinished].
	Denial *Denial `json:"denial,omitempty"`
	Result *Result `json:"result,omitempty"`
}

// EventType is the kind of an [Event].
type EventType string

// The kinds of event. Later releases may add more.
const (
	// EventStarted says that the sandbox has proved itself, and the command is starting.
	EventStarted EventType = "started"
	// EventDenial brings a denial when it is first seen. The result has its final count.
	EventDenial EventType = "denial"
	// EventFinished is the last event, also of a run that never started.
	EventFinished EventType = "finished"
)

const eventVersion = 1

// announcer hands events to a listener. Its queue is short, as a run lists few different denials.
type announcer struct {
	listener func(Event)
	began    time.Time

	mu sync.Mutex
	// delivered is closed once the listener has had every event so far.
	delivered chan struct{}
	finished  bool
}

func (a *announcer) announce(event Event) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.finished {
		return a.delivered
	}
	event.Version, event.TimeMs = eventVersion, time.Since(a.began).Milliseconds()
	earlier, delivered := a.delivered, make(chan struct{})
	a.delivered, a.finished = delivered, event.Type == EventFinished
	go func() {
		defer close(delivered)
		defer func() { _ = recover() }() // A listener's panic must not leave a run unsupervised.
		if earlier != nil {
			<-earlier
		}
		a.listener(event)
	}()
	return delivered
}

// Announced calls run, which may make any number of runs, and gives cmd's listener
// their events and one EventFinished.
func (extension) Announced(cmd Command, run func(Command) Result) Result {
	const patience = 250 * time.Millisecond
	if cmd.OnEvent == nil {
		return run(cmd)
	}
	events := &announcer{listener: cmd.OnEvent, began: time.Now()}
	cmd.OnEvent = func(event Event) {
		if event.Type != EventFinished {
			events.announce(event)
		}
	}
	result := run(cmd)
	select {
	case <-events.announce(Event{Type: EventFinished, Result: copyOf(result)}):
	case <-time.After(patience):
	}
	return result
}

// copyOf shares no memory with r, as a listener may still be at work when the caller has r.
func copyOf(r Result) *Result {
	r.Stdout, r.Stderr = slices.Clone(r.Stdout), slices.Clone(r.Stderr)
	r.Unsupported, r.Denials, r.Warnings = slices.Clone(r.Unsupported), slices.Clone(r.Denials), slices.Clone(r.Warnings)
	r.ExitCode, r.Signal, r.Reason = clonePointer(r.ExitCode), clonePointer(r.Signal), clonePointer(r.Reason)
	return &r
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
