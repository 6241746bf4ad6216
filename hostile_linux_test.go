package confine_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// inC compiles the body of a main function. Every program here ends by itself.
func inC(t *testing.T, backend confine.Backend, functions, body string, args ...string) confine.Command {
	root := testenv.TempDir(t)
	source := "#define _GNU_SOURCE\n"
	for name := range strings.FieldsSeq("errno fcntl pthread signal stdio stdlib string time unistd sys/ioctl sys/mman sys/prctl sys/ptrace sys/socket sys/un sys/wait") {
		source += "#include <" + name + ".h>\n"
	}
	compile := exec.Command(testenv.Tool(t, "gcc"), "-w", "-pthread", "-xc", "-o", root+"/program", "-")
	compile.Stdin = strings.NewReader(source + functions + "\nint main(int argc, char **argv) {" + body + "}")
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return confine.Command{Args: append([]string{"./program"}, args...), Root: root, Backend: backend}
}

func reports(res confine.Result, op confine.Op, target string) bool {
	return slices.ContainsFunc(res.Denials, func(d confine.Denial) bool { return d.Op == op && d.Target == target && !d.Tolerated })
}

func TestAnOpenThatAsksForNoAccessReachesNoTerminal(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		master, slave, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer master.Close()
		defer slave.Close()
		rows := func() uint16 {
			size, _ := unix.IoctlGetWinsize(int(master.Fd()), unix.TIOCGWINSZ)
			return size.Row
		}
		cmd := inC(t, backend, "", `struct winsize w = {11, 22}; return ioctl(open(argv[1], O_ACCMODE | O_NOCTTY), TIOCSWINSZ, &w);`, slave.Name())
		if res := confine.Run(t.Context(), cmd); rows() == 11 || res.Status != confine.StatusBlocked {
			t.Errorf("%s, and the terminal has %d rows", res.Status, rows())
		}
		if err := exec.Command(cmd.Root+"/program", slave.Name()).Run(); err != nil || rows() != 11 {
			t.Errorf("unconfined it fails too: %v", err)
		}
	})
}

func timesOutPromptly(t *testing.T, cmd confine.Command) {
	cmd.Limits.Timeout = time.Second
	began := time.Now()
	if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusTimeout || !exists(cmd.Root, "early") || exists(cmd.Root, "late") {
		t.Errorf("%s after %v: %+v", res.Status, time.Since(began), res.Reason)
	}
	if err := exec.Command("flock", "-n", cmd.Root+"/early", "true").Run(); err != nil {
		t.Errorf("a process of the run still holds its lock: %v", err)
	}
}

const holdLock = `flock(creat("early", 0644), 2);`

func TestADebuggerInsideCannotHoldBackTheEnd(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	cmd := inC(t, confine.BackendNamespace, "", `int leader = getpid(); prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		if (!fork() && !ptrace(PTRACE_SEIZE, leader, 0, 0)) { `+holdLock+` sleep(15); creat("late", 0644); } sleep(15);`)
	cmd.Policy.Observe = confine.ObserveOff
	timesOutPromptly(t, cmd)
}

func TestBusyChildrenCannotStarveTheTracer(t *testing.T) {
	const busy = `void busy(void) {
		char name[4000] = ""; for (int i = 0; i < 700; i++) strcat(name, "d/../");
		strcat(name, "closed"); mkdir("d", 0755); close(creat("closed", 0));
		int gate[2]; pipe(gate);
		for (int i = 0; i < 8; i++) if (!fork()) {
			close(gate[1]); read(gate[0], gate, 1);
			for (time_t end = time(0) + 15; time(0) < end;) open(name, O_RDONLY);
			creat("late", 0644); exit(0);
		}
		close(gate[1]); }`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		timesOutPromptly(t, inC(t, backend, busy, holdLock+`busy(); sleep(15);`))
		cmd := inC(t, backend, busy, `busy(); usleep(200000); return close(creat("early", 0644));`)
		if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusOK || exists(cmd.Root, "late") {
			t.Errorf("when the command exits: %s, %v", res.Status, res.Denials)
		}
	})
}

func TestMemoryThatIsHardToSeeStillCounts(t *testing.T) {
	const functions = `int size;
		void *await(void *_) { wait(0); exit(0); }
		void *fill(void *_) { usleep(200000); memset(malloc(size), 1, size); sleep(1); exit(0); }`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for name, body := range map[string]string{
			"after the first threads have exited": `pthread_t t; pthread_create(&t, 0, fork() ? await : fill, 0); pthread_exit(0);`,
			"shared, and left by its writers": `char *p = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
				for (int at = 0; at < size; at += 8 << 20) { if (!fork()) { memset(p + at, 1, 8 << 20); _exit(0); } wait(0); } sleep(1);`,
		} {
			cmd := inC(t, backend, functions, `size = atoi(argv[1]) << 20;`+body, "")
			for _, mebibytes := range []int{16, 256} {
				cmd.Args[1], cmd.Limits.MaxMemory = fmt.Sprint(mebibytes), 64<<20
				if res := confine.Run(t.Context(), cmd); reports(res, confine.OpLimit, "maxMemory") != (mebibytes > 64) || (res.Signal != nil) != (mebibytes > 64) {
					t.Errorf("%d MiB %s: %s, %+v", mebibytes, name, res.Status, res.Usage)
				}
			}
		}
	})
}

func TestNoSpellingOfAPathHidesARefusal(t *testing.T) {
	const deep = `d=$(printf '%0200d/' 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15); mkdir -p $d; ln -s $d a; cd a; mkdir -p $d; ln -s $d b; ln -s "$1" b/c; cd "$ROOT";`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		outside := testenv.TempDir(t)
		for script, target := range map[string]string{
			`: > /proc/self/task/$$/root$1/f`:      outside + "/f",
			`: > /proc/thread-self/root$1/f`:       outside + "/f",
			`: > /proc/thread-self/../../root$1/f`: outside + "/f",
			deep + `: > a/b/c/f`:                   outside + "/f",
		} {
			res := confine.Run(t.Context(), shell(t, backend, "trap 'exit 0' EXIT; "+script, outside))
			if !reports(res, confine.OpWrite, target) || exists(outside, "f") {
				t.Errorf("%.40s: %s, %v", script, res.Status, res.Denials)
			}
		}
	})
}

func TestACommandsOwnLimitsAreNotTheRuns(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := shell(t, backend, `(ulimit -f 1; head -c 5000 /dev/zero > big); (ulimit -n 3; cat big); ulimit -c 0; grep core /proc/self/limits`)
		cmd.Limits.MaxOpenFiles = 100
		var core unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_CORE, &core)
		res := confine.Run(t.Context(), cmd)
		if words := strings.Fields(string(res.Stdout)); res.Status != confine.StatusOK || core.Max > 0 && !slices.Equal(words[4:6], []string{"1", "1"}) {
			t.Errorf("%s, %v, %q", res.Status, res.Denials, res.Stdout)
		}
	})
}

func TestTheCommandCannotLimitItsReaper(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	res := confine.Run(t.Context(), shell(t, confine.BackendNamespace, `prlimit --pid $$ --nofile=9 && ! prlimit --pid 1 --nofile=9`))
	if !reports(res, confine.OpSyscall, "prlimit") || *res.ExitCode != 0 {
		t.Errorf("%s: %s", res.Status, res.Stderr)
	}
}

func TestASignalInterruptsAConnectionThatIsMadeForTheCommand(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := inC(t, backend, `void wake(int _) {}`, `struct sockaddr_un a = {AF_UNIX, "s"}; struct sigaction s = {wake};
			int l = socket(AF_UNIX, SOCK_STREAM, 0); bind(l, &a, sizeof a); listen(l, 0); sigaction(SIGALRM, &s, 0); alarm(1);
			while (!connect(socket(AF_UNIX, SOCK_STREAM, 0), &a, sizeof a)); return errno != EINTR;`)
		cmd.Limits.Timeout = 15 * time.Second
		if res := extended.Run(t.Context(), cmd, engine.Options{Handicap: plan.Handicap{LandlockABI: 4}}); res.Status != confine.StatusOK {
			t.Errorf("%s, %v", res.Status, res.Denials)
		}
	})
}

func TestALocalCloneIsNotBlocked(t *testing.T) {
	git, source := testenv.Tool(t, "git"), testenv.TempDir(t)
	create := exec.Command("sh", "-c", `$0 init -q && $0 -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m a && : > plain`, git)
	create.Dir, create.Env = source, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		res := confine.Run(t.Context(), shell(t, backend, `"$1" clone -q "$2" copy && ! ln "$2/plain" .`, git, source))
		real := slices.DeleteFunc(res.Denials, func(d confine.Denial) bool { return d.Tolerated })
		if *res.ExitCode != 0 || len(real) != 1 || real[0].Target != source+"/plain" {
			t.Errorf("%v: %s", real, res.Stderr)
		}
	})
}
