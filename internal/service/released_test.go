//go:build unix

package service_test

import (
	"embed"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

// releasedData is a data folder as commit bd81213 left it, with one job done
// and two queued. Its tokens are dummies, and its results last 100 years.
//
//go:embed testdata/data-v1
var releasedData embed.FS

// killedData is one that the same commit left when it was killed: a job with a
// large result is done, a dead worker holds another, and a large one is queued.
//
//go:embed testdata/data-v1-killed
var killedData embed.FS

func TestReleasedDataFolderOpensAfterAKill(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	const done, held, queued = "7laeifyv3fxftn5lh3d6g5fdku", "f4slprsl4lhxi5ikxkbsya4jqf", "yf46akrlt3kblnbsvg55btyfwz"
	m := newMachine(t)
	check(t, os.CopyFS(m.data(), must(fs.Sub(killedData, "testdata/data-v1-killed"))))
	s := m.serve("--result-ttl", "876000h")
	wantOutput(t, s.result(done), strings.Repeat("yx", 70_000))
	wantOutput(t, s.result(held), "again\n")
	wantOutput(t, s.result(queued), "70000\n")
	if strings.Contains(s.stderr(), "stored data") {
		t.Error("a loss is reported, and there is none")
	}
}

func TestLossInAReleasedDataFolderIsReported(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	for _, size := range []int64{0, 300} {
		m := newMachine(t)
		check(t, os.CopyFS(m.data(), must(fs.Sub(releasedData, "testdata/data-v1"))))
		folder := m.data("nats", "jetstream", "$G", "streams", "CONFINED_JOBS", "msgs")
		check(t, os.Truncate(folder+"/2.blk", size))
		s := m.serve("--nats-listen", "127.0.0.1:0")
		if line := s.await("stored data"); !strings.Contains(line, folder) {
			t.Errorf("the file is not named: %s", line)
		}
		wantOutput(t, s.result(s.submit(shell("echo new"))), "new\n")
	}
}

func TestReleasedDataFolderOpens(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	const done, command, finding = "lv6owfl56aisuydrz4prqk36zr", "47fg5nqcxg7k2mkecs2jrjw6zu", "kd3xv3r5tw4myfagmlzbxs2mpw"
	m := newMachine(t)
	check(t, os.CopyFS(m.data(), must(fs.Sub(releasedData, "testdata/data-v1"))))
	check(t, os.Chmod(m.data("token"), 0o600))
	check(t, os.Chmod(m.data("nats-token"), 0o600))
	s := m.serve("--jobs", "0", "--result-ttl", "876000h", "--nats-listen", "127.0.0.1:0")
	if s.token != "dummy-http-token-0000000000000000" {
		t.Error("the token was replaced")
	}
	wantOutput(t, s.result(done), "done before\n")
	s.reach(command, "queued")
	s.reach(finding, "queued")

	m.worker()
	wantOutput(t, s.result(command), "file and input")
	answer := s.reach(finding, "done").Result
	if decode[object](answer)["proofTier"] != string(proof.TierProven) {
		t.Errorf("the finding came back as %s", answer)
	}
}
