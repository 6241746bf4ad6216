//go:build unix

package service_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/service/datadir"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/testenv"
)

// patience bounds a wait that should be short, on a machine that may be busy.
const patience = time.Minute

// offlineVar is set in a test that runs again in a network of its own.
const offlineVar = "CONFINE_TEST_OFFLINE"

func TestMain(m *testing.M) {
	// These tests mostly wait for leases and time-outs, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	if testenv.Full && os.Getenv(offlineVar) == "" {
		os.Exit(testenv.MainAlsoAsUser(m))
	}
	m.Run()
}

// alsoAsUser marks a test whose outcome may depend on the user. With the tag
// full, every test runs as both.
func alsoAsUser(t *testing.T) {
	t.Helper()
	if !testenv.Full {
		testenv.AlsoAsUser(t)
	}
}

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		testenv.Skip(t, "it is too slow for -short")
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// machine is a home, a temporary folder and a data folder that processes share.
type machine struct {
	t           testing.TB
	binary, dir string
	// search is the PATH of its processes.
	search string
}

func newMachine(t testing.TB) *machine {
	m := &machine{t, testenv.Command(t, "confined"), testenv.TempDir(t), os.Getenv("PATH")}
	check(t, os.Mkdir(m.path("home"), 0o700))
	check(t, os.Mkdir(m.path("tmp"), 0o700))
	return m
}

func (m *machine) path(name ...string) string { return filepath.Join(m.dir, filepath.Join(name...)) }

func (m *machine) data(name ...string) string {
	return m.path("home", ".local", "state", "confined", filepath.Join(name...))
}

func (m *machine) write(name, text string) string {
	check(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o700))
	check(m.t, os.WriteFile(m.path(name), []byte(text), 0o600))
	return m.path(name)
}

func (m *machine) env() []string {
	return []string{"PATH=" + m.search, "HOME=" + m.path("home"), "TMPDIR=" + m.path("tmp")}
}

// jobFolders lists the folders that jobs have at this moment.
func (m *machine) jobFolders() []string {
	return must(filepath.Glob(m.path("tmp", "confined-*", strings.Repeat("[01]/", 8)+"job")))
}

// process is a running confined.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	stdout bytes.Buffer
	exited chan struct{}
}

func (m *machine) start(args ...string) *process {
	log := must(os.CreateTemp(m.dir, "log"))
	defer log.Close()
	p := &process{t: m.t, cmd: exec.Command(m.binary, args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = m.env(), m.dir, &p.stdout, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(m.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // The tests read the exit code.
		close(p.exited)
	}()
	m.t.Cleanup(func() {
		p.kill()
		if text := p.stderr(); m.t.Failed() {
			m.t.Logf("confined %s:\n%s", strings.Join(args, " "), text[max(0, len(text)-3000):])
		}
	})
	return p
}

func (p *process) stderr() string { return string(must(os.ReadFile(p.log))) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended.
	<-p.exited
}

func (p *process) terminate() { check(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

// interrupt is Ctrl-C, which a terminal sends to the whole process group.
func (p *process) interrupt() { check(p.t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT)) }

func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatal("the process does not end")
	}
	return p.cmd.ProcessState.ExitCode()
}

// await returns the first line of the log that holds text.
func (p *process) await(text string) (found string) {
	p.t.Helper()
	eventually(p.t, "a log line with "+text, func() bool {
		ended := false
		select {
		case <-p.exited:
			ended = true
		default:
		}
		for found = range strings.Lines(p.stderr()) {
			if strings.Contains(found, text) && strings.HasSuffix(found, "\n") {
				return true
			}
		}
		if ended {
			p.t.Fatalf("the process ended without logging %q", text)
		}
		return false
	})
	return found
}

// refuses checks that confined ends at once, with a message that holds cause.
func (m *machine) refuses(cause string, args ...string) {
	m.t.Helper()
	p := m.start(args...)
	if code := p.wait(); code != 125 || !strings.Contains(p.stderr(), cause) {
		m.t.Errorf("confined %v: exit %d, want 125 and %q:\n%s", args, code, cause, p.stderr())
	}
}

func (m *machine) worker(flags ...string) *process {
	m.t.Helper()
	p := m.start(append([]string{"worker"}, flags...)...)
	p.await(`msg="taking jobs"`)
	return p
}

// server is a running "confined serve" and a client of it.
type server struct {
	*process
	URL       string `json:"url"`
	NATS      string `json:"nats"`
	TokenFile string `json:"token-file"`
	token     string
	client    *http.Client
}

func (m *machine) serve(flags ...string) *server {
	m.t.Helper()
	s := &server{client: &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	s.process = m.start(append([]string{"serve", "--log-json", "--listen", "127.0.0.1:0"}, flags...)...)
	check(m.t, json.Unmarshal([]byte(s.await(`"listening"`)), s))
	s.token = strings.TrimSpace(string(must(os.ReadFile(s.TokenFile))))
	return s
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// freeAddress is on loopback, and was free a moment ago.
func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// try sends body as it is if it is a reader, and otherwise as JSON.
func (s *server) try(route string, body any) (int, []byte, error) {
	content, raw := body.(io.Reader)
	if !raw && body != nil {
		content = bytes.NewReader(must(json.Marshal(body)))
	}
	method, path, _ := strings.Cut(route, " ")
	req := must(http.NewRequest(method, s.URL+path, content))
	if s.token != "" {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, text, err
}

// want also holds the answer to the OpenAPI description.
func (s *server) want(code int, route string, body any) []byte {
	s.t.Helper()
	got, text, err := s.try(route, body)
	if err != nil || got != code {
		s.t.Fatalf("%s: %d %.300s, %v; want %d", route, got, text, err, code)
	}
	if err := conforms(route, code, text); err != nil {
		s.t.Errorf("%s: %d is not as described: %v", route, code, err)
	}
	return text
}

func decode[T any](text []byte) (value T) {
	if err := json.Unmarshal(text, &value); err != nil {
		panic(fmt.Errorf("%w in %.300s", err, text))
	}
	return value
}

func shell(script string, args ...string) object {
	return object{"args": append([]string{"sh", "-c", script, "sh"}, args...)}
}

func (s *server) run(request object) confine.Result {
	s.t.Helper()
	return decode[confine.Result](s.want(200, "POST /v1/runs", request))
}

type jobState struct {
	ID, State string
	Result    json.RawMessage
}

func (s *server) submit(request any) string {
	s.t.Helper()
	return decode[jobState](s.want(202, "POST /v1/jobs", request)).ID
}

func (s *server) job(id string) jobState {
	s.t.Helper()
	return decode[jobState](s.want(200, "GET /v1/jobs/"+id, nil))
}

func (s *server) reach(id, state string) (job jobState) {
	s.t.Helper()
	eventually(s.t, "the job to be "+state, func() bool { job = s.job(id); return job.State == state })
	return job
}

func (s *server) result(id string) confine.Result {
	s.t.Helper()
	return decode[confine.Result](s.reach(id, "done").Result)
}

func (s *server) hasMetric(line string) bool {
	return bytes.Contains(s.want(200, "GET /metrics", nil), []byte("\n"+line+"\n"))
}

func wantOutput(t testing.TB, result confine.Result, stdout string) {
	t.Helper()
	if result.Status != confine.StatusOK || string(result.Stdout) != stdout {
		t.Errorf("want ok and %.100q, got %.600s", stdout, must(json.Marshal(result)))
	}
}

// awaitFile returns the path of the file called name, once some job has made it in its root.
func (m *machine) awaitFile(name string) (path string) {
	m.t.Helper()
	eventually(m.t, "a job to make "+name, func() bool {
		for _, folder := range m.jobFolders() {
			// A proof's root is two levels further down.
			for _, root := range append(must(filepath.Glob(folder+"/confine-s*/proof-*/root")), must(filepath.Glob(folder+"/root-*"))...) {
				path = filepath.Join(root, name)
				if _, err := os.Lstat(path); err == nil {
					return true
				}
			}
		}
		return false
	})
	return path
}

func (m *machine) dial(s *server) *nats.Conn {
	remote := broker.Remote{URL: s.NATS, Token: must(datadir.ReadToken(m.data("nats-token")))}
	conn := must(broker.Dial(remote, slog.New(slog.DiscardHandler)))
	m.t.Cleanup(conn.Close)
	return conn
}

func (m *machine) openQueue(s *server) *queue.Queue {
	return must(queue.Open(m.t.Context(), m.dial(s)))
}
