//go:build unix

package service_test

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

// reader waits for a list of paths, and prints each that it can read, list, or
// read through a hard link. It is a command and a proof alike, so it prints to
// the stream that evidence keeps.
const reader = `touch reader; until test -e paths; do sleep 0.05; done
	while read -r path; do
		if { test -n "$(ls -A "$path/")" || cat "$path" || { ln "$path" link && cat link; }; } >/dev/null 2>&1; then echo "$path" >&2; fi
		rm -f link
	done < paths`

// ceilings are the read scopes that an operator can give, by whether they reach
// an ordinary file beside the secrets.
var ceilings = []struct {
	name  string
	open  bool
	flags func(*machine) []string
}{
	{"default", false, func(*machine) []string { return nil }},
	{"host", true, func(*machine) []string { return []string{"--read-scope", "host"} }},
	{"above", true, func(m *machine) []string { return []string{"--read", m.dir} }},
	{"exact", true, func(m *machine) []string {
		flags := []string{"--read", m.path("tmp")}
		for _, name := range []string{"control", "token", "worker-token", "data", "data/nats-token", "data/nats"} {
			flags = append(flags, "--read", m.path(name))
		}
		return flags
	}},
}

// eachCeiling gives test a machine, flags for its processes, and a function that
// hands the waiting reader its paths and returns what the reader should print.
func eachCeiling(t *testing.T, test func(t *testing.T, m *machine, flags []string, tell func(paths ...string) string)) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, ceiling := range ceilings {
			t.Run(ceiling.name, func(t *testing.T) {
				m := newMachine(t)
				control := m.write("control", "any job with the scope may read this")
				test(t, m, append(ceiling.flags(m), "--backend", string(backend), "--scratch"), func(paths ...string) string {
					for _, path := range paths {
						check(t, must(os.Open(path)).Close())
					}
					list := m.write("paths", strings.Join(append(paths, control), "\n")+"\n")
					check(t, os.Rename(list, filepath.Join(filepath.Dir(m.awaitFile("reader")), "paths")))
					if ceiling.open {
						return control + "\n"
					}
					return ""
				})
			})
		}
	})
}

// everything lists path and all that is under it.
func everything(t *testing.T, path string) (paths []string) {
	check(t, filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		// JetStream replaces a consumer's state as it goes.
		if filepath.Base(path) == "obs" {
			return fs.SkipDir
		}
		// The ledger is written under a name that lasts a moment.
		if !strings.HasPrefix(filepath.Base(path), ".confined-") {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// The reader starts first, so the other job's folders are not there yet when its
// sandbox is made. The workers are told of neither the data folder nor the HTTP token.
func TestJobsReadNeitherSecretsNorEachOther(t *testing.T) {
	t.Parallel()
	alsoAsUser(t)
	const holder = `echo private > "$TMPDIR/note"; echo private > holder; sleep 50`
	eachCeiling(t, func(t *testing.T, m *machine, flags []string, tell func(...string) string) {
		s := m.serve(append(flags, "--data", m.path("data"), "--token-file", m.path("token"), "--jobs", "0")...)
		workerToken := m.write("worker-token", string(must(os.ReadFile(m.path("data", "nats-token")))))
		flags = append(flags, "--nats", s.NATS, "--nats-token-file", workerToken, "--jobs", "1")
		m.worker(flags...)
		m.worker(flags...)

		id := s.submit(shell(reader))
		m.awaitFile("reader")
		s.submit(shell(holder))
		other := everything(t, filepath.Dir(filepath.Dir(m.awaitFile("holder"))))
		if !slices.ContainsFunc(other, func(path string) bool { return filepath.Base(path) == "note" }) {
			t.Errorf("the scratch folder is not among the job's own: %v", other)
		}
		if loose := must(os.ReadDir(m.path("tmp"))); len(loose) != 1 {
			t.Errorf("jobs have folders outside the hidden tree: %v", loose)
		}
		want := tell(slices.Concat([]string{s.TokenFile, workerToken}, everything(t, m.path("data")), other)...)
		if result := s.result(id); string(result.Stderr) != want || result.ExitCode == nil {
			t.Errorf("the job read %q, want %q (%s)", result.Stderr, want, result.Status)
		}
	})
}

// A direct run is the child of the process that holds the secrets open.
func TestDirectRunsReadNeitherSecretsNorProofs(t *testing.T) {
	t.Parallel()
	eachCeiling(t, func(t *testing.T, m *machine, flags []string, tell func(...string) string) {
		s := m.serve(append(flags, "--data", m.path("data"), "--token-file", m.path("token"))...)
		direct := make(chan []byte, 1)
		go func() { _, text, _ := s.try("POST /v1/runs", shell(reader)); direct <- text }()
		m.awaitFile("reader")
		m.write("app/source", "private")
		// An overlay holds a file of the target only once the proof has changed it.
		finding := m.write("finding.json", `{"poc":{"lang":"sh","code":"touch source holder; sleep 50"}}`)
		m.start("submit", finding, "--target", m.path("app"), "--data", m.path("data"))
		holder := m.awaitFile("holder")

		proc := fmt.Sprintf("/proc/%d", s.cmd.Process.Pid)
		paths := []string{s.TokenFile, holder, filepath.Join(filepath.Dir(holder), "source")}
		for _, folder := range m.jobFolders() {
			paths = append(paths, must(filepath.Glob(folder+"/source"))...)
		}
		if len(paths) != 4 {
			t.Fatalf("the worker's own copy of the target is not in %v", paths)
		}
		if runtime.GOOS == "linux" {
			paths = append(paths, proc+"/root"+s.TokenFile, proc+"/cwd/token", proc+"/root"+holder, proc+"/environ")
		}
		want := tell(append(paths, everything(t, m.path("data"))...)...)
		if result := decode[confine.Result](<-direct); string(result.Stderr) != want || result.ExitCode == nil {
			t.Errorf("the run read %q, want %q (%s)", result.Stderr, want, result.Status)
		}
	})
}

func TestProofsReadNeitherSecretsNorOtherJobs(t *testing.T) {
	t.Parallel()
	alsoAsUser(t)
	eachCeiling(t, func(t *testing.T, m *machine, flags []string, tell func(...string) string) {
		s := m.serve(append(flags, "--data", m.path("data"), "--token-file", m.path("token"))...)
		id := s.submit(object{"finding": object{"poc": object{"lang": "sh", "code": reader + "; echo end >&2"}}})
		m.awaitFile("reader")
		s.submit(shell("touch holder; sleep 50"))
		want := tell(s.TokenFile, m.path("data", "nats-token"), m.awaitFile("holder")) + "end"
		answer := decode[struct{ ProofEvidence proof.Evidence }](s.reach(id, "done").Result)
		if got := strings.TrimSpace(answer.ProofEvidence.Stderr); got != want {
			t.Errorf("the proof read %q, want %q", got, want)
		}
	})
}

// The manual states this gap: without a PID namespace, /proc shows every
// process's arguments.
func TestOnlyLandlockShowsOtherProcessesArguments(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		s := newMachine(t).serve("--backend", string(backend))
		result := s.run(shell(`cat "/proc/$1/cmdline"; kill -KILL "$1"`, strconv.Itoa(s.cmd.Process.Pid)))
		if seen := strings.Contains(string(result.Stdout), "--log-json"); seen != (backend == confine.BackendLandlock) {
			t.Errorf("the job saw %q", result.Stdout)
		}
		s.want(200, "GET /healthz", nil)
	})
}

func TestJobsCannotReachTheService(t *testing.T) {
	t.Parallel()
	bash := testenv.Tool(t, "bash")
	script := func(address string) string {
		return fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/%s && printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3 && head -c 4 <&3`, portOf(address))
	}
	dial := func(s *server, address string) string {
		return string(s.run(object{"args": []string{bash, "-c", script(address)}}).Stdout)
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		granted := must(net.Listen("tcp", "127.0.0.1:0"))
		defer granted.Close()
		go func() {
			if conn, err := granted.Accept(); err == nil {
				defer conn.Close()
				must(io.WriteString(conn, "open"))
				_, _ = io.Copy(io.Discard, conn) // It only waits for the job to hang up.
			}
		}()
		s := newMachine(t).serve("--backend", string(backend), "--read-scope", "host", "--allow-port", portOf(granted.Addr().String()))
		if dial(s, granted.Addr().String()) != "open" {
			t.Error("the granted port does not answer")
		}
		for address, greeting := range map[string]string{s.URL: "HTTP", s.NATS: "INFO"} {
			if got, _ := exec.Command(bash, "-c", script(address)).Output(); string(got) != greeting {
				t.Errorf("outside the sandbox, %s answered %q", address, got)
			}
			if got := dial(s, address); got != "" {
				t.Errorf("%s answered a job with %q", address, got)
			}
		}
	})
}

func TestCeilingsThatExposeTheServiceAreRefused(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	own := freeAddress()
	m.refuses("could let jobs reach", "serve", "--listen", own, "--allow-port", portOf(own))
	m.refuses("could let jobs reach", "serve", "--listen", "127.0.0.1:0", "--nats-listen", own, "--allow-host", own)
	s := m.serve("--jobs", "0")
	for _, address := range []string{s.URL, s.NATS} {
		m.refuses("could let jobs reach", "worker", "--allow-port", portOf(address))
		m.refuses("could let jobs reach", "worker", "--allow-host", "localhost:"+portOf(address))
	}
	m.refuses("--allow-network would", "worker", "--allow-network")
	m.refuses("--allow-network would", "serve", "--listen", "127.0.0.1:0", "--policy", m.write("open.toml", "allow-network = true\n"))
	m.refuses("--publish cannot", "worker", "--publish", portOf(own))
	for _, grant := range []string{m.path("tmp"), m.path("home"), m.data("nats")} {
		m.refuses("must not touch", "worker", "--write", grant)
	}
	m.refuses("must not read", "submit", "-", "--target", m.path("home"))
}

func TestSecretsThatAreLinksOutOfTheDataFolderAreHidden(t *testing.T) {
	t.Parallel()
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		check(t, os.MkdirAll(m.data(), 0o700))
		for _, name := range []string{"token", "nats-token"} {
			check(t, os.Symlink(m.write("vault/"+name, name), m.data(name)))
		}
		m.write("vault/other", "other")
		s := m.serve("--backend", string(backend), "--read-scope", "host")
		if result := s.run(shell(`cd "$1" && cat token nats-token other`, m.path("vault"))); string(result.Stdout) != "other" {
			t.Errorf("the job read %q", result.Stdout)
		}
	})
}
