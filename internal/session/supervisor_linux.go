package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/config/units"
	"github.com/confine/confine/internal/core/control"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/extended"
)

// Config is what a session is started with.
type Config struct {
	settings.Resolved
	// Idle is how long it lasts with no command running.
	Idle time.Duration
	// Secrets names the variables whose values no command may be given.
	Secrets []string
}

// supervisor holds one session, and serves its control socket.
type supervisor struct {
	name     Name
	config   Config
	writable []string
	sandbox  *extended.Session
	log      recorder

	// ending takes the first reason to end. An empty one is the user's own wish.
	ending chan string
	// gone is closed once nothing is left of the session, and why then says what ended it.
	gone chan struct{}
	why  string
	// answering counts the requests that must get their reply before the process exits.
	answering sync.WaitGroup

	mu        sync.Mutex
	info      Info
	idleSince time.Time
	idle      *time.Timer
	closed    bool
}

// Supervise is the whole of the process that [Start] starts. configure reads Start's args.
func Supervise(name Name, configure func(args []string) (Config, error)) error {
	starter, args, err := takeOrders()
	if err != nil {
		return err
	}
	config, err := configure(args)
	if err = errors.Join(err, dropInherited()); err != nil {
		return starter.send(refusal(plan.Invalid, err))
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	at, err := openPlace(name, true)
	if err != nil {
		return starter.send(refusal(plan.Setup, err))
	}
	lock, err := at.lock()
	if err != nil {
		return starter.send(refusal(plan.Invalid, err))
	}
	s := &supervisor{name: name, config: config, ending: make(chan string, 1), gone: make(chan struct{})}
	defer s.finishAnswers()
	defer func() { at.release(lock, s.why) }()
	listener, withdraw, err := publish(at)
	if err != nil {
		return starter.send(refusal(plan.Setup, err))
	}
	defer withdraw()
	defer listener.Close()
	lost := at.watch()
	opened := s.open()
	defer s.close()
	if err := starter.send(reply{Result: &opened}); err != nil || !opened.Started {
		return err // Nobody would know of a session whose starter has gone.
	}
	starter.close()
	go s.accept(listener)
	at.forgetOld()

	select {
	case s.why = <-s.ending:
	case <-s.sandbox.Done():
		s.why = causeOf(s.sandbox.Result())
	case sig := <-signals:
		s.why = "its supervisor got " + unix.SignalName(sig.(unix.Signal))
	case <-lost:
		s.why = "its control socket was removed"
	}
	return nil
}

func refusal(code plan.Code, err error) reply {
	return reply{Result: new(extended.Refusal(confine.BackendDisabled, &plan.Failure{Code: code, Message: err.Error()}))}
}

// publish makes the control socket, unless a run that is under way could tamper with it.
func publish(at *place) (listener *os.File, withdraw func(), err error) {
	folder := at.folder.Name()
	withdraw, err = control.Announce(folder, string(at.name))
	if err != nil {
		return nil, nil, fmt.Errorf("tell other runs to keep away from %q: %w", folder, err)
	}
	if writable := control.Claimed(folder); writable != "" {
		err = fmt.Errorf("use %q for control sockets: a run on the landlock backend can write to %q; wait for it to end, or set XDG_RUNTIME_DIR to a folder outside it", folder, writable)
	} else {
		listener, err = at.listen()
	}
	if err != nil {
		withdraw()
	}
	return listener, withdraw, err
}

// open returns what "confine start" reports.
func (s *supervisor) open() confine.Result {
	cmd := s.config.Command
	cmd.Stdout, cmd.Stderr, cmd.OnEvent = &s.log, &s.log, s.log.hear
	s.sandbox = extended.Open(context.Background(), cmd, s.config.Overlay)
	select {
	case <-s.sandbox.Done():
		result := s.sandbox.Result()
		if result.Reason == nil {
			return *refusal(plan.Setup, errors.New("the session ended at once: "+causeOf(result))).Result
		}
		result.Started = false
		return result
	default:
	}
	for _, path := range append([]string{cmd.Root}, cmd.Policy.Write...) {
		absolute, _ := filepath.Abs(path) // The session has opened, so the working folder is there.
		s.writable = append(s.writable, settings.RealPath(absolute))
	}
	s.idleSince = time.Now()
	s.idle = time.AfterFunc(s.config.Idle, s.endIfIdle)
	s.info = Info{
		Name: s.name, PID: os.Getpid(), Backend: s.sandbox.Backend(), Root: s.writable[0], StartedAt: s.idleSince.UTC().Truncate(time.Second),
		AllowHosts: append([]string{}, cmd.Policy.AllowHosts...), AllowPorts: append([]int{}, cmd.Policy.AllowPorts...),
	}
	return confine.Result{Status: confine.StatusOK, Started: true, Backend: s.info.Backend, Warnings: s.config.Warnings}
}

// close returns when every process of the session is dead.
func (s *supervisor) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	_ = s.sandbox.Close() // Its result says the same.
}

// finishAnswers comes after the name is free. A client that takes no reply holds nothing up for long.
func (s *supervisor) finishAnswers() {
	close(s.gone)
	answered := make(chan struct{})
	go func() {
		s.answering.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-time.After(2 * time.Second):
	}
}

// causeOf says why a session ended by itself.
func causeOf(result confine.Result) string {
	if result.Reason != nil {
		return display.Reason(*result.Reason)
	}
	for _, denial := range slices.Backward(result.Denials) {
		if denial.Op == confine.OpLimit {
			return "it passed the limit " + denial.Target
		}
	}
	return "its sandbox ended"
}

func (s *supervisor) end(why string) {
	select {
	case s.ending <- why:
	default:
	}
}

func (s *supervisor) endIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.info.Running == 0 && time.Since(s.idleSince) >= s.config.Idle {
		s.closed = true
		s.end("it was idle for " + units.FormatDuration(s.config.Idle))
	}
}

// count notes that a command has begun or ended.
func (s *supervisor) count(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.info.Running += change
	if s.info.Running == 0 {
		s.idleSince = time.Now()
		s.idle.Reset(s.config.Idle)
	}
}

func (s *supervisor) accept(listener *os.File) {
	raw, _ := listener.SyscallConn() // It fails only for a nil file.
	// It ends when the listener is closed.
	_ = raw.Read(func(fd uintptr) bool {
		for {
			switch client, _, err := unix.Accept4(int(fd), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC); {
			case err == nil:
				go s.serve(newConn(client))
			case errors.Is(err, unix.EAGAIN):
				return false
			default:
				time.Sleep(10 * time.Millisecond) // Another client may free a descriptor.
			}
		}
	})
}

// admit returns the first request of a client that has proved itself.
func (s *supervisor) admit(c *conn) (req request, got parcel, err error) {
	_ = c.file.SetDeadline(time.Now().Add(patience)) // A socket takes deadlines.
	client, err := peerOf(c)
	if err != nil {
		return req, got, err
	}
	defer client.close()
	var first hello
	if got, err = c.receive(&first); err != nil {
		return req, got, err
	}
	got.close()
	if err := sendAnswer(c, greeting{version, first.Challenge, client.challenge, s.name, toBytes(s.writable)}); err != nil {
		return req, parcel{}, err
	}
	if first.Version != version {
		return req, parcel{}, errors.New("it speaks another version")
	}
	_ = c.file.SetDeadline(time.Time{}) // The user may suspend the client here.
	if got, err = c.receive(&req); err != nil {
		return req, got, err
	}
	err = client.verify(req.Answer, &got)
	return req, got, err
}

func (s *supervisor) serve(c *conn) {
	defer c.close()
	req, got, err := s.admit(c)
	defer got.close()
	if err != nil {
		_ = c.send(reply{Error: "it refuses this client: " + err.Error()}) // The client may have gone.
		return
	}
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.answering.Add(1)
	}
	s.mu.Unlock()
	if closed {
		<-s.gone // The client then finds why.
		return
	}
	defer s.answering.Done()
	if req.Verb == verbExec || req.Verb == verbTerminal {
		s.serveExec(c, req, got)
		return
	}
	_ = c.send(s.answer(req)) // The client may have gone.
}

func (s *supervisor) answer(req request) reply {
	switch req.Verb {
	case verbInfo:
		return reply{Info: s.describe()}
	case verbLogs:
		return reply{Log: s.log.snapshot()}
	case verbAllow:
		if err := s.allow(req.Hosts, req.Ports); err != nil {
			return reply{Error: err.Error()}
		}
		return reply{}
	case verbStop:
		s.end("")
		<-s.gone
		return reply{Result: &confine.Result{Warnings: s.sandbox.Result().Warnings}}
	}
	return reply{Error: fmt.Sprintf("it does not know the request %.40q", req.Verb)}
}

func (s *supervisor) describe() *Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := s.info
	if info.Running == 0 {
		info.IdleMs = time.Since(s.idleSince).Milliseconds()
	}
	return &info
}

func (s *supervisor) allow(hosts []string, ports []int) error {
	if err := s.sandbox.Allow(confine.Policy{AllowHosts: hosts, AllowPorts: ports}); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.info.AllowHosts, s.info.AllowPorts = union(s.info.AllowHosts, hosts), union(s.info.AllowPorts, ports)
	return nil
}

func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
