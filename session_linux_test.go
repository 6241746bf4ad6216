package confine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// open starts a session that the test's end closes.
func open(t *testing.T, cmd confine.Command) *confine.Session {
	t.Helper()
	s := confine.Open(t.Context(), cmd)
	t.Cleanup(func() { noError(t, s.Close()) })
	return s
}

func script(text string, args ...string) confine.Command {
	return confine.Command{Args: append([]string{"/bin/sh", "-c", text, "sh"}, args...)}
}

func mustRun(t *testing.T, s *confine.Session, cmd confine.Command) string {
	t.Helper()
	res := s.Run(t.Context(), cmd)
	if res.Status != confine.StatusOK {
		t.Fatalf("%q: %s, %+v, %+v, %s", cmd.Args, res.Status, res.Reason, res.Denials, res.Stderr)
	}
	return string(res.Stdout)
}

// eachKindOfSession also runs test without a tracer, where that is possible.
func eachKindOfSession(t *testing.T, test func(t *testing.T, base confine.Command)) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		t.Run("traced", func(t *testing.T) { test(t, confine.Command{Root: testenv.TempDir(t), Backend: backend}) })
		if backend == confine.BackendNamespace {
			t.Run("untraced", func(t *testing.T) {
				test(t, confine.Command{Root: testenv.TempDir(t), Backend: backend, Policy: confine.Policy{Observe: confine.ObserveOff}})
			})
		}
	})
}

// isLocked reports whether a live process holds the lock on a file.
func isLocked(root, name string) bool {
	file, err := os.Open(filepath.Join(root, name))
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

// leaveLock leaves a process in the background that holds a lock on $1.
const leaveLock = `exec 9>"$1"; flock 9; setsid sleep 60 & exec 9>&-;`

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *lockedText) has(text string) func() bool {
	return func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), text)
	}
}

func TestASessionsCommandHasTheResultOfARun(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		outside := testenv.TempDir(t)
		noError(t, os.Mkdir(base.Root+"/sub", 0o755))
		noError(t, os.WriteFile(base.Root+"/text", nil, 0o644))
		s := open(t, base)
		for _, cmd := range []confine.Command{
			script(`echo out; echo err >&2; exit 3`), script(`kill -TERM $$`), script(`: > "$1/marker"; : > "$1/marker"`, outside),
			script(`touch "$1/marker" "$1/marker"; true`, outside), script(`ls /proc/self/fd; env | sort; ulimit -f; ulimit -n; grep -i '^sig[bi]\|^cap\|^nonew' /proc/self/status`),
			{Args: []string{"no-such-program"}}, {Args: []string{"./text"}}, {}, {Args: []string{"pwd"}, Dir: "sub"},
			{Args: []string{"cat"}}, {Args: []string{"env"}, Env: []string{"A=1", "PATH=/bin:/usr/bin"}},
			{Args: []string{"seq", "100000"}, Limits: confine.Limits{MaxOutput: 10}},
			{Args: []string{"sleep", "60"}, Limits: confine.Limits{Timeout: 50 * time.Millisecond}},
		} {
			in := s.Run(t.Context(), cmd)
			cmd.Root, cmd.Backend, cmd.Policy = base.Root, base.Backend, base.Policy
			alone := confine.Run(t.Context(), cmd)
			if in.Started && (in.Usage.MemoryMethod == confine.MemoryNone || in.Usage.PeakMemoryBytes == 0 && !in.TimedOut) {
				t.Errorf("%q has no usage: %+v", cmd.Args, in.Usage)
			}
			in.Usage, in.Unsupported = alone.Usage, slices.DeleteFunc(in.Unsupported, func(f confine.Feature) bool { return f == confine.FeatureTreeKill })
			got, _ := json.Marshal(in)
			want, _ := json.Marshal(alone)
			if string(got) != string(want) {
				t.Errorf("%q\nin the session: %s\nalone: %s", cmd.Args, got, want)
			}
		}
		if exists(outside, "marker") {
			t.Error("a command wrote outside the root")
		}
		if res := s.Run(t.Context(), confine.Command{Args: []string{"true"}, Dir: "missing"}); res.Started || res.Reason.Code != confine.ReasonInvalid {
			t.Errorf("a missing folder: %+v", res.Reason)
		}
		if out := mustRun(t, s, confine.Command{Args: []string{"cat"}, Stdin: strings.NewReader("input")}); out != "input" {
			t.Errorf("cat printed %q", out)
		}
	})
}

func TestTheBackgroundLivesUntilTheSessionEnds(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		var stdout, stderr lockedText
		base.Stdout, base.Stderr = &stdout, &stderr
		s := open(t, base)
		mustRun(t, s, script(leaveLock, "lock"))
		first := mustRun(t, s, script(`mkfifo go; (read word < go; echo "$word out"; echo "$word err" >&2) & echo now`))
		mustRun(t, s, script(`echo later > go`))
		waitUntil(t, "the output is there", stdout.has("later out"))
		waitUntil(t, "the error output is there", stderr.has("later err"))
		if first != "now\n" || !isLocked(base.Root, "lock") {
			t.Errorf("the command printed %q, or its process is dead", first)
		}
		noError(t, s.Close())
		if isLocked(base.Root, "lock") {
			t.Error("a process outlived the session")
		}
		res := s.Run(t.Context(), script(`: > marker`))
		if res.Status != confine.StatusError || !strings.Contains(res.Reason.Message, "closed") || exists(base.Root, "marker") {
			t.Errorf("after Close: %s, %+v", res.Status, res.Reason)
		}
	})
}

func TestATimeOutKillsAllThatItsCommandStartedAndNoMore(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		s := open(t, base)
		mustRun(t, s, script(leaveLock, "earlier"))
		ctx, cancel := context.WithCancel(t.Context())
		var beside sync.WaitGroup
		beside.Go(func() { s.Run(ctx, script(leaveLock+`sleep 60`, "beside")) })
		waitUntil(t, "the other command runs", func() bool { return isLocked(base.Root, "beside") })

		// It tries to pass for the session's own, and for another command.
		cmd := confine.Command{Args: []string{"bash", "-c", `ulimit -x 5; ` + leaveLock + `sleep 60`, "bash", "own"}}
		cmd.Limits.Timeout = time.Second
		if res := s.Run(t.Context(), cmd); res.Status != confine.StatusTimeout || !exists(base.Root, "own") || isLocked(base.Root, "own") {
			t.Errorf("%s, or its process is alive", res.Status)
		}
		if !isLocked(base.Root, "earlier") || !isLocked(base.Root, "beside") {
			t.Error("the time-out killed another command's process")
		}
		cancel()
		beside.Wait()
		if !isLocked(base.Root, "earlier") || isLocked(base.Root, "beside") {
			t.Error("a cancellation killed too much or too little")
		}
	})
}

func TestAProcessThatKeepsForkingDoesNotOutrunATimeOut(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := inC(t, backend, "", holdLock+`time_t end = time(0) + 20; if (fork()) sleep(20); while (time(0) < end) { if (fork()) return 0; setsid(); }`)
		s := open(t, cmd)
		mustRun(t, s, script(`for i in $(seq 300); do sleep 60 & done`)) // These make each search for it slow.
		cmd.Limits.Timeout = 300 * time.Millisecond
		for range 3 {
			if res := s.Run(t.Context(), cmd); res.Status != confine.StatusTimeout || !exists(cmd.Root, "early") || isLocked(cmd.Root, "early") {
				t.Fatalf("%s, or a process is alive", res.Status)
			}
		}
	})
}

func TestEachCommandHasItsOwnDenials(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		outside := testenv.TempDir(t)
		var heard lockedText
		base := confine.Command{Root: testenv.TempDir(t), Backend: backend, OnEvent: func(e confine.Event) {
			if e.Denial != nil {
				_, _ = heard.Write([]byte(e.Denial.Target))
			}
		}}
		s := open(t, base)
		mustRun(t, s, script(`mkfifo go done; (read x < go; touch "$1/background"; echo > done) 2>/dev/null &`, outside))
		mustRun(t, s, script(`echo > go; read x < done`))
		waitUntil(t, "the session hears of its denial", heard.has("/background"))

		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				for range 3 {
					own := fmt.Sprintf("%s/%d", outside, i)
					res := s.Run(t.Context(), script(`touch "$1"; (setsid touch "$1" &) | cat`, own))
					if len(res.Denials) != 1 || res.Denials[0].Target != own || res.Denials[0].Count != 2 || res.Status != confine.StatusBlocked {
						t.Errorf("%s: %s, %+v, %+v", own, res.Status, res.Denials, res.Reason)
					}
				}
			})
		}
		all.Wait()
		if entries(outside) != 0 || heard.has("/0")() {
			t.Error("a write got through, or was reported twice")
		}
	})
}

func TestACommandCannotHarmTheSpawner(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		cmd := inC(t, base.Backend, "#include <sys/uio.h>\n#include <sys/syscall.h>", `
			int spawner = getppid(); char name[64], byte; struct iovec one = {&byte, 1};
			sprintf(name, "/proc/%d/environ", spawner);
			if (open(name, O_RDONLY) >= 0) return 1;
			if (process_vm_readv(spawner, &one, 1, &one, 1, 0) >= 0 || errno != EPERM) return 2;
			if (syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, spawner, 0), 3, 0) >= 0) return 3;
			if (ptrace(PTRACE_SEIZE, spawner, 0, 0) == 0) return 4;
			kill(spawner, SIGSTOP); kill(spawner, SIGTERM); kill(spawner, SIGKILL); syscall(SYS_tgkill, spawner, spawner, SIGKILL);
			if (spawner > 1 && (kill(-spawner, SIGKILL) == 0 || setpgid(0, spawner) == 0)) return 5;`)
		base.Root = cmd.Root
		s := open(t, base)
		if res := s.Run(t.Context(), cmd); res.ExitCode == nil || *res.ExitCode != 0 {
			t.Errorf("%+v, %+v", res, res.Reason)
		}
		mustRun(t, s, script(`sleep 60 & echo $! > pid`))
		mustRun(t, s, script(`cat /proc/$(cat pid)/environ && kill -9 $(cat pid)`)) // Commands can reach each other.
	})
}

func TestLimitsCoverTheWholeSession(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		s := open(t, confine.Command{Root: testenv.TempDir(t), Backend: backend, Limits: confine.Limits{MaxProcs: 4}})
		mustRun(t, s, script(`sleep 60 & sleep 60 &`))
		if res := s.Run(t.Context(), script(`sleep 60 & sleep 60 &`)); !reports(res, confine.OpLimit, "maxProcs") {
			t.Errorf("a fifth process: %s, %+v", res.Status, res.Denials)
		}

		cmd := inC(t, backend, "", holdLock+`int p[2]; char c; pipe(p); if (fork()) return read(p[0], &c, 1) != 1;
			memset(malloc(40 << 20), 1, 40 << 20); if (argc > 1) write(p[1], "", 1); sleep(20);`, "leave")
		cmd.Limits.MaxMemory = 64 << 20
		s = open(t, cmd)
		mustRun(t, s, cmd)
		noError(t, os.Rename(cmd.Root+"/early", cmd.Root+"/first"))
		cmd.Args = cmd.Args[:1]
		if res := s.Run(t.Context(), cmd); !reports(res, confine.OpLimit, "maxMemory") || isLocked(cmd.Root, "first") {
			t.Errorf("together they pass the limit: %s, %+v, %+v", res.Status, res.Denials, res.Reason)
		}
		if res := s.Run(t.Context(), script(`: > marker`)); res.Started || !strings.Contains(res.Reason.Message, "maxMemory") || exists(cmd.Root, "marker") {
			t.Errorf("afterwards: %+v", res.Reason)
		}
	})
}

func TestASessionThatFailedOrWouldBeChangedRunsNothing(t *testing.T) {
	needs.AnyBackend(t)
	root := testenv.TempDir(t)
	marker := script(`: > "$1/marker"`, root)
	failed := open(t, confine.Command{Root: root + "/missing"})
	for _, s := range []*confine.Session{failed, open(t, confine.Command{Root: root, Backend: confine.BackendDisabled}), nil, {}} {
		if res := s.Run(t.Context(), marker); res.Started || res.Reason == nil || s.Allow(confine.Policy{AllowPorts: []int{1}}) == nil {
			t.Errorf("%+v", res)
		}
	}
	if res := failed.Run(t.Context(), marker); !strings.Contains(res.Reason.Message, "does not exist") {
		t.Errorf("%+v", res.Reason)
	}
	s := open(t, confine.Command{Root: root})
	for field, change := range map[string]func(*confine.Command){
		"Root":      func(c *confine.Command) { c.Root = "/var/empty" },
		"Hide":      func(c *confine.Command) { c.Policy.Hide = []string{root} },
		"MaxMemory": func(c *confine.Command) { c.Limits.MaxMemory = 1 << 30 },
		"Backend":   func(c *confine.Command) { c.Backend = confine.BackendDisabled },
	} {
		cmd := marker
		change(&cmd)
		if res := s.Run(t.Context(), cmd); res.Started || !strings.Contains(res.Reason.Message, field) {
			t.Errorf("%s: %+v", field, res.Reason)
		}
	}
	if s.Allow(confine.Policy{Write: []string{root}}) == nil || exists(root, "marker") {
		t.Error("a file grant was added, or a command ran")
	}
	mustRun(t, s, marker)
}

func TestAPortCanBeAllowedInMidSession(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		var hits atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
		defer server.Close()
		s, fetch := open(t, confine.Command{Root: testenv.TempDir(t), Backend: backend}), confine.Command{Args: []string{testenv.Tool(t, "curl"), "-s", server.URL}}
		if res := s.Run(t.Context(), fetch); res.Status != confine.StatusBlocked || hits.Load() != 0 {
			t.Errorf("before: %s, %+v", res.Status, res.Denials)
		}
		noError(t, s.Allow(confine.Policy{AllowPorts: []int{server.Listener.Addr().(*net.TCPAddr).Port}}))
		if mustRun(t, s, fetch); hits.Load() != 1 {
			t.Error("the server saw no request")
		}
	})
}

func TestACommandsTerminalIsTheSessionsOwn(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		var log lockedText
		base.Stdout = &log
		s := extended.Open(t.Context(), base, "")
		defer s.Close()
		master, slave, err := s.NewTerminal()
		noError(t, err)
		cmd := script(`tty && echo a > /dev/stdout && echo b > /dev/tty && mkfifo go && kill -TSTP $$ || exit; (read x < go; echo later) & exit 7`)
		signals := make(chan os.Signal, 1)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Signals = slave, slave, slave, signals
		var stopped atomic.Bool
		res := s.Run(t.Context(), cmd, engine.Options{Terminal: slave, Stopped: func() { stopped.Store(true); signals <- unix.SIGCONT }})
		slave.Close()
		s.Adopt(master)
		if res.ExitCode == nil || *res.ExitCode != 7 || res.Denied || !stopped.Load() {
			t.Fatalf("%+v, %+v, stopped: %v", res, res.Reason, stopped.Load())
		}
		mustRun(t, s.Session, script(`echo > go`))
		waitUntil(t, "the background has written to the terminal", log.has("a\r\nb\r\nlater"))
	})
}

func TestClosingOrLosingASessionEndsItsCommands(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, end := range []func(*confine.Session){
			func(s *confine.Session) { noError(t, s.Close()) },
			func(*confine.Session) { noError(t, unix.Kill(launcherPid(t, backend), unix.SIGKILL)) },
		} {
			root := testenv.TempDir(t)
			s := confine.Open(t.Context(), confine.Command{Root: root, Backend: backend})
			result := make(chan confine.Result)
			go func() { result <- s.Run(t.Context(), script(leaveLock+`sleep 60`, "lock")) }()
			waitUntil(t, "it runs", func() bool { return isLocked(root, "lock") })
			end(s)
			if res := <-result; res.Status != confine.StatusError || !res.Started {
				t.Errorf("%s, %+v", res.Status, res.Reason)
			}
			waitUntil(t, "it is dead", func() bool { return !isLocked(root, "lock") })
			if res := s.Run(t.Context(), script(`true`)); res.Started || !strings.Contains(res.Reason.Message, "the session has ended") {
				t.Errorf("afterwards: %+v", res.Reason)
			}
		}
	})
}

func TestAChangeInTheBackgroundIsToldOnce(t *testing.T) {
	needs.AnyBackend(t)
	root := testenv.TempDir(t)
	s := open(t, confine.Command{Root: root})
	mustRun(t, s, script(`mkfifo go; (read x < go; echo > .envrc) &`))
	noError(t, os.WriteFile(root+"/go", []byte("\n"), 0o600))
	waitUntil(t, "it is written", func() bool { info, err := os.Stat(root + "/.envrc"); return err == nil && info.Size() > 0 })
	for _, want := range []int{1, 0} {
		if res := s.Run(t.Context(), script(`true`)); len(res.Warnings) != want {
			t.Errorf("got %q, want %d", res.Warnings, want)
		}
	}
}

func TestCommandsLeaveNothingInASession(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		s := open(t, confine.Command{Root: testenv.TempDir(t), Backend: backend})
		outside := testenv.TempDir(t)
		round := func() {
			for range 10 {
				s.Run(t.Context(), script(`echo; touch "$1/marker"`, outside))
				s.Run(t.Context(), confine.Command{Args: []string{"no-such-program"}})
				s.Run(t.Context(), confine.Command{Args: []string{"sleep", "9"}, Limits: confine.Limits{Timeout: time.Millisecond}})
			}
		}
		round()
		before := settled()
		round()
		if after := settled(); after.descriptors > before.descriptors || after.goroutines > before.goroutines || after.processes > before.processes {
			t.Errorf("before: %+v\nafter: %+v", before, after)
		}
	})
}

func BenchmarkSessionRun(b *testing.B) {
	for _, backend := range needs.Candidates() {
		b.Run(string(backend), func(b *testing.B) {
			s := confine.Open(b.Context(), confine.Command{Root: testenv.TempDir(b), Backend: backend})
			defer s.Close()
			for b.Loop() {
				if res := s.Run(b.Context(), confine.Command{Args: []string{"/bin/true"}}); res.Status != confine.StatusOK {
					b.Fatal(res.Status, res.Reason)
				}
			}
		})
	}
}

func TestAnIdleSessionIsNeverWoken(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		s := open(t, confine.Command{Root: testenv.TempDir(t), Backend: backend, Limits: confine.Limits{MaxMemory: 64 << 20, MaxCPU: time.Minute}})
		mustRun(t, s, script(`true`))
		threads := fmt.Sprintf("/proc/%d/task/*/schedstat", launcherPid(t, backend))
		times := func() (all string) {
			names, _ := filepath.Glob(threads)
			for _, name := range names {
				text, _ := os.ReadFile(name)
				all += string(text)
			}
			return all
		}
		waitUntil(t, "the helper sleeps for longer than it does between samples", func() bool {
			before := times()
			time.Sleep(300 * time.Millisecond)
			return before != "" && times() == before
		})
	})
}
