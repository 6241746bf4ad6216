package findings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxSkip bounds the search for the finding after a broken one, so that an
// endless input ends.
const maxSkip = 4 * MaxLog

// scanner cuts a stream into JSON values. Unlike a json.Decoder it knows their
// lines, bounds their size, and finds its feet again after a broken one.
type scanner struct {
	in     io.Reader
	window []byte // read and not yet taken
	err    error  // why nothing more can be read
	line   int
	indent int  // of the current line
	inText bool // the current line's indentation is over
}

// peek returns the byte i places ahead.
func (s *scanner) peek(i int) (byte, bool) {
	for i >= len(s.window) {
		if s.err != nil {
			return 0, false
		}
		if cap(s.window)-len(s.window) < 4096 {
			s.window = slices.Grow(s.window, max(64<<10, len(s.window)))
		}
		var n int
		n, s.err = s.in.Read(s.window[len(s.window):cap(s.window)])
		s.window = s.window[:len(s.window)+n]
	}
	return s.window[i], true
}

func (s *scanner) take(n int) []byte {
	taken := s.window[:n:n]
	s.window = s.window[n:]
	last := taken
	if i := bytes.LastIndexByte(taken, '\n'); i >= 0 {
		s.line += bytes.Count(taken, []byte("\n"))
		s.indent, s.inText, last = 0, false, taken[i+1:]
	}
	if !s.inText {
		text := bytes.TrimLeft(last, " \t")
		s.indent, s.inText = s.indent+len(last)-len(text), len(text) > 0
	}
	return taken
}

// skip passes over the bytes in set and returns the next one.
func (s *scanner) skip(set string) (byte, bool) {
	for {
		c, ok := s.peek(0)
		if !ok || strings.IndexByte(set, c) < 0 {
			return c, ok
		}
		s.take(1)
	}
}

// measure returns the length of the value that comes next, going by strings
// and brackets alone.
func (s *scanner) measure(inArray bool) (int, error) {
	var state nesting
	var previous byte // the last one outside strings that is not space
	deep, fresh := false, false
	for i := 0; i <= MaxLog; i++ {
		c, ok := s.peek(i)
		bare := state.depth <= 0 && i > 0
		switch {
		case deep && i > MaxFinding:
			return 0, tooDeep()
		case bare && (!ok || c == '\n' || inArray && !state.inString && (c == ',' || c == ']')):
			return i, nil
		case deep && (!ok || c == '\n'):
			return 0, tooDeep()
		case !ok, c == '\n' && state.inString, fresh && c == '{' && strings.IndexByte("[,:", previous) < 0:
			return 0, errors.New("invalid JSON: a string or bracket is not closed")
		}
		state.step(c)
		deep = deep || state.depth > MaxDepth
		if state.depth == 0 && s.window[0] == '{' {
			if deep {
				return i + 1, tooDeep()
			}
			return i + 1, nil
		}
		if c == '\n' {
			fresh = true
		} else if c != ' ' && c != '\t' && c != '\r' {
			previous, fresh = c, false
		}
	}
	return 0, fmt.Errorf("the value is larger than the limits of %d MiB for a finding and %d MiB for a SARIF log", MaxFinding>>20, MaxLog>>20)
}

// resume passes over a broken value: the rest of its first line, and the lines
// that look like more of it.
func (s *scanner) resume(inArray bool) {
	indent, line, object := s.indent, s.line, s.window[0] == '{'
	for skipped := 0; skipped <= maxSkip; {
		if _, ok := s.peek(0); !ok {
			return
		}
		end := bytes.IndexByte(s.window, '\n')
		if end < 0 {
			skipped += len(s.take(len(s.window)))
			continue
		}
		skipped += len(s.take(end))
		c, ok := s.skip(space)
		continues := object && (s.indent > indent || c == '"' || c == '}' || c == ']' && !inArray)
		if !ok || !continues {
			return
		}
	}
	s.window, s.err = nil, fmt.Errorf("line %d: no further finding begins within %d MiB", line, maxSkip>>20)
}
