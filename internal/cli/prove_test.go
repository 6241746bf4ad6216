//go:build linux || darwin

package cli_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// invoke runs the confine binary to its end.
func invoke(t testing.TB, stdin string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := exec.Command(testenv.Binary(t), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// TestProveWalkThrough runs each "$ confine prove" in the top pages and examples/README.md,
// and expects the lines below it.
func TestProveWalkThrough(t *testing.T) {
	needs.AnyBackend(t)
	for _, tool := range []string{"python3", "node", "git"} {
		testenv.Tool(t, tool)
	}
	t.Chdir("../..")
	steps := 0
	pages, _ := filepath.Glob("*.md") // The pattern is well formed.
	for _, page := range append(pages, "examples/README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Error(err)
		}
		for _, step := range regexp.MustCompile(`(?m)^\$ confine (prove .*)\n((?:[^$\x60\n].*\n)*)`).FindAllStringSubmatch(string(text), -1) {
			steps++
			out, errs, status := invoke(t, "", strings.Fields(step[1])...)
			// What a host cannot observe or enforce is added after the lines shown.
			got := regexp.MustCompile(`; refusals were not observed.*|confine: not enforceable here.*\n`).ReplaceAllString(out+errs, "")
			if got != step[2] || status != 0 {
				t.Errorf("%s: confine %s: exit %d\n%s", page, step[1], status, got)
			}
		}
	}
	if steps < 2 {
		t.Errorf("the walk-through has %d steps", steps)
	}
}

const provable = `{"id":"F","poc":{"lang":"sh","code":". ./app.sh","files":{"app.sh":": >PROVEN"}}}` + "\n"

func TestProveGoesOnPastABadFinding(t *testing.T) {
	needs.AnyBackend(t)
	out, errs, status := invoke(t, provable+"{oops\n"+provable, "prove", "-")
	if strings.Count(out, "execution-proven") != 2 || !strings.Contains(errs, "confine: standard input: line 2: invalid JSON") || status != 1 {
		t.Errorf("exit %d\n%s%s", status, out, errs)
	}
}

func TestProveRefusesBadUsage(t *testing.T) {
	for _, args := range []string{"", "missing.json", "- --jobs 0", "- --json --sarif", "- --target missing", "- --target=", "- --patch missing", "- --timeout -1", "- --root ."} {
		if out, errs, status := invoke(t, provable, append([]string{"prove"}, strings.Fields(args)...)...); status != 125 || out != "" || errs == "" {
			t.Errorf("%q: exit %d\n%s%s", args, status, out, errs)
		}
	}
}

func findingsFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "findings.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestProveShowsProgressOnATerminal(t *testing.T) {
	cmd := exec.Command(testenv.Binary(t), "prove", findingsFile(t, provable+provable), "--backend", "disabled")
	cmd.Env = append(os.Environ(), "TERM=xterm")
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	screen, _ := io.ReadAll(terminal) // A terminal's end is an error on Linux.
	if err := cmd.Wait(); err != nil || !bytes.Contains(screen, []byte("] 1/2")) || bytes.Count(screen, []byte("no sandbox")) != 2 {
		t.Errorf("%v\n%q", err, screen)
	}
}

func TestProveTidiesUpWhenInterrupted(t *testing.T) {
	needs.AnyBackend(t)
	temp := testenv.TempDir(t)
	cmd := exec.Command(testenv.Binary(t), "prove", findingsFile(t, `{"poc":{"lang":"sh","code":": >begun; sleep 30"}}`))
	cmd.Env = append(os.Environ(), "TMPDIR="+temp)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var begun []string
	for deadline := time.Now().Add(20 * time.Second); begun == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		begun, _ = filepath.Glob(temp + "/*/*/root/begun")
	}
	_ = cmd.Process.Signal(os.Interrupt) // The exit status tells whether it arrived.
	_ = cmd.Wait()
	if left, _ := filepath.Glob(temp + "/*"); begun == nil || left != nil || cmd.ProcessState.ExitCode() != 125 {
		t.Errorf("begun %v, left %v, %v", begun, left, cmd.ProcessState)
	}
}

// BenchmarkProveScales fails unless ten times the findings take at most eleven
// times as long, in the same memory.
func BenchmarkProveScales(b *testing.B) {
	needs.AnyBackend(b)
	measure := func(count int) (seconds, peakMiB float64) {
		cmd := exec.Command(testenv.Binary(b), "prove", findingsFile(b, strings.Repeat(provable, count)), "--json")
		output, err := os.Create(filepath.Join(b.TempDir(), "out"))
		if err != nil {
			b.Fatal(err)
		}
		defer output.Close()
		cmd.Stdout = output
		start := time.Now()
		if err := cmd.Run(); err != nil {
			b.Fatal(err)
		}
		seconds = time.Since(start).Seconds()
		if text, _ := os.ReadFile(output.Name()); bytes.Count(text, []byte("execution-proven")) != count {
			b.Fatalf("not all %d findings were proven", count)
		}
		peakMiB = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
		if runtime.GOOS == "darwin" {
			peakMiB /= 1024
		}
		return seconds, peakMiB
	}
	for b.Loop() {
		// The small batch runs on both sides of the large one, so that a drift in the machine's load cancels out.
		first, smallPeak := measure(1000)
		large, largePeak := measure(10000)
		second, _ := measure(1000)
		small := (first + second) / 2
		b.ReportMetric(small, "s/1k")
		b.ReportMetric(large, "s/10k")
		b.ReportMetric(smallPeak, "MiB/1k")
		b.ReportMetric(largePeak, "MiB/10k")
		if large > 11*small || largePeak > 1.25*smallPeak {
			b.Errorf("1,000: %.1f s, %.1f MiB; 10,000: %.1f s, %.1f MiB", small, smallPeak, large, largePeak)
		}
	}
}
