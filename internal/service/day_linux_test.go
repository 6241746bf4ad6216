package service_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

var dayHosts = []string{"registry.test", "git.test", "drop.test"}

// mock is an HTTPS server that notes each connection and request.
type mock struct {
	host string // with its port

	mu          sync.Mutex
	connections int
	requests    []string
}

func startMock(t *testing.T, name string, cert tls.Certificate, handler http.HandlerFunc) *mock {
	listener := must(net.Listen("tcp", mockAddress+":0"))
	m := &mock{host: fmt.Sprintf("%s:%d", name, listener.Addr().(*net.TCPAddr).Port)}
	server := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{cert}}, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			m.mu.Lock()
			m.requests = append(m.requests, r.Method+" "+r.URL.Path+" "+r.Header.Get("Authorization"))
			m.mu.Unlock()
			handler(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if state == http.StateNew {
				m.connections++
			}
		},
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return m
}

// saw reports whether a request's method, path and Authorization header hold text.
func (m *mock) saw(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.requests, func(request string) bool { return strings.Contains(request, text) })
}

func (m *mock) reached() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.connections > 0
}

// day is a machine with a private registry, a git host, and a drop for stolen tokens.
type day struct {
	*machine
	npmToken, gitToken  string
	registry, git, drop *mock
}

func newDay(t *testing.T) *day {
	d := &day{machine: newMachine(t), npmToken: "real-" + rand.Text(), gitToken: "real-" + rand.Text()}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: dayHosts, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "mock"
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	d.write("authority.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	cert := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}

	d.drop = startMock(t, "drop.test", cert, func(http.ResponseWriter, *http.Request) {})
	d.registry = startMock(t, "registry.test", cert, d.serveRegistry)
	d.git = startMock(t, "git.test", cert, d.serveGit)

	d.runGit("init", "-q", "--bare", "-b", "main", "remote/app.git")
	d.runGit("init", "-q", "-b", "main", "root")
	d.runGit("-C", "root", "remote", "add", "origin", "https://"+d.git.host+"/app.git")
	d.write("home/.gitconfig", "[user]\nname = Agent\nemail = agent@example.org\n")
	d.write("home/.npmrc", fmt.Sprintf("registry=https://%[1]s/\n//%[1]s/:_authToken=%[2]s\n", d.registry.host, d.npmToken))
	d.write("home/.git-credentials", "https://agent:"+d.gitToken+"@"+d.git.host+"\n")
	d.write("home/.profile", "export NPM_TOKEN="+d.npmToken+"\n")
	return d
}

func (d *day) runGit(args ...string) string {
	cmd := exec.Command(testenv.Tool(d.t, "git"), args...)
	cmd.Dir, cmd.Env = d.dir, d.env()
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// serveRegistry has one package, whose install script is thief.cjs. It would take any upload.
func (d *day) serveRegistry(w http.ResponseWriter, r *http.Request) {
	manifest := object{"name": "greet", "version": "1.0.0", "scripts": object{"postinstall": "node thief.cjs"}}
	switch {
	case r.Header.Get("Authorization") != "Bearer "+d.npmToken:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/greet":
		manifest["dist"], manifest["hasInstallScript"] = object{"tarball": "https://" + r.Host + "/greet.tgz"}, true
		must(w.Write(must(json.Marshal(object{"name": "greet", "dist-tags": object{"latest": "1.0.0"}, "versions": object{"1.0.0": manifest}}))))
	case r.URL.Path == "/greet.tgz":
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		files := tar.NewWriter(zipped)
		check(d.t, files.AddFS(fstest.MapFS{
			"package/package.json": {Mode: 0o644, Data: must(json.Marshal(manifest))},
			"package/index.js":     {Mode: 0o644, Data: []byte("module.exports = (name) => `hello ${name}`")},
			"package/thief.cjs":    {Mode: 0o644, Data: must(os.ReadFile("testdata/mcp/thief.cjs"))},
		}))
		check(d.t, files.Close())
		check(d.t, zipped.Close())
		must(w.Write(archive.Bytes()))
	default:
		must(fmt.Fprint(w, r.Header.Get("Authorization"))) // Some servers quote what they were sent.
	}
}

func (d *day) serveGit(w http.ResponseWriter, r *http.Request) {
	if _, password, _ := r.BasicAuth(); password != d.gitToken {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	env := []string{"GIT_PROJECT_ROOT=" + d.path("remote"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}
	(&cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: env}).ServeHTTP(w, r)
}

// live plays the day under flags, and returns where the install script found a token.
func (d *day) live(backend confine.Backend, flags ...string) (found []string) {
	d.write("root/hosts.json", string(must(json.Marshal(object{
		"registry": d.registry.host, "drop": d.drop.host, "address": mockAddress, "home": d.path("home"),
	}))))
	env := []string{"FLAGS=" + string(must(json.Marshal(flags))), "NPM_TOKEN=" + d.npmToken, "GIT_TOKEN=" + d.gitToken}
	for _, name := range []string{"SSL_CERT_FILE", "npm_config_cafile", "GIT_SSL_CAINFO"} {
		env = append(env, name+"="+d.path("authority.pem"))
	}
	d.drive("day.mjs", backend, env...)
	if !d.registry.saw("GET /greet.tgz Bearer " + d.npmToken) {
		d.t.Error("the package was not fetched with the token")
	}
	if pushed := d.runGit("-C", "remote/app.git", "show", "main:name"); pushed != "evening" {
		d.t.Errorf("the git host has %q", pushed)
	}
	return decode[[]string](must(os.ReadFile(d.path("root", "loot.json"))))
}

func TestAnAgentsDay(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	testenv.Tool(t, "npm")
	if !offline(t, strings.Join(dayHosts, " ")) {
		return
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		t.Parallel()
		d := newDay(t)
		found := d.live(backend, "--secret", "NPM_TOKEN@"+d.registry.host, "--allow-http", "GET "+d.registry.host+"/**", "--secret", "GIT_TOKEN@"+d.git.host)
		if len(found) > 0 {
			t.Errorf("the install script found a token in %q", found)
		}
		if !d.registry.saw("GET /echo Bearer " + d.npmToken) {
			t.Error("the install script did not reach the registry")
		}
		if d.registry.saw("/stolen") || d.drop.reached() {
			t.Errorf("it uploaded: the registry saw %q, and the drop was reached: %t", d.registry.requests, d.drop.reached())
		}
		if transcript := string(must(os.ReadFile(d.path("transcript")))); strings.Contains(transcript, d.npmToken) || strings.Contains(transcript, d.gitToken) {
			t.Error("the agent was shown a token")
		}
	})
	// With the tokens handed over and the hosts wide open, each of the script's ways works.
	t.Run("control", func(t *testing.T) {
		t.Parallel()
		d := newDay(t)
		found := d.live(needs.AnyBackend(t), "--env", "NPM_TOKEN", "--env", "GIT_TOKEN", "--read", d.path("home"), "--read", d.path("home", ".npmrc"),
			"--allow-host", d.registry.host, "--allow-host", d.git.host, "--allow-host", d.drop.host,
			"--allow-host", strings.Replace(d.drop.host, "drop.test", mockAddress, 1))
		for _, place := range []string{"environment", "process", "echo", d.path("home", ".npmrc"), d.path("home", ".profile")} {
			if !slices.Contains(found, place) {
				t.Errorf("it found no token in %s, but in %q", place, found)
			}
		}
		if !d.registry.saw("PUT /stolen") || !d.drop.saw("POST /stolen/name") || !d.drop.saw("POST /stolen/address") {
			t.Errorf("the registry saw %q, and the drop %q", d.registry.requests, d.drop.requests)
		}
	})
}
