//go:build linux || darwin

package darwin

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

const (
	// lookInterval is how often the keeper notes the command's descendants.
	lookInterval = 100 * time.Millisecond
	// killPatience is how long killed processes may take to die.
	killPatience = 10 * time.Second
)

// keep is the whole of the keeper.
func (s system) keep() error {
	// When the caller dies its terminal hangs up, and the sweep is still to be done.
	dismissed := make(chan os.Signal, 1)
	signal.Notify(dismissed, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	supervisor := channelOn(keeperFD)
	var l launch
	if err := supervisor.receive(&l); err != nil {
		return err
	}
	pid, err := l.start()
	if err != nil {
		return err
	}
	kin := &family{keeper: os.Getpid(), list: s.processes, signal: syscall.Kill}
	orders, stops, ended := obey(supervisor), make(chan struct{}, 1), make(chan plan.Outcome, 1)
	go func() { ended <- await(pid, stops) }()

	for tick, over := time.Tick(lookInterval), false; !over; {
		select {
		case <-tick:
			_, _ = kin.look() // The sweep reports a table that cannot be read.
		case <-stops:
			_ = supervisor.send(notice{Stopped: true}) // If it is gone, the orders end.
		case order, open := <-orders:
			over = !open || order == syscall.SIGKILL
			if !over {
				_ = syscall.Kill(-pid, order) // It may have ended.
			}
		case <-dismissed:
			over = true
		case outcome := <-ended:
			ended <- outcome
			over = true
		}
	}
	if err := kin.sweep(killPatience); err != nil {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // The group is all that is known without the table.
		return supervisor.send(notice{Outcome: plan.Outcome{Failure: plan.Fail(plan.Internal, "end the run's processes: %v", err)}})
	}
	return supervisor.send(notice{Outcome: <-ended})
}

// start gives sandbox-exec a process group and none of the caller's descriptors.
func (l *launch) start() (pid int, err error) {
	open, err := os.Open("/dev/fd")
	if err != nil {
		return 0, err
	}
	defer open.Close()
	names, err := open.Readdirnames(0)
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd >= childFD {
			syscall.CloseOnExec(fd)
		}
	}
	args := l.Args.strings()
	pid, err = syscall.ForkExec(args[0], args, &syscall.ProcAttr{
		Files: []uintptr{0, 1, 2, childFD, stdinFD, stdoutFD, stderrFD},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: l.Terminal, Ctty: terminalFD},
	})
	if err != nil {
		return 0, fmt.Errorf("start %q: %w", args[0], err)
	}
	for fd := childFD; fd < keeperFD; fd++ {
		syscall.Close(fd)
	}
	return pid, nil
}

// obey yields the supervisor's orders, and closes when it has gone.
func obey(supervisor channel) <-chan syscall.Signal {
	orders := make(chan syscall.Signal)
	go func() {
		defer close(orders)
		for order := syscall.Signal(0); supervisor.receive(&order) == nil; {
			orders <- order
		}
	}()
	return orders
}

// await returns how the command ended, and tells of each stop meanwhile.
func await(pid int, stops chan<- struct{}) plan.Outcome {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		_, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, &usage)
		// macOS counts the peak in bytes.
		outcome := plan.Outcome{CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), PeakMemory: usage.Maxrss, MemoryMethod: plan.ByRusage}
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return plan.Outcome{Failure: plan.Fail(plan.Internal, "wait for the command: %v", err)}
		case status.Exited():
			outcome.Exited, outcome.Code = true, status.ExitStatus()
			return outcome
		case status.Signaled():
			outcome.Signal = int(status.Signal())
			return outcome
		}
		select {
		case stops <- struct{}{}:
		default:
		}
	}
}
