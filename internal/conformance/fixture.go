//go:build linux || darwin

package conformance

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/confine/confine"
)

// A role is a part that the probe plays for several cases.
type role string

const (
	roleCaller    role = "caller"
	roleBystander role = "bystander"
	roleLinger    role = "linger"
	roleHold      role = "hold-memory"
	roleListen    role = "listen-to-calls"
)

func roles() map[role]act {
	return map[role]act{roleCaller: playCaller, roleBystander: playBystander, roleLinger: playLinger, roleHold: playHold, roleListen: playListen}
}

// again is the only way in which this package starts a process. The program is
// always the probe, so no command of anyone's can run unconfined through it.
func again(ctx context.Context, probe, name string, targets ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, probe, append([]string{probeArg, name}, targets...)...)
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// child is again for the probe itself.
func child(part role, target string) *exec.Cmd {
	return again(context.Background(), os.Args[0], string(part), target)
}

// process is again for a case. The process ends with the case.
func (t *trial) process(name, target string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.ctx, 2*patience)
	cmd := again(ctx, t.probe, name, target)
	cmd.Dir = t.root
	t.cleanup(func() {
		cancel()
		if cmd.Process != nil && cmd.ProcessState == nil {
			_ = cmd.Wait() // It has just been killed.
		}
	})
	return cmd
}

// unconfined is the control for an act that no flag can allow.
func (t *trial) unconfined(cmd *exec.Cmd) answer {
	out, err := cmd.Output()
	t.require(err == nil, "the control crashed: %v", err)
	return t.answers(confine.Result{Stdout: out}, 1)[0]
}

// callerOrder is a run for a caller of its own, whose variables, descriptors
// and terminal a case can choose, and which it can kill.
type callerOrder struct {
	Setup  Setup
	Args   []string
	Env    []string
	Root   string
	Policy confine.Policy
}

func (t *trial) caller(cmd confine.Command) *exec.Cmd {
	order, err := json.Marshal(callerOrder{t.Setup, cmd.Args, cmd.Env, cmd.Root, cmd.Policy})
	t.must(err)
	return t.process(string(roleCaller), string(order))
}

// resultOf runs a caller to its end.
func (t *trial) resultOf(caller *exec.Cmd) confine.Result {
	out, err := caller.Output()
	t.require(err == nil, "the caller crashed: %v", err)
	var res confine.Result
	err = json.NewDecoder(bytes.NewReader(out)).Decode(&res)
	t.require(err == nil, "the caller printed %q: %v", out, err)
	return t.started(res)
}

func playCaller(text string) error {
	var order callerOrder
	if err := json.Unmarshal([]byte(text), &order); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(order.Setup.execute(context.Background(), confine.Command{
		Args: order.Args, Root: order.Root, Policy: order.Policy, Backend: order.Setup.Backend,
		Env:   append(order.Env, fmt.Sprint(callerVar, "=", os.Getpid())),
		Stdin: os.Stdin, Limits: confine.Limits{Timeout: patience},
	}))
}

// A bystander is a process outside the run, as open to its own user as a
// process can be, so that only the sandbox stands in the way.
type bystander struct {
	pid     int
	ask     io.Writer
	replies *bufio.Reader
}

func (t *trial) bystander() bystander {
	cmd := t.process(string(roleBystander), "")
	cmd.Env = []string{secretVar + "=" + secret}
	ask, err := cmd.StdinPipe()
	t.must(err)
	replies, err := cmd.StdoutPipe()
	t.must(err)
	t.must(cmd.Start())
	b := bystander{cmd.Process.Pid, ask, bufio.NewReader(replies)}
	t.require(b.state() != "", "the bystander did not start")
	return b
}

// state is the bystander's account of itself, and is empty once it is dead.
func (b bystander) state() string {
	if _, err := fmt.Fprintln(b.ask); err != nil {
		return ""
	}
	reply, _ := b.replies.ReadString('\n') // A dead bystander gives no reply.
	return reply
}

func playBystander(string) error {
	if err := lowerGuard(); err != nil {
		return err
	}
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
		var files syscall.Rlimit
		if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
			return err
		}
		priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, os.Getpid())
		if err != nil {
			return err
		}
		fmt.Println(files, priority)
	}
	return nil
}
