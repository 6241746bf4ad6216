//go:build linux || darwin

package darwin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
)

// Job is a plan and its connections to the caller.
type Job struct {
	Plan   *plan.Plan
	Grants gateway.Grants
	// Streams are the command's standard ones. A nil one is /dev/null.
	Streams [3]*os.File
	// Terminal and Stopped are as in engine.Options.
	Terminal *os.File
	Stopped  func()
	Signals  <-chan os.Signal
	// Begin is called just before the command starts.
	Begin func()
	// Denied gets each denial as it happens.
	Denied func(plan.Denial)
}

// supervisor is the caller's side of one run.
type supervisor struct {
	system
	*Job
	end           context.Context
	keeper, child channel
	// complaints is the standard error of the keeper, sandbox-exec and the child.
	complaints *os.File
	// command is the process id of the child, once known.
	command int
}

func (s system) run(end context.Context, job *Job) plan.Outcome {
	p := job.Plan
	env, ports, closeProxy := p.Env, p.Network.Ports, func() {}
	if len(job.Grants.Hosts) > 0 {
		proxy, err := gateway.StartProxy(job.Grants, job.Denied)
		if err != nil {
			return plan.Outcome{Failure: plan.Fail(plan.Setup, "open the run's network: %v", err)}
		}
		env, ports, closeProxy = withProxy(env, proxy.Env(), len(ports) > 0), slices.Concat(ports, []uint16{proxy.Port()}), proxy.Close
	}
	outcome := (&supervisor{system: s, Job: job, end: end}).supervise(env, ports)
	closeProxy()
	if denial, hit := limitHit(p.Limits, syscall.Signal(outcome.Signal)); hit {
		job.Denied(denial)
	}
	return outcome
}

// withProxy lays the proxy's variables over env. Granted ports are reached without it.
func withProxy(env, proxy []string, portsGranted bool) []string {
	if portsGranted {
		proxy = append(proxy, "NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1")
	}
	replaced := func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.ContainsFunc(proxy, func(set string) bool { return strings.HasPrefix(set, name+"=") })
	}
	return append(slices.DeleteFunc(slices.Clone(env), replaced), proxy...)
}

func (v *supervisor) supervise(env []string, ports []uint16) plan.Outcome {
	defer func() {
		for _, file := range []*os.File{v.keeper.File, v.child.File, v.complaints} {
			file.Close() // A keeper that is still there takes this for the caller's death.
		}
	}()
	if failure := v.launch(ports); failure != nil {
		return plan.Outcome{Failure: failure}
	}
	defer context.AfterFunc(v.end, v.kill)()
	failure := v.admit(env)
	if failure != nil {
		v.kill()
	} else {
		over := make(chan struct{})
		defer close(over)
		go v.passSignals(over)
	}
	outcome := v.await()
	outcome.Started, outcome.Failure = failure == nil, cmp.Or(failure, outcome.Failure)
	return outcome
}

// launch starts the keeper, and has it start the sandbox.
func (v *supervisor) launch(ports []uint16) *plan.Failure {
	launcher, err := v.launcher()
	if err != nil {
		return plan.Fail(plan.Unavailable, "find sandbox-exec: %v", err)
	}
	self, err := ownImage()
	if err == nil {
		err = self.unchanged()
	}
	if err == nil {
		err = v.startKeeper(self.path)
	}
	if err != nil {
		return plan.Fail(plan.Setup, "start the keeper: %v", err)
	}
	args := append([]string{launcher}, launchArgs(v.Plan, self.path, ports)...)
	// A keeper that stalls must not hold up the deadline.
	defer context.AfterFunc(v.end, func() { _ = v.keeper.SetWriteDeadline(time.Now()) })()
	if err := v.keeper.send(launch{textsOf(args), v.Terminal != nil}); err != nil {
		return v.lost(err)
	}
	return nil
}

func (v *supervisor) startKeeper(executable string) error {
	files := make([]*os.File, terminalFD+1)
	var errs [4]error
	files[0], errs[0] = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	v.complaints, files[2], errs[1] = os.Pipe()
	v.child, files[childFD], errs[2] = newChannel()
	v.keeper, files[keeperFD], errs[3] = newChannel()
	for _, file := range files {
		defer file.Close()
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	files[1], files[terminalFD] = files[0], cmp.Or(v.Terminal, files[0])
	for i, stream := range v.Streams {
		files[stdinFD+i] = cmp.Or(stream, files[0])
	}
	keeper, err := os.StartProcess(executable, []string{"confine-keeper", keeperArg}, &os.ProcAttr{
		Dir: "/", Env: []string{bait}, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: v.Terminal != nil, Ctty: terminalFD},
	})
	if err == nil {
		go func() { _, _ = keeper.Wait() }() // Only to reap it.
	}
	return err
}

// admit checks the canary and gives the word to start. A failure means that the command never began.
func (v *supervisor) admit(env []string) *plan.Failure {
	p := v.Plan
	w, err := newWitness(p)
	if err != nil {
		return plan.Fail(plan.Setup, "listen for the canary: %v", err)
	}
	defer w.close()
	var seen sighting
	err = v.child.send(entry{textsOf(p.Args), textsOf(env), textsOf(p.Programs), []byte(p.Dir), w.canary})
	if err == nil {
		err = v.child.receive(&seen)
	}
	if err != nil {
		return v.lost(err)
	}
	if failure := w.check(seen); failure != nil {
		return failure
	}
	// The sweep needs the table, so a run does not start without it.
	table, err := v.processes()
	err = cmp.Or(err, context.Cause(v.end))
	if err != nil {
		return plan.Fail(plan.Setup, "prepare to end the run: %v", err)
	}
	running := len(slices.DeleteFunc(table, func(p process) bool { return p.uid != os.Getuid() || p.pid == seen.Pid }))

	v.command = seen.Pid
	v.Begin()
	// From here on the command may have begun, unless the child itself says otherwise.
	var failure *plan.Failure
	if v.child.send(rlimits(p.Limits, running)) != nil || v.child.receive(&failure) != nil {
		return nil
	}
	return failure
}

// lost explains a party that went away during set-up, in its own words if it left any.
func (v *supervisor) lost(err error) *plan.Failure {
	_ = v.complaints.SetReadDeadline(time.Now().Add(250 * time.Millisecond)) // It fails only on a closed pipe.
	said, _ := io.ReadAll(io.LimitReader(v.complaints, 1024))                // The deadline is no error.
	return plan.Fail(plan.Setup, "start the sandbox: %q", cmp.Or(strings.TrimSpace(string(said)), err.Error()))
}

func (v *supervisor) kill() {
	// These fail only if the run is over already.
	_ = v.child.SetDeadline(time.Now())
	_ = v.keeper.SetDeadline(time.Now().Add(killPatience + time.Second))
	_ = v.keeper.send(syscall.SIGKILL)
}

func (v *supervisor) await() plan.Outcome {
	for {
		var n notice
		switch err := v.keeper.receive(&n); {
		case err != nil:
			if v.command > 1 {
				_ = syscall.Kill(-v.command, syscall.SIGKILL) // The group is all that is known here.
			}
			return plan.Outcome{Failure: plan.Fail(plan.Internal, "lost the keeper during the run: %v", err)}
		case !n.Stopped:
			return n.Outcome
		case v.Stopped != nil:
			v.Stopped()
		}
	}
}

func (v *supervisor) passSignals(over <-chan struct{}) {
	for open := true; open; {
		var received os.Signal
		select {
		case received, open = <-v.Signals:
		case <-over:
			return
		}
		if signal, ok := received.(syscall.Signal); ok {
			_ = v.keeper.send(signal) // If the keeper is gone, await finds that.
		}
	}
}
