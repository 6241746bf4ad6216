//go:build linux || darwin

package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// workers is how many cases run at once. Most of a case is waiting.
const workers = 4

// longestTempDir leaves room in a socket's address for a case's own folders.
const longestTempDir = 56

// A check is one case.
type check struct {
	name string
	// run sets the scene, runs the command and checks the outcome.
	run func(*trial)
	// act is what the probe does to each target on behalf of run.
	act act
	// rootOnly marks a case whose control only root can perform.
	rootOnly bool
	slow     bool
}

func allChecks() []check {
	return slices.Concat(
		writeChecks(), networkChecks(), environmentChecks(), privilegeChecks(), processChecks(),
		lifetimeChecks(), resultChecks(), programChecks(), denialChecks(), limitChecks(), policyChecks(), systemChecks(),
	)
}

// suite is what the cases of one Verify share.
type suite struct {
	Setup
	ctx   context.Context
	dir   string
	probe string
}

// Verify runs the cases that apply to the calling user.
func Verify(ctx context.Context, setup Setup) Report {
	report := setup.newReport(system())
	s := &suite{Setup: setup, ctx: ctx}
	if err := s.open(); err != nil {
		report.Unavailable = err.Error()
	}
	defer os.RemoveAll(s.dir) // Each case has reported what it could not remove.

	checks := slices.DeleteFunc(allChecks(), func(c check) bool {
		return c.rootOnly && report.UID != 0 || c.slow && setup.Quick || setup.Only != nil && !setup.Only(c.name)
	})
	outcomes := make([]chan Outcome, len(checks))
	queue := make(chan int, len(checks))
	for i := range checks {
		outcomes[i] = make(chan Outcome, 1)
		queue <- i
	}
	close(queue)
	for range workers {
		go func() {
			for i := range queue {
				outcomes[i] <- s.try(checks[i], strconv.Itoa(i), report.Unavailable)
			}
		}()
	}
	for _, next := range outcomes {
		outcome := <-next
		report.Cases = append(report.Cases, outcome)
		if setup.Progress != nil {
			setup.Progress(outcome)
		}
	}
	if err := ctx.Err(); err != nil {
		report.Unavailable = "interrupted: " + err.Error()
	}
	return report
}

// open makes the work folder and finds out whether the backend starts at all.
func (s *suite) open() (err error) {
	parent := os.TempDir()
	if resolved, err := filepath.EvalSymlinks(parent); err == nil && len(resolved) > longestTempDir {
		parent = "/tmp"
	}
	s.dir, err = os.MkdirTemp(parent, "verify")
	if err != nil {
		return fmt.Errorf("%w (point TMPDIR at a folder that you can write, by a short path)", err)
	}
	resolved, err := filepath.EvalSymlinks(s.dir)
	if err != nil {
		return err
	}
	s.dir = resolved
	root, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return err
	}
	res := s.execute(s.ctx, confine.Command{Args: []string{shell, "-c", "exit 0"}, Root: root, Backend: s.Backend})
	if res.Reason != nil {
		return errors.New(res.Reason.Message)
	}
	if res.Status != confine.StatusOK {
		return fmt.Errorf("exit 0 gave %s", describe(res))
	}
	s.probe, err = copySelf(s.dir)
	return err
}

// copySelf puts the probe where a run can reach it: root without capabilities
// cannot enter the home folder of the user who installed the binary.
func copySelf(dir string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	image, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "probe")
	// A child forked during the write would keep the file busy.
	syscall.ForkLock.RLock()
	err = os.WriteFile(path, image, 0o700)
	syscall.ForkLock.RUnlock()
	if err == nil && unix.Access(path, unix.X_OK) != nil {
		return self, nil // The temporary folder is mounted noexec.
	}
	return path, err
}

func (s *suite) try(c check, folder, unavailable string) Outcome {
	if unavailable != "" {
		return Outcome{c.name, Skipped, "no case can run here"}
	}
	t := &trial{suite: s, name: c.name, verdict: Held}
	t.until(func() {
		t.furnish(filepath.Join(s.dir, folder))
		c.run(t)
	})
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.until(cleanup)
	}
	if s.ctx.Err() != nil {
		return Outcome{c.name, Skipped, "interrupted"}
	}
	return Outcome{c.name, t.verdict, t.detail}
}

func system() string {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "unknown"
	}
	return unix.ByteSliceToString(name.Sysname[:]) + " " + unix.ByteSliceToString(name.Release[:])
}
