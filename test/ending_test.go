//go:build linux

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func compileProgram(t *testing.T, name string) string {
	program := filepath.Join(testenv.TempDir(t), name)
	out, err := exec.Command(testenv.Tool(t, "gcc"), "-O2", "-o", program, filepath.Join("testdata", name, name+".c")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func TestThePeakCountsEachPageOnceAndNoFiles(t *testing.T) {
	program, root := compileProgram(t, "pages"), testenv.TempDir(t)
	if err := os.WriteFile(root+"/large", make([]byte, 64<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, c := range []struct {
			pattern     string
			least, most int64
		}{{"heap-after-file", 30, 36}, {"replaced-file", 0, 4}, {"forks", 30, 36}} {
			for range 3 {
				res := confine.Run(t.Context(), confine.Command{
					Args: []string{program, c.pattern}, Root: root, Backend: backend, Limits: confine.Limits{MaxMemory: 1 << 30},
				})
				peak := res.Usage.PeakMemoryBytes >> 20
				sampled := res.Usage.MemoryMethod == confine.MemorySampling // A cgroup counts the page cache.
				if res.Status != confine.StatusOK || peak < c.least || sampled && peak > c.most {
					t.Errorf("%s: %s, with a peak of %d MiB", c.pattern, res.Status, peak)
				}
			}
		}
	})
}

func TestABriefPeakOfMemoryIsSeen(t *testing.T) {
	program := compileProgram(t, "touch")
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := confine.Command{Root: testenv.TempDir(t), Backend: backend, Limits: confine.Limits{MaxMemory: 64 << 20}}
		for range 10 {
			cmd.Args = []string{program, "66"}
			if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusBlocked {
				t.Errorf("66 MiB: %s, with a peak of %d", res.Status, res.Usage.PeakMemoryBytes)
			}
			cmd.Args = []string{program, "10"}
			res := confine.Run(t.Context(), cmd)
			if peak := res.Usage.PeakMemoryBytes; res.Status != confine.StatusOK || peak < 10<<20 || peak > 16<<20 {
				t.Errorf("10 MiB: %s, with a peak of %d", res.Status, peak)
			}
		}
	})
}

func TestAScriptThatLogsThroughTeeKeepsItsOutput(t *testing.T) {
	bash := testenv.Tool(t, "bash")
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, observe := range []confine.Observe{confine.ObserveAll, confine.ObserveOff} {
			if observe == confine.ObserveOff && backend == confine.BackendLandlock {
				continue
			}
			root := testenv.TempDir(t)
			for range 10 {
				res := confine.Run(t.Context(), confine.Command{
					Args: []string{bash, "-c", "exec > >(tee build.log) 2>&1; echo one; echo done"},
					Root: root, Backend: backend, Policy: confine.Policy{Observe: observe},
				})
				log, _ := os.ReadFile(root + "/build.log")
				if string(res.Stdout) != "one\ndone\n" || string(log) != "one\ndone\n" || len(res.Warnings) > 0 {
					t.Errorf("observe %s: stdout %q, log %q, warnings %q", observe, res.Stdout, log, res.Warnings)
				}
			}
		}
	})
}
