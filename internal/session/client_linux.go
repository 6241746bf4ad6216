package session

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/core/control"
)

// Client is one connection to a session, good for one request.
type Client struct {
	// Writable is the session's root, and then its write grants.
	Writable []string

	place *place
	conn  *conn
	pid   int
	// answer is owed to the supervisor with the first request.
	answer   *uint64
	terminal *os.File
}

// Dial connects to a session, and makes sure that its supervisor is what answers.
func Dial(name Name) (*Client, error) {
	at, err := openPlace(name, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, unknown(name)
	} else if err != nil {
		return nil, err
	}
	fd, err := newSocket()
	if err != nil {
		at.folder.Close()
		return nil, err
	}
	c := &Client{place: at, conn: newConn(fd)}
	if err = unix.Connect(fd, &unix.SockaddrUnix{Name: at.path(control.SocketSuffix)}); err == nil {
		err = c.greet()
	}
	if err != nil {
		defer c.Close()
		return nil, c.explain(err)
	}
	return c, nil
}

func unknown(name Name) error {
	return fmt.Errorf(`the session %q %w: there is none of that name; see "confine ps"`, name, ErrNotRunning)
}

func (c *Client) greet() error {
	server, err := peerOf(c.conn)
	if err != nil {
		return fmt.Errorf("do not trust what listens there: %w", err)
	}
	defer server.close()
	c.pid = server.pid
	// A socket takes deadlines.
	_ = c.conn.file.SetDeadline(time.Now().Add(patience))
	defer func() { _ = c.conn.file.SetDeadline(time.Time{}) }()
	if err := c.conn.send(hello{version, server.challenge}); err != nil {
		return err
	}
	var first greeting
	got, err := c.conn.receive(&first)
	if err != nil {
		return err
	}
	defer func() { got.close() }()
	switch err := server.verify(first.Answer, &got); {
	case err != nil:
		return fmt.Errorf("do not trust what listens there: %w", err)
	case first.Version != version:
		return fmt.Errorf(`another release of confine started it: use that one, or end it with "kill %d"`, c.pid)
	case first.Name != c.place.name || len(first.Writable) == 0:
		return errors.New("do not trust what listens there: it is another session")
	}
	c.Writable, c.answer, c.conn.limit = toStrings(first.Writable), &first.Challenge, math.MaxInt32
	return nil
}

// explain says what a failure to talk to the supervisor means.
func (c *Client) explain(err error) error {
	name := c.place.name
	broken := errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) || errors.Is(err, errHungUp)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("reach the session %q: its supervisor, process %d, does not answer", name, c.pid)
	} else if !broken && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("reach the session %q: %w", name, err)
	}
	why := c.place.whyEnded()
	if _, missing := os.Lstat(c.place.path(control.SocketSuffix)); why == "" && missing != nil {
		return unknown(name)
	} else if why == "" {
		why = "its supervisor was killed"
	}
	return fmt.Errorf(`the session %q %w: %s`, name, ErrNotRunning, why)
}

// Close hangs up, which cancels a command that has not ended.
func (c *Client) Close() {
	c.conn.close()
	c.place.folder.Close()
}

func (c *Client) send(req request, files ...*os.File) (err error) {
	if c.answer == nil {
		err = c.conn.send(req, files...)
	} else {
		req.Answer, c.answer = *c.answer, nil
		err = sendAnswer(c.conn, req, files...)
	}
	if err != nil {
		return c.explain(err)
	}
	return nil
}

func (c *Client) receive() (reply, parcel, error) {
	var r reply
	got, err := c.conn.receive(&r)
	if err != nil {
		return r, got, c.explain(err)
	}
	if r.Error != "" {
		return r, got, fmt.Errorf("the session %q: %s", c.place.name, r.Error)
	}
	return r, got, nil
}

// ask makes one request on a connection of its own.
func ask(name Name, req request) (reply, error) {
	c, err := Dial(name)
	if err != nil {
		return reply{}, err
	}
	defer c.Close()
	if err := c.send(req); err != nil {
		return reply{}, err
	}
	r, _, err := c.receive()
	return r, err
}

// NewTerminal returns a terminal of the session's own, for the command that Exec will run.
func (c *Client) NewTerminal() (master, slave *os.File, err error) {
	if err := c.send(request{Verb: verbTerminal}); err != nil {
		return nil, nil, err
	}
	_, got, err := c.receive()
	if err != nil {
		return nil, nil, err
	}
	if len(got.files) != 2 {
		got.close()
		return nil, nil, errors.New("the supervisor sent no terminal")
	}
	c.terminal = got.files[1]
	return got.files[0], got.files[1], nil
}

// Exec runs cmd, whose streams are files or nil. Denials are shown through live, unless it is nil.
// stopped is called when a signal stops the command. With an error, started says whether the command may have begun.
func (c *Client) Exec(cmd confine.Command, live *display.Live, stopped func()) (result confine.Result, started bool, err error) {
	req := request{
		Verb: verbExec, Args: toBytes(cmd.Args), Env: toBytes(cmd.Env), Dir: []byte(cmd.Dir),
		Timeout: cmd.Limits.Timeout, MaxOutput: cmd.Limits.MaxOutput,
	}
	var files []*os.File
	for fd, stream := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		switch file, _ := stream.(*os.File); file {
		case nil:
		case c.terminal:
			req.Streams[fd] = streamTerminal
		default:
			req.Streams[fd], files = streamFile, append(files, file)
		}
	}
	// Whoever writes the command's errors knows where its lines end.
	req.SendDenials, req.ShowDenials = live != nil && req.Streams[2] == streamTerminal, live != nil && req.Streams[2] == streamFile
	if err := c.send(req, files...); err != nil {
		return result, false, err
	}
	done := make(chan struct{})
	defer close(done)
	go c.forward(cmd.Signals, done)
	for {
		switch r, _, err := c.receive(); {
		case err != nil:
			return result, r.Error == "", err
		case r.Result != nil:
			if live != nil {
				live.Skip(r.Shown)
			}
			return *r.Result, r.Result.Started, nil
		case r.Denial != nil && live != nil:
			live.Add(*r.Denial)
		case r.Stopped && stopped != nil:
			stopped()
		}
	}
}

func (c *Client) forward(signals <-chan os.Signal, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case sig := <-signals:
			number, _ := sig.(unix.Signal)                                  // Every signal is one here.
			_ = c.conn.send(request{Verb: verbSignal, Signal: int(number)}) // Exec sees a supervisor that has gone.
		}
	}
}

// Allow adds network grants to a session.
func Allow(name Name, hosts []string, ports []int) error {
	_, err := ask(name, request{Verb: verbAllow, Hosts: hosts, Ports: ports})
	return err
}

// Logs returns a session's log.
func Logs(name Name) (*Log, error) {
	r, err := ask(name, request{Verb: verbLogs})
	if r.Log == nil {
		r.Log = new(Log)
	}
	return r.Log, err
}

// List describes the sessions that are running, by name. Those that cannot be asked each give a problem.
func List() (sessions []Info, problems []error, err error) {
	at, err := openPlace("", false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer at.folder.Close()
	files, err := at.folder.Readdirnames(0)
	slices.Sort(files)
	for _, file := range files {
		text, isSocket := strings.CutSuffix(file, control.SocketSuffix)
		name, bad := ParseName(text)
		if !isSocket || bad != nil {
			continue
		}
		if r, err := ask(name, request{Verb: verbInfo}); r.Info != nil {
			sessions = append(sessions, *r.Info)
		} else if err != nil && !errors.Is(err, ErrNotRunning) {
			problems = append(problems, err)
		}
	}
	return sessions, problems, err
}

// Stop ends a session, and returns its last warnings once all of it is dead. It
// clears away what is left of one that has ended already, which is still an error.
func Stop(name Name) (warnings []string, err error) {
	c, err := Dial(name)
	if errors.Is(err, ErrNotRunning) {
		forget(name)
	}
	if err != nil {
		return nil, err
	}
	defer c.Close()
	defer awaitExits(watchExits(c.pid))
	if err := c.send(request{Verb: verbStop}); err != nil {
		return nil, err
	}
	r, _, err := c.receive()
	if r.Result != nil {
		warnings = r.Result.Warnings
	}
	return warnings, err
}

func forget(name Name) {
	at, err := openPlace(name, false)
	if err != nil {
		return
	}
	defer at.folder.Close()
	if lock, err := at.lock(); err == nil {
		at.release(lock, "")
	}
}

// watchExits returns a pidfd for the supervisor, and for each of its children.
func watchExits(supervisor int) (pidfds []int) {
	pids := []string{strconv.Itoa(supervisor)}
	lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children") // The pattern is valid.
	for _, list := range lists {
		children, _ := os.ReadFile(list) // The thread may have ended.
		pids = append(pids, strings.Fields(string(children))...)
	}
	for _, text := range pids {
		pid, _ := strconv.Atoi(text) // Each is a number.
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			pidfds = append(pidfds, fd)
		}
	}
	return pidfds
}

// awaitExits waits only for confine's own processes: the sandbox is dead before the supervisor replies.
func awaitExits(pidfds []int) {
	deadline := time.Now().Add(patience)
	for _, fd := range pidfds {
		for {
			_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(max(0, time.Until(deadline).Milliseconds())))
			if !errors.Is(err, unix.EINTR) {
				break
			}
		}
		unix.Close(fd)
	}
}
