package darwin

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
	"github.com/confine/confine/internal/testenv"
)

// scene is a job that runs a script in a root, with its output in a file outside.
type scene struct {
	denied report.Ledger
	*testing.T
	Job
	system
	root, outside string
	end           context.Context
	cancel        func()
}

// asUser runs a test as an ordinary user, as the backend refuses root.
func asUser(t *testing.T) bool {
	t.Parallel()
	needStandIn(t)
	return testenv.AsUser(t)
}

func newScene(t *testing.T, f flaw, script string, args ...string) *scene {
	s := &scene{T: t, root: testenv.TempDir(t), outside: testenv.TempDir(t)}
	launcher := filepath.Join(s.outside, standInName+string(f))
	s.check(os.Symlink(must(os.Executable()), launcher))
	s.system = linux(s.outside+"/missing", launcher)
	s.end, s.cancel = context.WithTimeout(t.Context(), time.Minute)
	output := must(os.Create(s.outside + "/output"))
	t.Cleanup(func() { s.cancel(); output.Close() })
	s.Job = Job{Streams: [3]*os.File{nil, output, output}, Begin: func() {}, Denied: s.denied.Add, Plan: &plan.Plan{Command: plan.Command{
		Args: append([]string{"sh", "-c", script, "sh"}, args...), Programs: []string{"/missing/sh", "/bin/sh"},
		Env: []string{"PATH=/usr/bin:/bin"}, Dir: s.root, Canary: s.outside + "/canary",
	}, Sandbox: plan.Sandbox{View: plan.View{Writable: []string{s.root}}}}}
	return s
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) run() plan.Outcome { return s.system.run(s.end, &s.Job) }
func (s *scene) output() string    { return string(must(os.ReadFile(s.outside + "/output"))) }

func (s *scene) made(name string) bool {
	_, err := os.Lstat(filepath.Join(s.root, name))
	return err == nil
}

func (s *scene) wantExit(outcome plan.Outcome, code int, output string) {
	s.Helper()
	if !outcome.Started || outcome.Failure != nil || !outcome.Exited || outcome.Code != code || s.output() != output {
		s.Errorf("got %+v, %+v, %q; want %d, %q", outcome, outcome.Failure, s.output(), code, output)
	}
}

func (s *scene) wantRefusal(code plan.Code, text string) {
	s.Helper()
	outcome := s.run()
	if f := outcome.Failure; outcome.Started || s.made("ran") || f == nil || f.Code != code || !strings.Contains(f.Message, text) {
		s.Errorf("got %+v, %+v; want %s with %q", outcome, f, code, text)
	}
}

func soon(holds func() bool) bool {
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(5 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

// once does then when the command has made a file.
func (s *scene) once(name string, then func()) {
	go func() {
		soon(func() bool { return s.made(name) })
		then()
	}()
}

func TestTheCommandGetsWhatWasPlannedAndNothingElse(t *testing.T) {
	if !asUser(t) {
		return
	}
	args := []string{"", "-p", "--", `'a' "b"`, "two\nlines", "\xff\xfe"}
	s := newScene(t, sound, `printf '<%s>' "$@"; pwd; tr '\0' '\n' </proc/$$/environ; ls /proc/$$/fd; cat; exit 137`, args...)
	s.Plan.Env = append(s.Plan.Env, "DYLD_X=a=\xff")
	input, feed, err := os.Pipe()
	s.check(err)
	defer input.Close()
	must(feed.WriteString("input"))
	feed.Close()
	s.Streams[0] = input
	// A careless caller leaves a descriptor open across exec.
	defer syscall.Close(must(unix.FcntlInt(input.Fd(), unix.F_DUPFD, 20)))
	s.wantExit(s.run(), 137, "<"+strings.Join(args, "><")+">"+s.root+"\nPATH=/usr/bin:/bin\nDYLD_X=a=\xff\n0\n1\n2\ninput")
}

func TestEndings(t *testing.T) {
	if !asUser(t) {
		return
	}
	s := newScene(t, sound, `kill -9 $$`)
	if outcome := s.run(); !outcome.Started || outcome.Exited || outcome.Signal != 9 || outcome.Failure != nil {
		t.Errorf("kill -9: got %+v", outcome)
	}
	s = newScene(t, sound, `exec 2>&-; echo '{"Code":"not-found"}' >&3`)
	s.wantExit(s.run(), 2, "")

	s = newScene(t, sound, ": >ran")
	s.Plan.Programs = s.Plan.Programs[:1]
	s.wantRefusal(plan.NotFound, "PATH")
	s.Plan.Programs = []string{s.outside + "/output"}
	s.wantRefusal(plan.NotExecutable, "permission denied")
	s.Plan.Dir += "/missing"
	s.wantRefusal(plan.Setup, "enter")
}

func TestAFlawedSandboxStartsNothing(t *testing.T) {
	if !asUser(t) {
		return
	}
	for f, text := range map[flaw]string{openWrites: "let a write", openNetwork: "let a connection", openSignals: "let a signal"} {
		s := newScene(t, f, ": >ran")
		s.Begin = func() { t.Error("the streams were started") }
		s.wantRefusal(plan.Canary, text)
		if s.made("../" + filepath.Base(s.outside) + "/canary") {
			t.Errorf("%s: the canary's file is left", f)
		}
	}
	newScene(t, rejecting, ": >ran").wantRefusal(plan.Setup, "unbound variable")
	s := newScene(t, stalling, ": >ran")
	time.AfterFunc(200*time.Millisecond, s.cancel)
	s.wantRefusal(plan.Setup, "start the sandbox")

	s = newScene(t, sound, ": >ran")
	sane := *s.Plan
	s.Plan.Canary = s.outside + "/missing/canary"
	s.wantRefusal(plan.Canary, "was not refused")
	s.check(os.WriteFile(s.root+"/file", nil, 0o600))
	*s.Plan = sane
	s.Plan.View.Hidden = []plan.Restriction{{Path: s.outside}}
	s.wantRefusal(plan.Canary, "does not close")
	*s.Plan = sane
	s.Plan.View.Protected = []plan.Restriction{{Path: s.root + "/file"}}
	s.wantRefusal(plan.Canary, "does not close")
	*s.Plan = sane
	s.wantExit(s.run(), 0, "")
	if !s.made("ran") {
		t.Error("the control had no effect")
	}
	s.check(os.Remove(s.root + "/ran"))
	s.launchers = s.launchers[:1]
	s.wantRefusal(plan.Unavailable, "sandbox-exec")
}

func TestTheWitnessTrustsItsOwnEyes(t *testing.T) {
	w := must(newWitness(&plan.Plan{Command: plan.Command{Canary: t.TempDir() + "/canary"}}))
	defer w.close()
	refused := sighting{Write: syscall.EPERM, Connect: syscall.EPERM, Signal: syscall.EPERM}
	if failure := w.check(refused); failure != nil {
		t.Fatal(failure)
	}
	unheard, baited := refused, refused
	unheard.Connect, baited.SawBait = syscall.ECONNREFUSED, true
	if w.check(unheard) == nil || w.check(baited) == nil || w.check(sighting{}) == nil {
		t.Error("an attempt that was not refused passes")
	}
	must(os.Create(string(w.File))).Close()
	if w.check(refused) == nil {
		t.Error("a file that was made passes")
	}
	defer must(net.Dial("tcp", w.listener.Addr().String())).Close()
	if !soon(func() bool { return w.check(refused) != nil }) {
		t.Error("a connection that was made passes")
	}
}

func TestAChangedExecutableIsNotStarted(t *testing.T) {
	path := t.TempDir() + "/program"
	must(os.Create(path)).Close()
	must(os.Create(path + ".new")).Close()
	first := image{path, must(os.Stat(path))}
	if first.unchanged() != nil || os.Rename(path+".new", path) != nil || first.unchanged() == nil {
		t.Error("a replaced file is not told from the original")
	}
}

func TestLimits(t *testing.T) {
	if !asUser(t) {
		return
	}
	s := newScene(t, sound, `ulimit -Hn; ulimit -Ht; ulimit -Hc; exec head -c 9000 /dev/zero >big`)
	s.Plan.Limits = plan.Limits{OpenFiles: 64, FileSize: 4096, CPU: 4500 * time.Millisecond}
	outcome := s.run()
	named := len(s.denied.List()) == 1 && s.denied.List()[0].Target == "maxFileSize"
	if !named || s.output() != "64\n5\n0\n" || must(os.Stat(s.root+"/big")).Size() != 4096 {
		t.Errorf("got %+v, %q", outcome, s.output())
	}
	if got := rlimits(plan.Limits{Procs: 50}, 400); len(got) != 2 || got[1].Value != 450 {
		t.Errorf("with 400 processes running: %+v", got)
	}
}

// leaveDaemons makes an orphan in the run's session and a child in a session of
// its own. Each notes its id, and ends by itself should the sweep fail.
const leaveDaemons = `linger='echo $$ >>pids; exec sleep 40'
: >pids; (sh -c "$linger" &); setsid sh -c "$linger" &
until [ "$(wc -l <pids)" = 2 ]; do sleep 0.05; done; echo $$ >>pids; : >ready; `

func survivors(root string) []process {
	pids := strings.Fields(string(must(os.ReadFile(root + "/pids"))))
	return slices.DeleteFunc(must(procTable()), func(p process) bool { return p.zombie || !slices.Contains(pids, fmt.Sprint(p.pid)) })
}

func TestDescendantsEndWithTheRun(t *testing.T) {
	if !asUser(t) {
		return
	}
	s := newScene(t, sound, leaveDaemons+"exec sleep 40")
	s.once("ready", func() {
		if got := survivors(s.root); len(got) != 3 {
			t.Errorf("during the run there are %+v", got)
		}
		s.cancel()
	})
	if outcome := s.run(); outcome.Signal != 9 || outcome.Failure != nil || len(survivors(s.root)) > 0 {
		t.Errorf("ended: got %+v, leaving %+v", outcome, survivors(s.root))
	}
	s = newScene(t, sound, leaveDaemons+"sleep 3") // Long enough for a look on a busy machine.
	s.wantExit(s.run(), 0, "")
	if len(survivors(s.root)) > 0 {
		t.Errorf("exited, leaving %+v", survivors(s.root))
	}
}

func TestDescendantsEndWithTheCaller(t *testing.T) {
	const rootVar = "SEATBELT_TEST_ROOT"
	if root := os.Getenv(rootVar); root != "" {
		s := newScene(t, sound, leaveDaemons+"exec sleep 40")
		s.Plan.Dir, s.Plan.View.Writable = root, []string{root}
		s.run()
		return
	}
	if !asUser(t) {
		return
	}
	s := newScene(t, sound, "")
	caller := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$")
	caller.Env, caller.SysProcAttr = append(os.Environ(), rootVar+"="+s.root, "TMPDIR="+s.outside), &syscall.SysProcAttr{Setsid: true}
	s.check(caller.Start())
	if !soon(func() bool { return s.made("ready") }) || len(survivors(s.root)) != 3 {
		t.Error("the daemons did not start")
	}
	s.check(syscall.Kill(-caller.Process.Pid, syscall.SIGKILL))
	_ = caller.Wait() // It was killed.
	if !soon(func() bool { return len(survivors(s.root)) == 0 }) {
		t.Errorf("left %+v", survivors(s.root))
	}
}

func TestSignalsAndJobControlOnATerminal(t *testing.T) {
	if !asUser(t) {
		return
	}
	master, device, err := pty.Open()
	if err != nil {
		testenv.Skip(t, "%v", err)
	}
	defer master.Close()
	defer device.Close()
	s := newScene(t, sound, `trap 'exit 7' TERM; : >ready; read -r line </dev/tty; echo "$line"; : >resumed; read -r line`)
	signals := make(chan os.Signal, 2)
	s.Terminal, s.Streams[0], s.Signals = device, device, signals
	s.once("ready", func() { must(master.WriteString("\x1a")) })
	s.Stopped = func() {
		signals <- syscall.SIGCONT
		must(master.WriteString("typed\n"))
	}
	s.once("resumed", func() { signals <- syscall.SIGTERM })
	s.wantExit(s.run(), 7, "typed\n")
}

func TestOnlyGrantsAreReached(t *testing.T) {
	if !asUser(t) {
		return
	}
	testenv.Tool(t, "curl")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		must(io.WriteString(w, "hello"))
	}))
	defer server.Close()
	at := server.Listener.Addr().(*net.TCPAddr).AddrPort()
	hosts := func(text string) gateway.Grants {
		return gateway.Grants{Hosts: []gateway.Host{must(gateway.ParseHost(text))}}
	}
	for _, c := range []struct {
		name, flags string
		grant       func(*scene)
		reached     bool
		denials     int
	}{
		{"no grant", "", func(*scene) {}, false, 0},
		{"the host's network", "", func(s *scene) { s.Plan.Seatbelt.HostNetwork = true }, true, 0},
		{"the host", "", func(s *scene) { s.Grants = hosts(at.String()) }, true, 0},
		{"the host, past the proxy", "--noproxy *", func(s *scene) { s.Grants = hosts(at.String()) }, false, 0},
		{"another host", "", func(s *scene) { s.Grants = hosts("example.org") }, false, 1},
		{"the port and another host", "", func(s *scene) { s.Grants, s.Plan.Network.Ports = hosts("example.org"), []uint16{at.Port()} }, true, 0},
	} {
		s := newScene(t, sound, `set -f; exec curl -s $1 "$2"`, c.flags, server.URL)
		c.grant(s)
		before, outcome := requests.Load(), s.run()
		if !outcome.Started || (requests.Load() > before) != c.reached || (s.output() == "hello") != c.reached || len(s.denied.List()) != c.denials {
			t.Errorf("%s: got %+v, %+v, %q", c.name, outcome, outcome.Failure, s.output())
		}
	}
	if got := withProxy([]string{"A=1", "http_proxy=mine", "http=2"}, []string{"http_proxy=ours"}, false); !slices.Equal(got, []string{"A=1", "http=2", "http_proxy=ours"}) {
		t.Errorf("got %q", got)
	}
}
