//go:build linux

package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// TestRegistries runs each transcript in testdata/registries on both backends.
// In them, "run" is "confine run" on that backend, and the project lies in the home folder.
func TestRegistries(t *testing.T) {
	binary := testenv.BinaryWithProxy(t)
	home, _ := os.UserHomeDir() // Without a home there is no rustup to find.
	for _, backend := range []confine.Backend{confine.BackendNamespace, confine.BackendLandlock} {
		t.Run(string(backend), func(t *testing.T) {
			needs.Backend(t, backend)
			testscript.Run(t, testscript.Params{
				Dir: "testdata/registries",
				Setup: func(env *testscript.Env) error {
					env.Setenv("PATH", filepath.Dir(binary)+string(filepath.ListSeparator)+os.Getenv("PATH"))
					env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
					env.Setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup")))
					env.Values[testKey{}] = env.T()
					env.Cd = filepath.Join(env.WorkDir, "home/app")
					return os.MkdirAll(env.Cd, 0o755)
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"need": need, "registry": registry, "write": writeLines,
					"run": func(ts *testscript.TestScript, negated bool, args []string) {
						err := ts.Exec("confine", append([]string{"run", "--backend", string(backend), "--timeout", "2m"}, args...)...)
						if (err != nil) != negated {
							ts.Fatalf("the run ended with %v", err)
						}
					},
				},
			})
		})
	}
}

// writeLines writes a file whose lines may hold variables: write FILE LINE...
func writeLines(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	ts.Check(os.WriteFile(path, []byte(strings.Join(args[1:], "\n")+"\n"), 0o600))
}

// registry serves a package named dep over TLS, to each package manager, at $URL
// and $PORT. Below $URL/private it wants the token dummy-token. $CA is its
// authority's certificate, in a hidden folder and in one file with its key.
func registry(ts *testscript.TestScript, _ bool, _ []string) {
	issue := func(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		ts.Check(err)
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, cmp.Or(signer, key))
		ts.Check(err)
		return der, key
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "company"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	authority, authorityKey := issue(template, template, nil)
	parent, err := x509.ParseCertificate(authority)
	ts.Check(err)
	leaf, leafKey := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "registry"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, parent, authorityKey)
	key, err := x509.MarshalPKCS8PrivateKey(authorityKey)
	ts.Check(err)
	ts.Setenv("CA", ts.Getenv("HOME")+"/.pki/company.pem")
	writeLines(ts, false, []string{
		ts.Getenv("CA"),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})

	server := httptest.NewUnstartedServer(nil)
	address := "https://" + server.Listener.Addr().String()
	files := packages(ts, address)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, private := strings.CutPrefix(r.URL.Path, "/private")
		_, password, _ := r.BasicAuth()
		switch content, found := files[path]; {
		case private && password != "dummy-token" && !strings.HasSuffix(r.Header.Get("Authorization"), "dummy-token"):
			w.Header().Set("WWW-Authenticate", `Basic realm="company"`)
			w.WriteHeader(http.StatusUnauthorized)
		case found:
			_, _ = io.WriteString(w, content) // The client reports a short answer.
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: leafKey}}}
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Setenv("URL", address)
	ts.Setenv("PORT", strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
}

// packages returns the registry's files by their paths.
func packages(ts *testscript.TestScript, address string) map[string]string {
	tarball := func(files map[string]string) string {
		var out bytes.Buffer
		compressed := gzip.NewWriter(&out)
		archive := tar.NewWriter(compressed)
		for name, content := range files {
			ts.Check(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
			_, err := io.WriteString(archive, content)
			ts.Check(err)
		}
		ts.Check(archive.Close())
		ts.Check(compressed.Close())
		return out.String()
	}
	zipped := func(files map[string]string) string {
		var out bytes.Buffer
		archive := zip.NewWriter(&out)
		for name, content := range files {
			file, err := archive.Create(name)
			ts.Check(err)
			_, err = io.WriteString(file, content)
			ts.Check(err)
		}
		ts.Check(archive.Close())
		return out.String()
	}
	crate := tarball(map[string]string{"dep-1.0.0/Cargo.toml": "[package]\nname = 'dep'\nversion = '1.0.0'\n", "dep-1.0.0/src/lib.rs": ""})
	module := tarball(map[string]string{"package/package.json": `{"name": "dep", "version": "1.0.0"}`, "package/index.js": "module.exports = 42"})
	digest := sha1.Sum([]byte(module))
	return map[string]string{
		"/hello": "hello\n",

		"/npm/dep": `{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"},
			"versions": {"1.0.0": {"name": "dep", "version": "1.0.0", "dist": {"shasum": "` + hex.EncodeToString(digest[:]) + `",
			"tarball": "` + address + `/npm/dep/-/dep-1.0.0.tgz"}}}}`,
		"/npm/dep/-/dep-1.0.0.tgz": module,

		"/pip/dep/": `<!DOCTYPE html><html><a href="/dep-1.0-py3-none-any.whl">dep</a></html>`,
		"/dep-1.0-py3-none-any.whl": zipped(map[string]string{
			"dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
			"dep-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		}),

		"/cargo/config.json": `{"dl": "` + address + `/{crate}.crate"}`,
		"/cargo/3/d/dep":     fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
		"/dep.crate":         crate,

		"/go/example.org/dep/@v/list": "v1.0.0\n", "/go/example.org/dep/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/go/example.org/dep/@v/v1.0.0.mod": "module example.org/dep\n",

		"/dep.git/info/refs": strings.Repeat("1", 40) + "\trefs/heads/main\n", "/dep.git/HEAD": "ref: refs/heads/main\n",
	}
}
