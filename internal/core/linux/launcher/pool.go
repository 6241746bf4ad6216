//go:build linux && (amd64 || arm64)

package launcher

import (
	"reflect"
	"sync"
	"time"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

const (
	// preparedLife bounds how long a spare holds file systems that the host may want to let go of.
	preparedLife = 5 * time.Second
	// hurry is the pause between runs below which the next sandbox is prepared
	// during a run. Otherwise that waits, so as not to slow the run.
	hurry = 4 * time.Millisecond
)

// pool holds at most one sandbox that was prepared ahead. It is only isolated,
// unless the last two runs had one setting: then it is prepared for a third.
type pool struct {
	// refills is false in a process that makes one run.
	refills bool

	mu    sync.Mutex
	spare *sandbox
	// isolation and setting are the last run's. With repeated, a spare is prepared for that setting.
	isolation plan.Isolation
	setting   *plan.Sandbox
	repeated  bool
	ended     time.Time
	expiry    *time.Timer
}

// settingOf returns all of a request that preparing uses, or nil if it cannot come again.
func settingOf(req *Request) *plan.Sandbox {
	p := req.Plan.Sandbox
	if req.Terminal || p.Guards.Session || p.Throwaway || p.FailStep != 0 || p.Layer != (plan.Layer{}) {
		return nil
	}
	return &p
}

// take returns a sandbox for req, and whether req came hard on the heels of the last run.
func (pl *pool) take(req *Request) (b *sandbox, hurried bool) {
	p, setting := &req.Plan, settingOf(req)
	pl.mu.Lock()
	defer pl.mu.Unlock()
	repeated := setting != nil && reflect.DeepEqual(setting, pl.setting)
	b = pl.spare
	if b != nil && b.isolation == p.Isolation && p.FailStep == 0 && (repeated || !pl.repeated) {
		pl.spare = nil
	} else {
		pl.discard()
		b = newSandbox(p.Isolation, p.FailStep)
		go b.live(nil)
	}
	pl.isolation, pl.setting, pl.repeated = p.Isolation, setting, repeated
	return b, time.Since(pl.ended) < hurry
}

func (pl *pool) discard() {
	if pl.spare != nil {
		close(pl.spare.job)
		pl.spare = nil
	}
}

func (pl *pool) refill() {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	if !pl.refills || pl.spare != nil {
		return
	}
	b := newSandbox(pl.isolation, 0)
	pl.spare = b
	if pl.expiry != nil {
		pl.expiry.Stop()
	}
	if !pl.repeated {
		go b.live(nil)
		return
	}
	pl.expiry = time.AfterFunc(preparedLife, func() { pl.expire(b) })
	go b.live(pl.setting)
}

func (pl *pool) expire(b *sandbox) {
	defer pl.refill()
	pl.mu.Lock()
	defer pl.mu.Unlock()
	if pl.spare == b {
		pl.discard()
		pl.repeated = false
	}
}

// serve tends the run on one connection, and returns when its tree is dead.
func (pl *pool) serve(conn *wire.Conn) {
	defer conn.Close()
	req, parcel, err := wire.Receive[Request](conn)
	if err != nil {
		return // The supervisor has gone, or sees the socket close.
	}
	r := &run{Request: req, supervisor: conn, given: parcel, done: make(chan struct{}), pidfd: -1}
	if req.Plan.Guards.Session {
		r.session = newSession(r)
	}
	b, hurried := pl.take(req)
	r.atLeisure = pl.refills && !hurried
	b.job <- r
	if hurried {
		pl.refill()
	}
	r.obey()
	<-r.done
	if r.outcome.Started {
		pl.mu.Lock()
		pl.ended = time.Now()
		pl.mu.Unlock()
		pl.refill()
	}
}
