//go:build linux

package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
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

func TestMain(m *testing.M) { os.Exit(testenv.MainAlsoAsUser(m)) }

// TestTranscripts runs each file in testdata. A transcript has a made-up home
// in $WORK/home and an empty folder in $WORK/root.
func TestTranscripts(t *testing.T) {
	binary := testenv.Binary(t)
	home, _ := os.UserHomeDir() // Without a home there is no rustup to find.
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(filepath.ListSeparator)+os.Getenv("PATH"))
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup")))
			env.Values[testKey{}] = env.T()
			return errors.Join(os.MkdirAll(filepath.Join(env.WorkDir, "home"), 0o755), os.MkdirAll(filepath.Join(env.WorkDir, "root"), 0o755))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"need": need, "status": status, "json": jsonField, "await": await, "digest": digest, "serve": serve,
		},
	})
}

type testKey struct{}

// need skips the transcript unless the host has each backend, tool or absolute path.
func need(ts *testscript.TestScript, _ bool, names []string) {
	t := ts.Value(testKey{}).(testing.TB)
	for _, name := range names {
		switch {
		case name == "backend":
			needs.AnyBackend(t)
		case name == "namespace" || name == "landlock":
			needs.Backend(t, confine.Backend(name))
		case name == "time":
			testenv.Long(t, "it runs a compiler")
		case filepath.IsAbs(name):
			if _, err := os.Stat(name); err != nil {
				testenv.Skip(t, "%v", err)
			}
		default:
			if _, err := exec.LookPath(name); err != nil && os.Geteuid() == testenv.User {
				testenv.Skip(t, "uid %d cannot reach %s", testenv.User, name)
			}
			testenv.Tool(t, name)
		}
	}
}

// status is exec for a command that must end with one exit status: status N PROGRAM ARG...
func status(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// jsonField checks values in a file that is one JSON value: json FILE a.0.b=VALUE...
func jsonField(ts *testscript.TestScript, _ bool, args []string) {
	var whole any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &whole))
	for _, check := range args[1:] {
		path, want, _ := strings.Cut(check, "=")
		value := whole
		for step := range strings.SplitSeq(path, ".") {
			found := false
			switch node := value.(type) {
			case map[string]any:
				value, found = node[step]
			case []any:
				if i, err := strconv.Atoi(step); err == nil && i < len(node) {
					value, found = node[i], true
				}
			}
			if !found {
				ts.Fatalf("there is no %s", path)
			}
		}
		got, isText := value.(string)
		if !isText {
			data, err := json.Marshal(value)
			ts.Check(err)
			got = string(data)
		}
		if got != want {
			ts.Fatalf("%s is %.300q, want %q", path, got, want)
		}
	}
}

// await waits for a file to appear.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(ts.MkAbs(args[0])); err == nil {
			return
		}
	}
	ts.Fatalf("%s did not appear", args[0])
}

// serve offers a folder over HTTP on the loopback, at $PORT, until the transcript ends.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs(args[0]))))
	ts.Defer(server.Close)
	ts.Setenv("PORT", strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
}

// digest prints the names, modes, times and contents under each folder.
func digest(ts *testscript.TestScript, _ bool, dirs []string) {
	var out bytes.Buffer
	for _, dir := range dirs {
		ts.Check(filepath.Walk(ts.MkAbs(dir), func(path string, info fs.FileInfo, err error) error {
			var data []byte
			if err == nil && info.Mode().IsRegular() {
				data, err = os.ReadFile(path)
			}
			if err == nil {
				fmt.Fprintf(&out, "%s %v %v %.8x\n", path, info.Mode(), info.ModTime().UnixNano(), sha256.Sum256(data))
			}
			return err
		}))
	}
	_, err := ts.Stdout().Write(out.Bytes())
	ts.Check(err)
}
