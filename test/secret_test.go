//go:build linux

package test

import (
	"bufio"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	_ "github.com/confine/confine/secrets"
)

const dummyToken = "dummy-token-0123456789"

// tokenServer answers a request that has the token with the token, or with ?size= bytes.
// It returns its address, and a file with its certificate.
func tokenServer(t *testing.T) (host, authority string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != dummyToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		size, _ := strconv.Atoi(r.FormValue("size")) // Without one it is zero.
		if size == 0 {
			fmt.Fprint(w, r.Proto, " ", dummyToken)
		}
		for block := strings.Repeat("dummy data, ", 1<<13)[:1<<16]; size > 0; size -= len(block) {
			_, _ = io.WriteString(w, block) // The client counts what it gets.
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	authority = filepath.Join(testenv.TempDir(t), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644); err != nil {
		t.Fatal(err)
	}
	return server.Listener.Addr().String(), authority
}

// withSecret is everywhere, with confined installed and the token in the caller's environment.
func withSecret(t *testing.T, test func(p project, host string)) {
	testenv.Tool(t, "curl")
	testenv.BinaryWithProxy(t) // Built now, for the run as a user.
	everywhere(t, func(p project) {
		host, authority := tokenServer(p.T)
		p.binary = testenv.BinaryWithProxy(p.T)
		p.env = []string{"PATH=/usr/bin:/bin", "HOME=" + testenv.TempDir(p.T), "TOKEN=" + dummyToken, "SSL_CERT_FILE=" + authority}
		test(p, host)
	})
}

// A heldRun is a shell that has run a script, and waits for a line.
type heldRun struct {
	supervisor *os.Process
	proxy      int
	in         io.Writer
	out        *bufio.Reader
}

func (p project) hold(host, script string) heldRun {
	cmd := p.confined("--root", ".", "--secret", "TOKEN@"+host, "--", "sh", "-c", "echo; "+script)
	in, err := cmd.StdinPipe()
	p.must(err)
	out, err := cmd.StdoutPipe()
	p.must(err)
	p.must(cmd.Start())
	p.Cleanup(func() {
		in.Close()
		_ = cmd.Wait() // Some tests kill it.
	})
	run := heldRun{supervisor: cmd.Process, in: in, out: bufio.NewReader(out)}
	_, err = run.out.ReadString('\n')
	p.must(err)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", cmd.Process.Pid)) // The pattern is good.
	for _, list := range lists {
		children, _ := os.ReadFile(list) // A thread may have ended.
		for _, child := range strings.Fields(string(children)) {
			if args, _ := os.ReadFile("/proc/" + child + "/cmdline"); strings.HasPrefix(string(args), "confine-proxy-") {
				run.proxy, _ = strconv.Atoi(child)
			}
		}
	}
	if run.proxy == 0 {
		p.Fatal("the supervisor has no proxy")
	}
	return run
}

func TestTheProxyShowsNoValueAndDiesWithConfine(t *testing.T) {
	withSecret(t, func(p project, host string) {
		run := p.hold(host, `read pids; for pid in $$ $pids; do cat /proc/$pid/environ /proc/$pid/cmdline | tr '\0\n' '  '; done 2>&1; echo END; read _`)
		fmt.Fprintln(run.in, run.supervisor.Pid, run.proxy)
		var seen string
		for !strings.HasSuffix(seen, "END\n") {
			line, err := run.out.ReadString('\n')
			p.must(err)
			seen += line
		}
		own, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", run.proxy)) // Only root can read it.
		if !strings.Contains(seen, "TOKEN=confine_") || strings.Contains(seen, dummyToken) || len(own) > 0 {
			p.Errorf("the run read %q, and the proxy has %q", seen, own)
		}

		proxy, err := unix.PidfdOpen(run.proxy, 0)
		p.must(err)
		defer unix.Close(proxy)
		p.must(unix.PidfdSendSignal(proxy, unix.SIGSTOP, nil, 0))
		p.must(run.supervisor.Kill())
		for start := time.Now(); ; {
			if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(proxy), Events: unix.POLLIN}}, 100); n == 1 {
				break
			} else if time.Since(start) > 10*time.Second {
				p.must(unix.PidfdSendSignal(proxy, unix.SIGKILL, nil, 0))
				p.Fatal("the proxy outlives confine")
			}
		}
	})
}

func TestWithoutATrustworthyProxyNothingRuns(t *testing.T) {
	withSecret(t, func(p project, host string) {
		dir := testenv.TempDir(p.T)
		p.plain("cp", p.binary, dir)
		p.binary = filepath.Join(dir, "confine")
		p.env = append(p.env, "PATH="+p.dir+":/usr/bin:/bin")
		planted := "#!/bin/sh\ntouch " + p.dir + "/planted\n"
		p.must(os.Chmod(p.write(p.dir+"/confined", planted), 0o755))
		refused := func(why string, flags ...string) {
			p.Helper()
			res := p.run(append(flags, "--secret", "TOKEN@"+host, "--", "touch", "ran")...)
			if res.Reason == nil || !strings.Contains(res.Reason.Message, why) || exists(p.dir, "ran") {
				p.Errorf("want %q: %s", why, show(res))
			}
		}
		refused("there is none")
		p.plain("cp", "confined", dir)
		refused("the run could replace", "--write", dir)
		if exists(p.dir, "planted") {
			p.Error("a planted program ran")
		}
		refused("did not answer")
	})
}

func TestAnAuthorityThatARunCouldPlantVouchesForNoHost(t *testing.T) {
	withSecret(t, func(p project, host string) {
		ask := func() string {
			return string(p.run("--secret", "TOKEN@"+host, "--", "sh", "-c", `curl -sS -H "X-Key: $TOKEN" https://$0/`, host).Stdout)
		}
		if got := ask(); !strings.Contains(got, "HTTP/2.0 confine_") {
			p.Fatalf("with the authority outside the root: %q", got)
		}
		last, folder := len(p.env)-1, testenv.TempDir(p.T)
		p.plain("cp", strings.TrimPrefix(p.env[last], "SSL_CERT_FILE="), "ca.pem")
		p.must(os.Symlink(p.dir+"/ca.pem", folder+"/link.pem"))
		for _, variable := range []string{"SSL_CERT_FILE=" + p.dir + "/ca.pem", "SSL_CERT_DIR=" + folder} {
			p.env[last] = variable
			if got := ask(); !strings.Contains(got, "nothing was sent to the host") || !strings.Contains(got, `.pem" does not count, because the run could change it`) {
				p.Errorf("with %s: %q", variable, got)
			}
		}
		p.env[last] = "SSL_CERT_FILE=" + p.dir + "/missing.pem"
		if got := ask(); !strings.Contains(got, "unknown authority") || strings.Contains(got, "does not count") {
			p.Errorf("with no file to leave out: %q", got)
		}
	})
}

func TestASessionsCommandCannotBeGivenAValue(t *testing.T) {
	const short = "pw12345"
	t.Setenv("TOKEN", dummyToken)
	t.Setenv("SHORT", short)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		s := confine.Open(t.Context(), confine.Command{
			Root: testenv.TempDir(t), Backend: backend, Policy: confine.Policy{Secrets: []string{"TOKEN@localhost:1", "SHORT@localhost:1"}},
		})
		defer s.Close()
		res := s.Run(t.Context(), confine.Command{
			Args: []string{"sh", "-c", "echo $SHORT $TOKEN $COPY"},
			Env:  []string{"SHORT=" + short, "TOKEN=renewed-" + dummyToken[:9], "COPY=" + dummyToken},
		})
		if words := strings.Fields(string(res.Stdout)); len(words) != 3 || strings.Count(string(res.Stdout), "confine_") != 3 {
			t.Error(string(show(res)))
		}
		if res := s.Run(t.Context(), confine.Command{Args: []string{"echo", dummyToken}}); res.Started {
			t.Error(string(show(res)))
		}
	})
}

func TestTheLibraryNeedsNoSecondProgram(t *testing.T) {
	testenv.Tool(t, "curl")
	host, authority := tokenServer(t)
	t.Setenv("TOKEN", dummyToken)
	t.Setenv("SSL_CERT_FILE", authority)
	for _, backend := range []confine.Backend{confine.BackendNamespace, confine.BackendLandlock} {
		needs.Backend(t, backend)
		res := confine.Run(t.Context(), confine.Command{
			Args: []string{"sh", "-c", `cat ~/rc; for path in a b; do curl -sS -H "X-Key: $TOKEN" https://$0/$path; done`, host},
			Root: testenv.TempDir(t), Backend: backend,
			Policy: confine.Policy{
				Secrets: []string{"TOKEN@" + host}, AllowHTTP: []string{"GET " + host + "/a"},
				Scratch: true, HomeFiles: map[string]string{"rc": dummyToken},
			},
		})
		out := string(res.Stdout)
		if !strings.Contains(out, "HTTP/2.0 confine_") || strings.Contains(out, dummyToken) || len(res.Denials) != 1 || res.Denials[0].Target != host+"/b (GET)" {
			t.Error(string(show(res)))
		}
	}
}
