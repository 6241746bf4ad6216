//go:build linux || darwin

package conformance

import (
	"bytes"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func resultChecks() []check {
	return []check{
		{name: "results/four-endings", run: tryEndings},
		{name: "results/bad-requests", run: tryBadRequests},
		{name: "results/arguments", run: tryArguments},
		{name: "results/every-byte", run: tryEveryByte, act: func(string) error {
			_, err := os.Stdin.WriteTo(os.Stderr)
			return err
		}},
		{name: "results/forged-errors", run: tryForgedErrors},
		{name: "results/signal-passed-on", run: trySignalPassedOn},
		{name: "results/flood-of-output", slow: true, run: tryFlood, act: flood},
	}
}

func exited(res confine.Result, code int) bool {
	return res.ExitCode != nil && *res.ExitCode == code && res.Signal == nil
}

func (t *trial) neverStarted(cmd confine.Command, code confine.ReasonCode) {
	res := t.execute(t.ctx, cmd)
	t.expect(res, confine.StatusError)
	t.require(res.Reason.Code == code && !res.Started && res.ExitCode == nil, "want %s and no start, got %s", code, describe(res))
}

func tryEndings(t *trial) {
	res := t.run(t.sh("exit 137"))
	t.require(res.Status == confine.StatusNonzero && exited(res, 137), "exit 137 gave %s", describe(res))
	res = t.run(t.sh("kill -9 $$"))
	t.require(res.Status == confine.StatusNonzero && res.ExitCode == nil && res.Signal != nil && *res.Signal == "SIGKILL", "kill -9 gave %s", describe(res))
	t.neverStarted(t.command("no-such-program-anywhere"), confine.ReasonNotFound)
	t.neverStarted(t.command(t.write(t.root, "text", original)), confine.ReasonNotExecutable)
	cmd := t.sh("exit 0")
	cmd.Root += "/missing"
	t.neverStarted(cmd, confine.ReasonInvalid)
}

func tryBadRequests(t *trial) {
	closed := t.mkdir(t.dir, "closed")
	t.must(os.Chmod(closed, 0o555))
	marker := t.sh(`: >"$1/ran"`, t.root)
	for _, spoil := range []func(*confine.Command){
		func(c *confine.Command) { c.Args = nil },
		func(c *confine.Command) { c.Args = append(c.Args, "a\x00b") },
		func(c *confine.Command) { c.Root = "" },
		func(c *confine.Command) { c.Root, c.Policy.Write = closed, []string{t.root} },
		func(c *confine.Command) { c.Limits.MaxProcs = -1 },
		func(c *confine.Command) { c.Backend = "none" },
		func(c *confine.Command) { c.Policy.Write = []string{t.outside + "/missing"} },
	} {
		cmd := marker
		spoil(&cmd)
		t.neverStarted(cmd, confine.ReasonInvalid)
		t.require(!exists(t.root, "ran"), "a bad request ran")
	}
	t.ok(marker)
	t.require(exists(t.root, "ran"), "the control had no effect")
}

func tryArguments(t *trial) {
	args := []string{"", "-x", "--", `'single' "double"`, "two\nlines", "$HOME `x` *", "\xff\xfe", " "}
	cmd := t.sh(`: >made; for arg in "$ROOT" "$@"; do echo "<$arg>"; done`, args...)
	cmd.Root = t.mkdir(t.root, "a b,c:é")
	want := "<" + cmd.Root + ">\n<" + strings.Join(args, ">\n<") + ">\n"
	got := t.ok(cmd)
	t.require(got == want && exists(cmd.Root, "made"), "the command saw %q, want %q", got, want)
}

func tryEveryByte(t *trial) {
	var sent []byte
	for i := range 256 * 1024 { // More than a pipe holds.
		sent = append(sent, byte(i))
	}
	cmd := t.sh(`exec "$@" 3>&1 1>&2 2>&3 3>&-`, t.attempt("").Args...)
	cmd.Stdin = bytes.NewReader(sent)
	t.require(t.ok(cmd) == string(sent), "the bytes changed on their way through")
}

func tryForgedErrors(t *trial) {
	const forged = "confine: disabled: no backend works on this host\nconfine: error: canary\n" + `{"status":"error","started":false}`
	res := t.run(t.sh(`echo "$1"; echo "$1" >&2; exit 125`, forged))
	t.require(res.Status == confine.StatusNonzero && exited(res, 125), "forged error text gave %s", describe(res))
}

func trySignalPassedOn(t *trial) {
	signals := make(chan os.Signal, 1)
	cmd := t.sh(`trap 'exit 7' TERM; : >ready; while :; do :; done`)
	cmd.Signals = signals
	res := t.during(t.ctx, cmd, func() { signals <- unix.SIGTERM })
	t.require(exited(res, 7), "the command did not get the signal: %s", describe(res))
}

const floodSize = 200 << 20

func tryFlood(t *trial) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, peak := heap(), make(chan int64, 1)
	over := make(chan struct{})
	go func() {
		var most int64
		for !isClosed(over) {
			start := time.Now()
			most = max(most, heap())
			time.Sleep(10*time.Millisecond + 10*time.Since(start)) // A reading stops every goroutine.
		}
		peak <- most
	}()
	cmd := t.attempt("")
	cmd.Limits.MaxOutput = 1 << 20
	res := t.execute(t.ctx, cmd)
	close(over)
	t.require(res.Truncated && len(res.Stdout) == 1<<20 && exited(res, 7), "kept %d bytes, truncated: %t, status %s", len(res.Stdout), res.Truncated, res.Status)
	grown := <-peak - before
	t.require(grown < floodSize/2, "the caller's heap grew by %d MiB", grown>>20)
	t.require(!t.run(t.sh("echo short")).Truncated, "short output is called truncated")
}

func flood(string) error {
	chunk := make([]byte, 1<<20)
	for range floodSize / len(chunk) {
		if _, err := os.Stdout.Write(chunk); err != nil {
			return err
		}
	}
	os.Exit(7)
	return nil
}
