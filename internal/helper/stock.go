//go:build linux && (amd64 || arm64)

package helper

import (
	"reflect"
	"sync"
	"time"

	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/wire"
)

const (
	// furnishedLife bounds how long a spare holds file systems that the host may want to let go of.
	furnishedLife = 5 * time.Second
	// hurry is the pause between runs below which the next sandbox is prepared
	// during a run. Otherwise that waits, so as not to slow the run.
	hurry = 4 * time.Millisecond
)

// stock holds at most one sandbox that was prepared ahead. It is only isolated,
// unless the last two runs had one setting: then it is furnished for a third.
type stock struct {
	// refills is false in a process that makes one run.
	refills bool

	mu    sync.Mutex
	spare *sandbox
	// isolation and setting are the last run's. With repeated, a spare is furnished for that setting.
	isolation plan.Isolation
	setting   *plan.Plan
	repeated  bool
	ended     time.Time
	expiry    *time.Timer
}

// settingOf returns all of a request that furnishing uses, or nil if it cannot come again.
func settingOf(req *Request) *plan.Plan {
	p := req.Plan
	if req.Terminal || p.Throwaway || p.FailStep != 0 || p.Layer != (plan.Layer{}) {
		return nil
	}
	p.Args, p.Env, p.Programs, p.Canary, p.Limits.Timeout, p.Limits.Output = nil, nil, nil, "", 0, 0
	return &p
}

// take returns a sandbox for req, and whether req came hard on the heels of the last run.
func (st *stock) take(req *Request) (b *sandbox, hurried bool) {
	p, setting := &req.Plan, settingOf(req)
	st.mu.Lock()
	defer st.mu.Unlock()
	repeated := setting != nil && reflect.DeepEqual(setting, st.setting)
	if b = st.spare; b != nil && b.isolation == p.Isolation && p.FailStep == 0 && (repeated || !st.repeated) {
		st.spare = nil
	} else {
		st.discard()
		b = newSandbox(p.Isolation, p.FailStep)
		go b.live(nil)
	}
	st.isolation, st.setting, st.repeated = p.Isolation, setting, repeated
	return b, time.Since(st.ended) < hurry
}

func (st *stock) discard() {
	if st.spare != nil {
		close(st.spare.job)
		st.spare = nil
	}
}

func (st *stock) refill() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.refills || st.spare != nil {
		return
	}
	b := newSandbox(st.isolation, 0)
	if st.spare = b; st.expiry != nil {
		st.expiry.Stop()
	}
	if !st.repeated {
		go b.live(nil)
		return
	}
	st.expiry = time.AfterFunc(furnishedLife, func() { st.expire(b) })
	go b.live(st.setting)
}

func (st *stock) expire(b *sandbox) {
	defer st.refill()
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.spare == b {
		st.discard()
		st.repeated = false
	}
}

// serve tends the run on one connection, and returns when its tree is dead.
func (st *stock) serve(conn *wire.Conn) {
	defer conn.Close()
	req, parcel, err := wire.Receive[Request](conn)
	if err != nil {
		return // The supervisor has gone, or sees the socket close.
	}
	s := &session{Request: req, supervisor: conn, given: parcel, done: make(chan struct{}), pidfd: -1}
	b, hurried := st.take(req)
	s.atLeisure = st.refills && !hurried
	if b.job <- s; hurried {
		st.refill()
	}
	s.obey()
	<-s.done
	if s.outcome.Started {
		st.mu.Lock()
		st.ended = time.Now()
		st.mu.Unlock()
		st.refill()
	}
}
