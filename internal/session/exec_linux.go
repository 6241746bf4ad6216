package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
)

// serveExec runs one command, on a terminal if the client first asks for one.
func (s *supervisor) serveExec(c *conn, req request, got parcel) {
	s.count(+1)
	var terminal *os.File
	if req.Verb == verbTerminal {
		master, slave, err := s.sandbox.NewTerminal()
		if err != nil {
			s.count(-1)
			_ = c.send(reply{Error: err.Error()}) // The client may have gone.
			return
		}
		// The client reads the terminal until it hangs up. What the command left may write on.
		defer s.adopt(master)
		terminal, req = slave, request{}
		if c.send(reply{}, master, slave) == nil {
			got, _ = c.receive(&req) // Without a request there is no command, which Run refuses.
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 16)
	go func() {
		defer cancel()
		relaySignals(c, signals)
	}()
	last := s.execute(ctx, c, req, got.files, terminal, signals)
	got.close() // Before the reply, so that a reader of the client's output sees its end.
	terminal.Close()
	s.count(-1)
	if c.send(last) == nil && terminal != nil {
		select {
		case <-ctx.Done():
		case <-s.gone:
		}
	}
}

// adopt logs what is written to a terminal from now on. The client may have made
// master non-blocking, and only a new File would wait for it rather than fail.
func (s *supervisor) adopt(master *os.File) {
	defer master.Close()
	if fd, err := unix.FcntlInt(uintptr(descriptorOf(master)), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		_ = unix.SetNonblock(fd, true) // A blocking one is read too.
		s.sandbox.Adopt(os.NewFile(uintptr(fd), master.Name()))
	}
}

// relaySignals returns when the client hangs up.
func relaySignals(c *conn, signals chan<- os.Signal) {
	for {
		var req request
		got, err := c.receive(&req)
		if got.close(); err != nil || req.Verb != verbSignal {
			return
		}
		select {
		case signals <- unix.Signal(req.Signal):
		default: // The command has ended, or has many waiting.
		}
	}
}

func (s *supervisor) execute(ctx context.Context, c *conn, req request, files []*os.File, terminal *os.File, signals <-chan os.Signal) reply {
	cmd := confine.Command{
		Args: toStrings(req.Args), Env: toStrings(req.Env), Dir: string(req.Dir), Signals: signals,
		Limits: confine.Limits{Timeout: req.Timeout, MaxOutput: req.MaxOutput},
	}
	if err := errors.Join(s.checkSecrets(cmd.Env), connectStreams(&cmd, req.Streams, files, terminal)); err != nil {
		refused := refusal(plan.Invalid, err)
		refused.Result.Backend = s.sandbox.Backend()
		return refused
	}
	// If a send fails the client has gone, which cancels the command.
	opts := engine.Options{Terminal: terminal}
	if terminal != nil {
		opts.Stopped = func() { go func() { _ = c.send(reply{Stopped: true}) }() }
	}
	live := new(display.Live)
	showing := req.ShowDenials && live.Between(&cmd)
	if showing || req.SendDenials {
		cmd.OnEvent = func(event confine.Event) {
			switch {
			case event.Denial == nil:
			case showing:
				live.Add(*event.Denial)
			default:
				_ = c.send(reply{Denial: event.Denial})
			}
		}
	}
	result := s.sandbox.Run(ctx, cmd, opts)
	live.Stop()
	if result.Reason != nil && ctx.Err() == nil {
		s.explainEnd(result.Reason)
	}
	return reply{Result: &result, Shown: live.Shown()}
}

// explainEnd adds the supervisor's own reason, if it has closed the session under a command.
func (s *supervisor) explainEnd(reason *confine.Reason) {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if !closed {
		return
	}
	select {
	case <-s.gone:
		if s.why == "" {
			reason.Message = fmt.Sprintf("the session %q was stopped", s.name)
		} else {
			reason.Message = fmt.Sprintf("the session %q has ended: %s", s.name, s.why)
		}
	case <-time.After(patience):
	}
}

// checkSecrets keeps a client from handing a command what the session only lets it use.
func (s *supervisor) checkSecrets(env []string) error {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		for _, secret := range s.config.Secrets {
			if held := os.Getenv(secret); name == secret || held != "" && strings.Contains(value, held) {
				return fmt.Errorf("--env %s: the session keeps %s secret, and its commands have a placeholder for it", name, secret)
			}
		}
	}
	return nil
}

func connectStreams(cmd *confine.Command, streams [3]stream, files []*os.File, terminal *os.File) error {
	for fd, kind := range streams {
		file := terminal
		switch {
		case kind == streamNone:
			continue
		case kind == streamFile && len(files) > 0:
			file, files = files[0], files[1:]
		case kind != streamTerminal || terminal == nil:
			return errors.New("a stream is missing from the request")
		}
		switch fd {
		case 0:
			cmd.Stdin = file
		case 1:
			cmd.Stdout = file
		case 2:
			cmd.Stderr = file
		}
	}
	return nil
}
