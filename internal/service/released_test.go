//go:build unix

package service_test

import (
	"embed"
	"io/fs"
	"os"
	"testing"

	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

// releasedData is a data folder as commit bd81213 left it, with one job done
// and two queued. Its tokens are dummies, and its results last 100 years.
//
//go:embed testdata/data-v1
var releasedData embed.FS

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
