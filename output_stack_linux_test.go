package confine_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestTotalOutputCountsBothStreams(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := script(`printf 12345; printf 67890 >&2`)
		cmd.Root, cmd.Backend = testenv.TempDir(t), backend
		for total, want := range map[int]confine.Status{10: confine.StatusOK, 9: confine.StatusBlocked} {
			cmd.Limits.MaxTotalOutput = int64(total)
			res := confine.Run(t.Context(), cmd)
			if cut := total == 9; res.Status != want || len(res.Stdout)+len(res.Stderr) != total || res.Truncated != cut ||
				reports(res, confine.OpLimit, "maxTotalOutput") != cut {
				t.Errorf("under %d: %+v", total, res)
			}
		}
	})
}

func TestTotalOutputEndsTheRunWhereverItGoes(t *testing.T) {
	const total = 3 << 20
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		noError(t, err)
		defer null.Close()
		reader, pipe, err := os.Pipe()
		noError(t, err)
		defer reader.Close()
		read := make(chan int64)
		go func() { n, _ := io.Copy(io.Discard, reader); read <- n }()
		for name, out := range map[string]io.Writer{"captured": nil, "null": null, "pipe": pipe} {
			cmd := script(`trap '' PIPE TERM; head -c 20M /dev/zero; sleep 5; touch survived`)
			cmd.Root, cmd.Backend, cmd.Stdout = testenv.TempDir(t), backend, out
			cmd.Limits = confine.Limits{MaxOutput: 10, MaxTotalOutput: total}
			res := confine.Run(t.Context(), cmd)
			if _, err := os.Stat(filepath.Join(cmd.Root, "survived")); err == nil || res.Status != confine.StatusBlocked {
				t.Errorf("%s: %+v", name, res)
			}
		}
		pipe.Close()
		if n := <-read; n > total {
			t.Errorf("%d bytes came through", n)
		}
	})
}

func TestEachCommandOfASessionHasItsOwnTotalOutput(t *testing.T) {
	needs.AnyBackend(t)
	s := open(t, confine.Command{Root: testenv.TempDir(t), Limits: confine.Limits{MaxTotalOutput: 4}})
	mustRun(t, s, script(`printf 123`))
	if res := s.Run(t.Context(), script(`yes`)); !reports(res, confine.OpLimit, "maxTotalOutput") || string(res.Stdout) != "y\ny\n" {
		t.Errorf("%+v", res)
	}
	longer := script(`printf 12345`)
	longer.Limits.MaxTotalOutput = 5
	mustRun(t, s, longer)
}

func TestStackGoesUpAndDown(t *testing.T) {
	testenv.Tool(t, "gcc")
	root := testenv.TempDir(t)
	build := confine.Command{Args: []string{"gcc", "-xc", "-", "-pthread", "-o", "deep"}, Root: root, Stdin: strings.NewReader(`
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
int dive(int kib) { volatile char page[1024]; page[0] = 0; return kib ? dive(kib - 1) + page[0] : 0; }
void *idle(void *none) { return none; }
int main(int argc, char **argv) {
	pthread_t thread;
	setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 30, RLIM_INFINITY});
	return pthread_create(&thread, 0, idle, 0) || dive(atoi(argv[1]));
}`)}
	if res := confine.Run(t.Context(), build); res.Status != confine.StatusOK {
		t.Fatalf("%s", res.Stderr)
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, row := range []struct {
			stack int64
			kib   string
			fits  bool
		}{{1 << 20, "500", true}, {1 << 20, "2000", false}, {64 << 20, "40000", true}, {64 << 20, "80000", false}, {confine.Unlimited, "80000", true}} {
			res := confine.Run(t.Context(), confine.Command{Args: []string{"./deep", row.kib}, Root: root, Backend: backend, Limits: confine.Limits{MaxStack: row.stack}})
			if crashed := res.Signal != nil && *res.Signal == "SIGSEGV"; crashed == row.fits || row.fits && res.Status != confine.StatusOK {
				t.Errorf("%+v: %+v", row, res)
			}
		}
	})
}
