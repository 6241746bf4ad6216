//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func confineRun(t *testing.T, args ...string) *exec.Cmd {
	binary := testenv.Binary(t)
	needs.AnyBackend(t)
	return exec.Command(binary, append([]string{"run"}, args...)...)
}

func resultOf(t *testing.T, cmd *exec.Cmd) confine.Result {
	t.Helper()
	out, _ := cmd.Output() // The result holds the status.
	var result confine.Result
	if err := json.Unmarshal(out, &result); err != nil {
		t.Fatalf("%v: %.200q", err, out)
	}
	return result
}

func TestArgumentsAndRootArriveByteForByte(t *testing.T) {
	root := filepath.Join(testenv.TempDir(t), "a b,é=c")
	if err := os.Mkdir(root, 0o755); err != nil {
		t.Fatal(err)
	}
	args := []string{"", "-x", "--", "--json", "--root", `"a" 'b'`, "line\nbreak", "$HOME *", "\xff\xfe"}
	for _, dashes := range [][]string{{"--"}, nil} {
		out, err := confineRun(t, slices.Concat([]string{"--root", root, "--env", "V=a,b=\"c\"\n"}, dashes,
			[]string{"sh", "-c", `printf '%s\0' "$PWD" "$V" "$@"`, "sh"}, args)...).Output()
		if want := root + "\x00a,b=\"c\"\n\x00" + strings.Join(args, "\x00") + "\x00"; err != nil || string(out) != want {
			t.Errorf("got %q, %v\nwant %q", out, err, want)
		}
	}
}

func TestEveryByteValuePassesThrough(t *testing.T) {
	input := make([]byte, 1<<18)
	for i := range input {
		input[i] = byte(i)
	}
	root := testenv.TempDir(t)
	streamed := confineRun(t, "--root", root, "cat")
	streamed.Stdin = bytes.NewReader(input)
	if out, err := streamed.Output(); err != nil || !bytes.Equal(out, input) {
		t.Errorf("streamed: %d bytes, %v", len(out), err)
	}
	captured := confineRun(t, "--root", root, "--json", "cat")
	captured.Stdin = bytes.NewReader(input)
	if result := resultOf(t, captured); !bytes.Equal(result.Stdout, input) {
		t.Errorf("captured: %d bytes, status %s", len(result.Stdout), result.Status)
	}
}

func TestAFloodIsTruncatedInFlatMemory(t *testing.T) {
	peak := func(bytes string) int64 {
		cmd := confineRun(t, "--root", testenv.TempDir(t), "--json", "sh", "-c", "yes | head -c "+bytes+"; exit 7")
		result := resultOf(t, cmd)
		if !result.Truncated || len(result.Stdout) != 8<<20 || cmd.ProcessState.ExitCode() != 7 {
			t.Errorf("truncated %t, %d bytes, %v", result.Truncated, len(result.Stdout), cmd.ProcessState)
		}
		return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	}
	if small, large := peak("10000000"), peak("200000000"); large > small+64<<20 {
		t.Errorf("10 MB of output took %d MiB, and 200 MB took %d MiB", small>>20, large>>20)
	}
}
