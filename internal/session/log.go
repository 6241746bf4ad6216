package session

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
)

const (
	maxLogOutput  = 1 << 20
	maxLogDenials = 200
)

// Log is the latest of what a session's background processes printed and were refused.
// The two are bounded apart, so that output cannot push a denial out.
type Log struct {
	Output  []byte
	Denials []confine.Denial
	// LostBytes and LostDenials count what came before.
	LostBytes, LostDenials int64
}

// recorder gathers a Log.
type recorder struct {
	mu  sync.Mutex
	log Log
}

// Write takes output.
func (r *recorder) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.Output = append(r.log.Output, data...)
	if len(r.log.Output) > maxLogOutput+maxLogOutput/4 { // The slack saves a copy at every write.
		r.trim()
	}
	return len(data), nil
}

func (r *recorder) trim() {
	excess := max(0, len(r.log.Output)-maxLogOutput)
	r.log.Output = slices.Delete(r.log.Output, 0, excess)
	r.log.LostBytes += int64(excess)
}

func (r *recorder) hear(event confine.Event) {
	if event.Denial == nil || event.Denial.Tolerated {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.Denials = append(r.log.Denials, *event.Denial)
	if len(r.log.Denials) > maxLogDenials {
		r.log.Denials = slices.Delete(r.log.Denials, 0, 1)
		r.log.LostDenials++
	}
}

func (r *recorder) snapshot() *Log {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trim()
	return &Log{slices.Clone(r.log.Output), slices.Clone(r.log.Denials), r.log.LostBytes, r.log.LostDenials}
}

// Print writes the output and then the denials. Each line of output is escaped and starts
// with "| ", so it can neither drive a terminal nor pass for one of confine's own.
func (l *Log) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	if l.LostBytes > 0 {
		display.Line(out, "%d bytes of earlier output were dropped", l.LostBytes)
	}
	for line := range bytes.Lines(l.Output) {
		cells := strings.Split(withoutColours(strings.TrimRight(string(line), "\r\n")), "\t")
		for i, cell := range cells {
			cells[i] = display.Escape(cell)
		}
		_, _ = out.WriteString("| " + strings.Join(cells, "\t") + "\n") // Flush reports it.
	}
	if l.LostDenials > 0 {
		display.Line(out, "%d earlier denials were dropped", l.LostDenials)
	}
	for _, denial := range l.Denials {
		display.Line(out, "blocked: %s", display.Denial(denial))
	}
	return out.Flush()
}

// withoutColours drops the sequences that would be most of a server's log once they were escaped.
func withoutColours(line string) string {
	const start = "\x1b["
	pieces := strings.Split(line, start)
	for i, piece := range pieces[1:] {
		rest, colour := strings.CutPrefix(strings.TrimLeft(piece, "0123456789;:"), "m")
		if !colour {
			rest = start + piece
		}
		pieces[i+1] = rest
	}
	return strings.Join(pieces, "")
}
