//go:build unix

package service_test

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// Each file of each stream is damaged in each way. The server must keep every
// job and result, say what is lost, or refuse to start; and new jobs must run.
func TestDamagedStreamFiles(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	origin := newMachine(t)
	s := origin.serve("--jobs", "0")
	large := strings.Repeat("x", 300<<10)
	outputs := map[string]string{}
	submitBoth := func() {
		for _, text := range []string{"small", large} {
			outputs[s.submit(object{"args": []string{"cat"}, "stdin": text})] = text
		}
	}
	submitBoth()
	worker := origin.worker()
	for id := range outputs {
		s.result(id)
	}
	worker.kill()
	submitBoth()
	s.terminate()
	s.wait()

	streams := filepath.Join("nats", "jetstream", "$G", "streams")
	damages := map[string]func(path string) error{
		"cut":     func(path string) error { return os.Truncate(path, must(os.Stat(path)).Size()/2) },
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"missing": os.Remove,
	}
	turn := 0
	check(t, fs.WalkDir(os.DirFS(origin.data(streams)), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		turn++
		holdsJobs := strings.HasPrefix(file, "CONFINED_JOBS/") && strings.HasSuffix(file, ".blk")
		for n, kind := range []string{"cut", "emptied", "missing"} {
			if !testenv.Full && (turn+n)%3 != 0 && !holdsJobs {
				continue
			}
			t.Run(file+"/"+kind, func(t *testing.T) {
				t.Parallel()
				m := newMachine(t)
				check(t, os.CopyFS(m.data(), os.DirFS(origin.data())))
				check(t, os.Remove(m.data("nats-url")))
				path := m.data(streams, file)
				check(t, damages[kind](path))
				if strings.HasPrefix(entry.Name(), "meta.") && !strings.Contains(file, "/obs/") {
					m.refuses(path, "serve", "--listen", "127.0.0.1:0")
					check(t, os.RemoveAll(filepath.Dir(path))) // The message advises this.
				}
				s := m.serve()
				wantOutput(t, s.result(s.submit(object{"args": []string{"cat"}, "stdin": large})), large)
				if strings.HasSuffix(file, ".blk") {
					if line := s.await("stored data is lost"); !strings.Contains(line, filepath.Dir(path)) {
						t.Errorf("the file is not named: %s", line)
					}
				} else if !strings.Contains(s.stderr(), "stored data") {
					for id, text := range outputs {
						wantOutput(t, s.result(id), text)
					}
				} else if !strings.HasPrefix(entry.Name(), "meta.") || strings.Contains(file, "/obs/") {
					t.Error("a loss is reported, and there is none")
				}
			})
		}
		return nil
	}))
}

func TestLossAfterACrashIsReported(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s := m.serve("--jobs", "0")
	block := m.data("nats", "jetstream", "$G", "streams", "CONFINED_JOBS", "msgs", "1.blk")
	before := must(os.ReadFile(m.data("nats", "ledger")))
	id := s.submit(shell("true"))
	eventually(t, "the ledger", func() bool { return string(must(os.ReadFile(m.data("nats", "ledger")))) != string(before) })
	s.kill()
	s = m.serve("--jobs", "0")
	s.reach(id, "queued")
	if strings.Contains(s.stderr(), "stored data") {
		t.Error("a loss is reported, and there is none")
	}
	s.kill()
	check(t, os.Truncate(block, 0))
	if line := m.serve("--jobs", "0").await("stored data is lost"); !strings.Contains(line, block) || !strings.Contains(line, "queued jobs") {
		t.Errorf("the loss is not named: %s", line)
	}
}

// NATS drops expired results before it finds that its port is taken.
func TestFailedStartIsNoLoss(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s := m.serve("--jobs", "0", "--result-ttl", "2s")
	s.submit(shell("true"))
	must(m.dial(s).Request("confined.results.x", []byte("result"), patience))
	s.terminate()
	s.wait()
	time.Sleep(2 * time.Second)
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	fail := func() {
		m.refuses("address already in use", "serve", "--listen", "127.0.0.1:0", "--nats-listen", taken.Addr().String())
	}
	fail()
	s = m.serve("--jobs", "0")
	if strings.Contains(s.stderr(), "stored data") {
		t.Error("a loss is reported, and there is none")
	}
	s.terminate()
	s.wait()

	fail()
	block := m.data("nats", "jetstream", "$G", "streams", "CONFINED_JOBS", "msgs", "1.blk")
	check(t, os.Truncate(block, 0))
	if line := m.serve("--jobs", "0").await("stored data is lost"); !strings.Contains(line, block) {
		t.Errorf("a real loss is not named: %s", line)
	}
}
