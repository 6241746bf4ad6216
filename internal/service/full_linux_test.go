package service_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// smallDisk is a tmpfs that only this test's mount namespace has.
type smallDisk struct {
	t    *testing.T
	path string
}

// ownMounts runs a top-level test again in a mount namespace of its own. The
// caller must return unless it reports true.
func ownMounts(t *testing.T) bool {
	t.Helper()
	const variable = "CONFINE_TEST_OWN_MOUNTS"
	if os.Getenv(variable) != "" {
		return true
	}
	flags := []string{"--mount"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	unshare := testenv.Tool(t, "unshare")
	if out, err := exec.Command(unshare, append(flags, "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "namespace", "there is no mount namespace: %v: %s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), unshare, append(flags, must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), variable+"=1", offlineVar+"=1", "CONFINE_TEST_BINARIES="+filepath.Dir(testenv.Command(t, "confined")))
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("%v\n| %s", err, bytes.ReplaceAll(out, []byte("\n"), []byte("\n| ")))
	}
	return false
}

func mountSmallDisk(t *testing.T, path string) smallDisk {
	check(t, os.MkdirAll(path, 0o700))
	check(t, syscall.Mount("tmpfs", path, "tmpfs", 0, "size=12m,nr_inodes=400,mode=700"))
	t.Cleanup(func() { check(t, syscall.Unmount(path, syscall.MNT_DETACH)) })
	return smallDisk{t, path}
}

// fill writes files of one size until the disk is full: empty ones use up its inodes.
func (d smallDisk) fill(size int) {
	check(d.t, os.Mkdir(filepath.Join(d.path, "filler"), 0o700))
	for n := range 400 {
		if err := os.WriteFile(filepath.Join(d.path, "filler", fmt.Sprint(n)), make([]byte, size), 0o600); errors.Is(err, syscall.ENOSPC) {
			return
		}
	}
	d.t.Fatal("the disk does not fill")
}

func (d smallDisk) free() { check(d.t, os.RemoveAll(filepath.Join(d.path, "filler"))) }

func (s *server) reachHealth(code int, reason string) {
	s.t.Helper()
	began := time.Now()
	eventually(s.t, fmt.Sprint("health to be ", code, " ", reason), func() bool {
		got, text, _ := s.try("GET /healthz", nil)
		return got == code && strings.Contains(string(text), reason)
	})
	if took := time.Since(began); took > 15*time.Second {
		s.t.Errorf("health took %v to be %d", took, code)
	}
}

// monitored starts a worker, and returns a client of its /healthz.
func (m *machine) monitored(s *server) *server {
	w := &server{client: s.client, process: m.start("worker", "--log-json", "--listen", "127.0.0.1:0")}
	w.URL = decode[server]([]byte(w.await(`"listening"`))).URL
	return w
}

func TestFullDisks(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	if !ownMounts(t) {
		return
	}
	large := strings.Repeat("x", 300<<10)
	echo := object{"args": []string{"cat"}, "stdin": large}
	run := func(name string, test func(*testing.T, *machine)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newMachine(t))
		})
	}
	for resource, size := range map[string]int{"bytes": 1 << 20, "inodes": 0} {
		run("no "+resource+" for a job or a result", func(t *testing.T, m *machine) {
			disk := mountSmallDisk(t, m.data())
			s := m.serve("--jobs", "0")
			done, queued := s.submit(echo), s.submit(shell("echo queued"))
			first := m.worker()
			s.result(done)
			s.result(queued)
			first.terminate()
			first.wait()
			queued = s.submit(echo)
			disk.fill(size)
			s.reachHealth(503, "no space")
			s.want(503, "POST /v1/jobs", echo)
			s.want(503, "POST /v1/jobs", shell("true"))
			wantOutput(t, s.result(done), large)
			w := m.monitored(s)
			w.reachHealth(503, "no space")
			disk.free()
			s.reachHealth(200, "ok")
			w.reachHealth(200, "ok")
			wantOutput(t, s.result(queued), large)
			wantOutput(t, s.result(s.submit(echo)), large)
		})
		run("no "+resource+" at the start", func(t *testing.T, m *machine) {
			disk := mountSmallDisk(t, m.data())
			s := m.serve("--jobs", "0")
			queued := s.submit(echo)
			s.kill()
			disk.fill(size)
			s.process = m.start("serve", "--listen", strings.TrimPrefix(s.URL, "http://"))
			s.reachHealth(503, "no space")
			s.want(503, "POST /v1/jobs", shell("true"))
			disk.free()
			s.reachHealth(200, "ok")
			wantOutput(t, s.result(queued), large)
		})
		run("no "+resource+" in TMPDIR", func(t *testing.T, m *machine) {
			disk := mountSmallDisk(t, m.path("tmp"))
			s := m.serve()
			w := m.monitored(s)
			idle := m.serve("--jobs", "0", "--data", m.path("other"))
			disk.fill(size)
			idle.reachHealth(503, "no space")
			s.reachHealth(503, "no space")
			w.reachHealth(503, "no space")
			queued := s.submit(object{"args": []string{"cat", "file"}, "files": object{"file": "text"}})
			time.Sleep(2 * time.Second) // A worker that took the job would have failed it by then.
			disk.free()
			s.reachHealth(200, "ok")
			w.reachHealth(200, "ok")
			wantOutput(t, s.result(queued), "text")
		})
	}
	// The disk can fill after a write was let in. Writing past the queue has the same effect.
	for _, subject := range []string{"confined.jobs.x", "confined.results.x", "$O.CONFINED_INPUTS.C.x", "$O.CONFINED_OUTPUTS.C.x"} {
		run("a write fails at "+subject, func(t *testing.T, m *machine) {
			disk := mountSmallDisk(t, m.data())
			s := m.serve()
			done := s.submit(echo)
			s.result(done)
			running := s.submit(shell("touch started; while ! test -e go; do sleep 0.05; done; echo late"))
			started := m.awaitFile("started")
			disk.fill(1 << 20)
			check(t, m.dial(s).Publish(subject, make([]byte, 100<<10)))
			s.await("ritical write error")
			check(t, os.WriteFile(filepath.Join(filepath.Dir(started), "go"), nil, 0o600))
			s.reachHealth(503, "no space")
			disk.free()
			s.await("the queue takes writes again")
			s.reachHealth(200, "ok")
			wantOutput(t, s.result(done), large)
			wantOutput(t, s.result(running), "late\n")
			wantOutput(t, s.result(s.submit(echo)), large)
		})
	}
	run("the queue fills its own disk", func(t *testing.T, m *machine) {
		mountSmallDisk(t, m.data())
		s := m.serve("--jobs", "0")
		count := object{"args": []string{"wc", "-c"}, "stdin": large}
		var ids []string
		for refused := 0; refused < 2; {
			if code, text, _ := s.try("POST /v1/jobs", count); code == 202 {
				ids, refused = append(ids, decode[jobState](text).ID), 0
			} else {
				refused++
				time.Sleep(1100 * time.Millisecond) // Retry-After
			}
		}
		m.worker()
		for _, id := range ids {
			wantOutput(t, s.result(id), fmt.Sprintln(len(large)))
		}
		s.reachHealth(200, "ok")
		if len(ids) < 15 || strings.Contains(s.stderr(), "ritical write error") {
			t.Errorf("%d jobs were stored", len(ids))
		}
	})
}
