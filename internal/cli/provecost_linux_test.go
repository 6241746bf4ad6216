package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/internal/tree"
)

func TestProveRemovesWhatAKilledOneLeft(t *testing.T) {
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		temp, target := testenv.TempDir(t), testenv.TempDir(t)
		if err := tree.WriteFiles(target, map[string]string{"lib/app": "x"}); err != nil {
			t.Fatal(err)
		}
		prove := func(code string) *exec.Cmd {
			file := findingsFile(t, fmt.Sprintf(`{"poc":{"lang":"sh","code":%q}}`, code))
			cmd := exec.Command(testenv.Binary(t), "prove", file, "--target", target, "--backend", string(backend))
			cmd.Env = append(os.Environ(), "TMPDIR="+temp)
			return cmd
		}
		left := func() []string {
			names, _ := filepath.Glob(temp + "/*")
			return names
		}
		doomed := prove("ln -s " + target + " link; mkdir closed; : >closed/x; chmod 0 closed; : >begun; sleep 30")
		if err := doomed.Start(); err != nil {
			t.Fatal(err)
		}
		var begun []string
		for deadline := time.Now().Add(20 * time.Second); begun == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			begun, _ = filepath.Glob(temp + "/*/*/root/begun")
		}
		live := left()
		if err := prove("true").Run(); err != nil || begun == nil || !slices.Equal(left(), live) {
			t.Errorf("a live prove had %v, and now has %v: %v", live, left(), err)
		}
		_ = doomed.Process.Kill() // If it has ended, nothing is left, and that fails below.
		_ = doomed.Wait()
		if left() == nil {
			t.Fatal("there is nothing to remove")
		}
		if err := prove("true").Run(); err != nil || left() != nil {
			t.Errorf("left %v: %v", left(), err)
		}
		if _, err := os.Stat(target + "/lib/app"); err != nil {
			t.Error(err)
		}
	})
}

// BenchmarkProveLargeTarget times the whole command, with 20 proven findings, on
// a target of one file and on ones of 5,000. With overlayfs it fails past twice as long.
func BenchmarkProveLargeTarget(b *testing.B) {
	const rounds = 5
	file := findingsFile(b, strings.Repeat(`{"poc":{"lang":"sh","code":"sh app.sh '$(touch PROVEN)'"}}`+"\n", 20))
	makeTarget := func(count, size int) string {
		files := map[string]string{"app.sh": `eval "echo $1"`}
		content := strings.Repeat("x", size)
		for i := range count {
			files[fmt.Sprintf("node_modules/p%d/f%d.js", i/20, i)] = content
		}
		dir := testenv.TempDir(b)
		if err := tree.WriteFiles(dir, files); err != nil {
			b.Fatal(err)
		}
		return dir
	}
	targets := []string{makeTarget(0, 0), makeTarget(5000, 100), makeTarget(5000, 28_000)}
	for _, backend := range []confine.Backend{confine.BackendNamespace, confine.BackendLandlock} {
		b.Run(string(backend), func(b *testing.B) {
			needs.Backend(b, backend)
			times := make([][]time.Duration, len(targets))
			for range rounds {
				for i, target := range targets {
					began := time.Now()
					out, err := exec.Command(testenv.Binary(b), "prove", file, "--json", "--target", target, "--backend", string(backend)).Output()
					if err != nil || strings.Count(string(out), "execution-proven") != 20 {
						b.Fatalf("%v\n%s", err, out)
					}
					times[i] = append(times[i], time.Since(began))
				}
			}
			median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[rounds/2].Seconds() }
			b.ReportMetric(median(0), "s-empty")
			b.ReportMetric(median(1)/median(0), "x-5000-files")
			b.ReportMetric(median(2)/median(0), "x-140-MB")
			if backend == confine.BackendNamespace && median(1) > 2*median(0) {
				b.Errorf("%.2f s is more than twice %.2f s", median(1), median(0))
			}
		})
	}
}
