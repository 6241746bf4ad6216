package session

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// SupervisorCommand is the hidden subcommand that Start runs. It must call [Supervise].
const SupervisorCommand = "supervise-session"

// orders reach the supervisor through a socket, as its arguments and environment show in ps.
type orders struct {
	Args, Environ [][]byte
}

// Start starts a supervisor, which reads args as this process would have. It returns once the session has opened or failed to.
func Start(name Name, args []string) (confine.Result, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return confine.Result{}, fmt.Errorf("start the supervisor: %w", err)
	}
	c := newConn(pair[0])
	defer c.close()
	// The socket takes the place of the output, as any higher number may be a policy file's.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"confine", SupervisorCommand, string(name)}, &syscall.ProcAttr{
		Files: []uintptr{0, uintptr(pair[1]), 2}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	unix.Close(pair[1])
	if err != nil {
		return confine.Result{}, fmt.Errorf("start the supervisor: %w", err)
	}
	var outcome reply
	if err = c.send(orders{toBytes(args), toBytes(os.Environ())}); err == nil {
		_, err = c.receive(&outcome)
	}
	if err != nil || outcome.Result == nil {
		return confine.Result{}, errors.New("start the supervisor: it ended without a word")
	}
	if !outcome.Result.Started {
		_, _ = unix.Wait4(pid, nil, 0, nil) // Only so that the name is free.
	}
	return *outcome.Result, nil
}

// takeOrders gives this process its starter's environment, in memory only.
func takeOrders() (starter *conn, args []string, err error) {
	fd, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, nil, err
	}
	starter = newConn(fd)
	var given orders
	if _, err := starter.receive(&given); err != nil {
		return nil, nil, errors.New(`only "confine start" runs this command`)
	}
	for _, pair := range toStrings(given.Environ) {
		name, value, _ := strings.Cut(pair, "=")
		if _, set := os.LookupEnv(name); !set {
			_ = os.Setenv(name, value) // It fails only for a name that nothing can ask for.
		}
	}
	// For ps and top, which would show "exe". It fails only without /proc.
	_ = os.WriteFile("/proc/self/comm", []byte("confine"), 0)
	return starter, toStrings(given.Args), nil
}

// dropInherited lets go of the starter's descriptors, whose readers wait for every writer to close.
func dropInherited() error {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name()) // Each is a number.
		if fd <= 2 {
			err = errors.Join(err, unix.Dup3(null, fd, 0))
		} else if flags, gone := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); gone == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return err
}
