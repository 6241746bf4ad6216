//go:build amd64 || arm64

package confine_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// ticking starts a 2 kHz timer whose handler does not restart calls.
const ticking = `#include <sys/resource.h>
	#include <sys/stat.h>
	#include <sys/time.h>
	void tick(int _) {}
	void ticks(void) {
		sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, 0);
		setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
	}`

func TestASignalMakesNoCallFailAndLosesNoDenial(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		outside := testenv.TempDir(t) + "/file"
		res := confine.Run(t.Context(), inC(t, backend, ticking, `ticks(); int interrupted = 0;
			for (int i = 0; i < 5000; i++) {
				int fd = open(i % 2 ? "file" : "/dev/null", O_CREAT | O_WRONLY, 0644);
				interrupted += fd < 0;
				interrupted += chmod("program", 0755) != 0;
				close(fd);
				if (i % 10 == 0) interrupted += creat(argv[1], 0644) >= 0 || errno != EROFS && errno != EACCES;
			}
			printf("%d", interrupted);`, outside))
		want := confine.Denial{Op: confine.OpWrite, Target: outside, Count: 500}
		if len(res.Denials) != 1 || res.Denials[0].Target != want.Target || res.Denials[0].Count != want.Count || string(res.Stdout) != "0" {
			t.Errorf("%s calls failed, and the denials are %v", res.Stdout, res.Denials)
		}
	})
}

func TestASignalStillInterruptsAnOpenThatWaits(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := inC(t, backend, ticking, `mkfifo("fifo", 0600); ticks();
			return open("fifo", O_RDONLY) != -1 || errno != EINTR || open("fifo", O_WRONLY) != -1 || errno != EINTR;`)
		cmd.Limits.Timeout = 20e9
		if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusOK {
			t.Errorf("%s, %v", res.Status, res.Denials)
		}
	})
}

// The listener summons a thread with SIGSTOP, which must not be confused with the program's own.
func TestJobControlIsUntouchedByDenials(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		res := confine.Run(t.Context(), inC(t, backend, "", `int child = fork(), status, stops = 0;
			for (int i = 0; !child; i++) { if (i == 50) exit(0); creat(argv[1], 0644); raise(SIGSTOP); creat(argv[1], 0644); }
			while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status)) { stops++; kill(child, SIGCONT); }
			printf("%d", stops);`, testenv.TempDir(t)+"/file"))
		if string(res.Stdout) != "50" || len(res.Denials) != 1 || res.Denials[0].Count != 100 {
			t.Errorf("it stopped %s times, and the denials are %v", res.Stdout, res.Denials)
		}
	})
}

func TestAHarmlessCallWaitsOnceAndAnExactOneTwice(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		// A tracer's stop always counts. Waiting for the listener may end before it has begun.
		cmd := inC(t, backend, ticking, `struct rusage before, after; getrusage(RUSAGE_SELF, &before);
			for (int i = 0; i < 1000; i++) close(open("program", O_RDONLY));
			getrusage(RUSAGE_SELF, &after); printf("%d", after.ru_nvcsw - before.ru_nvcsw > 1500);`)
		for _, c := range []struct {
			policy confine.Policy
			twice  bool
		}{
			{confine.Policy{}, runtime.GOARCH != "amd64"},
			{confine.Policy{Observe: confine.ObserveExact}, true},
			{confine.Policy{Strict: true}, true},
		} {
			cmd.Policy = c.policy
			if res := confine.Run(t.Context(), cmd); (string(res.Stdout) == "1") != c.twice || res.Status != confine.StatusOK {
				t.Errorf("%+v: %s, %q", c.policy, res.Status, res.Stdout)
			}
		}
	})
}

func TestTheCommandNeverHoldsTheListener(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		res := confine.Run(t.Context(), shell(t, backend, `ls -l /proc/$$/fd/`))
		if res.Status != confine.StatusOK || !strings.Contains(string(res.Stdout), "/dev/null") || strings.Contains(string(res.Stdout), "seccomp") {
			t.Errorf("%s: %s", res.Status, res.Stdout)
		}
	})
}

// Each way of naming a file takes another path through the test for harmless calls.
func TestEveryWayToAHiddenFileIsADenial(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		outside := testenv.TempDir(t)
		confine.Run(t.Context(), confine.Command{Args: []string{"sh", "-c", "mkdir a b; : >a/open; : >a/hidden; : >b/file; ln -s hidden a/link"}, Root: outside})
		for way, target := range map[string]string{
			`openat(a, "hidden", O_RDONLY | O_NOFOLLOW)`: "/a/hidden",
			`openat(a, "link", O_RDONLY)`:                "/a/hidden",
			`openat(a, "../a/./hidden", O_RDONLY)`:       "/a/hidden",
			`fchdir(a), open("hidden", O_RDONLY)`:        "/a/hidden",
			`fchdir(a), open("../b/file", O_RDONLY)`:     "/b/file",
			`openat(top, "b", O_RDONLY | O_DIRECTORY)`:   "/b",
			`openat(a, "open", O_RDONLY)`:                "",
		} {
			body := fmt.Sprintf(`int top = open(argv[1], O_PATH), a = openat(top, "a", O_PATH); return (%s) < 0;`, way)
			cmd := inC(t, backend, "", body, outside)
			cmd.Policy.Hide = []string{outside + "/a/hidden", outside + "/b"}
			res := confine.Run(t.Context(), cmd)
			if target == "" && res.Status != confine.StatusOK || target != "" && !reports(res, confine.OpRead, outside+target) {
				t.Errorf("%s: %s, %v", way, res.Status, res.Denials)
			}
		}
	})
}

// The private folder around it is writable, so only the list of mounts tells.
func TestWritingToAReadGrantInAPrivateTmpIsADenial(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	t.Setenv("TMPDIR", "/tmp")
	shown := testenv.TempDir(t)
	if err := os.Mkdir(shown+"/granted", 0o755); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]confine.Status{"/file": confine.StatusBlocked, "/granted/file": confine.StatusOK} {
		cmd := shell(t, confine.BackendNamespace, `: >"$1"`, shown+name)
		cmd.Policy = confine.Policy{PrivateTmp: true, Read: []string{shown}, Write: []string{shown + "/granted"}}
		if res := confine.Run(t.Context(), cmd); res.Status != want || exists(shown, name) != (want == confine.StatusOK) {
			t.Errorf("%s: %s, %v", name, res.Status, res.Denials)
		}
	}
}
