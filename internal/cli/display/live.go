package display

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confine/confine"
)

const (
	// liveAfter is how old a denial is when it is shown during the run.
	liveAfter = 2 * time.Second
	// lineWait is how much longer it waits for the command to end a line.
	lineWait = 8 * time.Second
)

// Live shows denials while a run goes on, between the lines that the command writes through it.
type Live struct {
	stopped atomic.Bool

	// state is never held during a write, which may block.
	state sync.Mutex
	added int

	// showing is held while a denial is written, so that confine does not exit before it is out.
	showing sync.Mutex
	shown   []confine.Denial

	writing sync.Mutex
	to      io.Writer
	// fullScreen is not nil for a terminal.
	fullScreen func() bool
	midLine    bool
	due        []confine.Denial
}

// Start says where the command's output goes.
func (l *Live) Start(to io.Writer, fullScreen func() bool) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.to, l.fullScreen = to, fullScreen
}

// Add takes a new denial. It never blocks.
func (l *Live) Add(denial confine.Denial) {
	l.state.Lock()
	defer l.state.Unlock()
	if denial.Tolerated || l.added == maxDenialLines {
		return
	}
	l.added++
	time.AfterFunc(liveAfter, func() {
		l.writing.Lock()
		defer l.writing.Unlock()
		l.due = append(l.due, denial)
		l.show(false)
	})
	time.AfterFunc(liveAfter+lineWait, func() {
		l.writing.Lock()
		defer l.writing.Unlock()
		l.show(true)
	})
}

// Write passes on the command's output.
func (l *Live) Write(data []byte) (int, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	first := len(data)
	if len(l.due) > 0 {
		first = bytes.LastIndexByte(data, '\n') + 1
	}
	written := 0
	for _, piece := range [][]byte{data[:first], data[first:]} {
		if len(piece) == 0 {
			continue
		}
		n, err := l.to.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
		l.midLine = piece[len(piece)-1] != '\n'
		l.show(false)
	}
	return written, nil
}

func (l *Live) show(evenMidLine bool) {
	l.showing.Lock()
	defer l.showing.Unlock()
	if len(l.due) == 0 || l.to == nil || l.stopped.Load() || l.midLine && !evenMidLine || l.fullScreen != nil && l.fullScreen() {
		return
	}
	var text strings.Builder
	if l.midLine {
		text.WriteByte('\n')
	}
	Denials(&text, l.due)
	l.shown = append(l.shown, l.due...)
	l.due, l.midLine = nil, false
	lines := text.String()
	if l.fullScreen != nil {
		lines = strings.ReplaceAll(lines, "\n", "\r\n") // The terminal may be raw.
	}
	_, _ = io.WriteString(l.to, lines) // There is nowhere left to report a failure.
}

// Between puts l between cmd and its standard error, and reports whether that is a file worth showing denials in.
func (l *Live) Between(cmd *confine.Command) bool {
	file, _ := cmd.Stderr.(*os.File)
	errs, err := file.Stat()
	if err != nil || errs.Mode()&os.ModeCharDevice != 0 { // Not /dev/null.
		return false
	}
	l.Start(file, nil)
	cmd.Stderr = liveFile{l, file}
	output, _ := cmd.Stdout.(*os.File)
	if out, err := output.Stat(); err == nil && os.SameFile(out, errs) {
		cmd.Stdout = cmd.Stderr
	}
	return true
}

// liveFile says which file it leads to, so that a passed descriptor for the same file can share its pipe.
type liveFile struct {
	*Live
	file *os.File
}

func (f liveFile) Stat() (os.FileInfo, error) { return f.file.Stat() }

// Shown returns the denials that have been written. It does not wait for a reader that is blocked for long.
func (l *Live) Shown() []confine.Denial {
	for range 250 {
		if l.showing.TryLock() {
			defer l.showing.Unlock()
			return l.shown
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

// Skip takes denials that another process has shown.
func (l *Live) Skip(shown []confine.Denial) {
	l.showing.Lock()
	defer l.showing.Unlock()
	l.shown = append(l.shown, shown...)
}

// Stop shows no more.
func (l *Live) Stop() { l.stopped.Store(true) }

// Result is [Result], less the denials that have been shown.
func (l *Live) Result(w io.Writer, result confine.Result) {
	l.showing.Lock()
	shown := l.shown
	l.showing.Unlock()
	denialsAfter(len(shown), w, slices.DeleteFunc(slices.Clone(result.Denials), func(d confine.Denial) bool {
		return slices.ContainsFunc(shown, func(s confine.Denial) bool { return s.Op == d.Op && s.Target == d.Target })
	}))
	for _, s := range shown {
		if s.Op == confine.OpConnect && !slices.ContainsFunc(result.Denials, func(d confine.Denial) bool { return d.Target == s.Target }) {
			Line(w, "not blocked after all: the run started its own server at %s", s.Target)
		}
	}
	verdict(w, result)
}
