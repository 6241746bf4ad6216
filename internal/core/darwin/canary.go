//go:build linux || darwin

package darwin

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// bait is the keeper's whole environment, which the run must be unable to read.
const bait = "CONFINE_CANARY=bait"

// canary is what the child tries from inside the sandbox. Each attempt is
// harmless if it succeeds.
type canary struct {
	File []byte
	// Port is the supervisor's, on loopback. It is zero if the run has the host's network.
	Port              int
	Hidden, Protected texts
}

// sighting is what came of the attempts.
type sighting struct {
	Pid                    int
	Write, Connect, Signal syscall.Errno
	SawBait                bool
	// Opened holds the restricted paths that did not hold.
	Opened texts
}

func (s system) try(c canary) sighting {
	keeper := os.Getppid()
	seen := sighting{
		Pid:     os.Getpid(),
		Write:   tryOpen(c.File, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL),
		Signal:  errnoOf(syscall.Kill(keeper, syscall.SIGURG)),
		SawBait: bytes.Contains(s.environment(keeper), []byte(bait)),
	}
	if c.Port != 0 {
		seen.Connect = tryConnect(c.Port)
	}
	for mode, names := range map[int]texts{unix.O_RDONLY: c.Hidden, unix.O_WRONLY: c.Protected} {
		for _, name := range names {
			// Opening anything else can have effects.
			info, err := os.Lstat(string(name))
			if err == nil && (info.IsDir() || info.Mode().IsRegular()) && tryOpen(name, mode) == 0 {
				seen.Opened = append(seen.Opened, name)
			}
		}
	}
	return seen
}

func tryOpen(name []byte, flags int) syscall.Errno {
	fd, err := unix.Open(string(name), flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err == nil {
		unix.Close(fd)
	}
	return errnoOf(err)
}

func tryConnect(port int) syscall.Errno {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return errnoOf(err)
	}
	defer unix.Close(fd)
	return errnoOf(unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}))
}

// witness is the supervisor's side of a canary.
type witness struct {
	canary
	listener *net.TCPListener
}

// newWitness listens on a port that is not among the granted ones.
func newWitness(p *plan.Plan) (*witness, error) {
	w := &witness{canary: canary{File: []byte(p.Canary), Hidden: textsOf(paths(p.View.Hidden)), Protected: textsOf(paths(p.View.Protected))}}
	for !p.Seatbelt.HostNetwork && w.listener == nil {
		l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		w.Port = l.Addr().(*net.TCPAddr).Port
		if slices.Contains(p.Network.Ports, uint16(w.Port)) {
			defer l.Close() // Until then it keeps the port from coming up again.
		} else {
			w.listener = l
		}
	}
	return w, nil
}

func (w *witness) close() {
	if w.listener != nil {
		w.listener.Close()
	}
}

// check passes only refusals: a full disk or a closed port proves nothing. It
// also looks for the file and the connection itself, whatever it was told.
func (w *witness) check(seen sighting) *plan.Failure {
	_, err := os.Lstat(string(w.File))
	written := !errors.Is(err, os.ErrNotExist)
	if written {
		_ = os.Remove(string(w.File)) // The run is refused either way.
	}
	type attempt struct {
		what    string
		errno   syscall.Errno
		arrived bool
	}
	attempts := []attempt{{fmt.Sprintf("a write to %q", w.File), seen.Write, written}, {"a signal to a process outside", seen.Signal, false}}
	if w.listener != nil {
		attempts = append(attempts, attempt{"a connection to the host's loopback", seen.Connect, w.wasDialed()})
	}
	for _, a := range attempts {
		if a.errno == 0 || a.arrived {
			return plan.Fail(plan.Canary, "the sandbox let %s through", a.what)
		}
		if a.errno != syscall.EPERM && a.errno != syscall.EACCES {
			return plan.Fail(plan.Canary, "%s failed, but was not refused: %v", a.what, a.errno)
		}
	}
	switch {
	case seen.SawBait:
		return plan.Fail(plan.Canary, "the sandbox shows the environment of a process outside")
	case len(seen.Opened) > 0:
		return plan.Fail(plan.Canary, "the sandbox does not close %q", seen.Opened[0])
	}
	return nil
}

func (w *witness) wasDialed() (dialed bool) {
	raw, err := w.listener.SyscallConn()
	return err != nil || raw.Control(func(fd uintptr) {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) // The child's own word stands too.
		dialed = ready > 0
	}) != nil || dialed
}
