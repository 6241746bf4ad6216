package engine

import (
	"bytes"
	"strings"
	"sync"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
)

// capture keeps the start of a stream.
type capture struct {
	// limit is zero for no limit.
	limit int64

	mu        sync.Mutex
	data      []byte
	truncated bool
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := data
	if room := c.limit - int64(len(c.data)); c.limit != 0 && int64(len(data)) > room {
		kept, c.truncated = data[:room], true
	}
	c.data = append(c.data, kept...)
	return len(data), nil
}

func (c *capture) take() (data []byte, truncated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data, c.truncated
}

// refusalTexts are what programs print when a sandbox refuses them, in lower case.
var refusalTexts = []struct {
	text string
	op   plan.Op
}{
	{"read-only file system", plan.OpWrite},
	{"permission denied", plan.OpWrite},
	{"operation not permitted", plan.OpSyscall},
	{"network is unreachable", plan.OpConnect},
	{"enetunreach", plan.OpConnect},
}

// errorText guesses at refusals from the command's stderr, where the kernel cannot be observed.
type errorText struct {
	ledger *report.Ledger
	mu     sync.Mutex
	// line is the end of the line so far.
	line []byte
}

func (e *errorText) Write(data []byte) (int, error) {
	const longest = 1024
	e.mu.Lock()
	defer e.mu.Unlock()
	for piece := range bytes.Lines(data) {
		e.line = append(e.line[max(0, len(e.line)-longest):], piece...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			e.endLine()
		}
	}
	return len(data), nil
}

func (e *errorText) endLine() {
	line := string(bytes.ToLower(e.line))
	e.line = e.line[:0]
	if strings.Contains(line, "/proc/") && strings.Contains(line, "/mem ") {
		return // A debugger says so, and then uses ptrace.
	}
	for _, r := range refusalTexts {
		if strings.Contains(line, r.text) {
			e.ledger.Add(plan.Denial{Op: r.op, Target: plan.Unknown})
		}
	}
}

// flush is called once the stream has ended, or has been abandoned.
func (e *errorText) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.endLine()
}
