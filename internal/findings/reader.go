package findings

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/confine/confine/internal/text"
)

// between is what may stand between findings: space, commas, the separator of
// JSON text sequences, and the bytes of a byte-order mark.
const between = space + ",\x1e\xef\xbb\xbf"

// Reader reads a JSON object, a JSON array, JSON Lines or a SARIF log, one
// finding at a time.
type Reader struct {
	scanner
	begun     bool
	arrayLine int // where the open array began, or 0
	log       Object
	runs      []*runTables // for each of the log's results
	queued    []Finding    // the rest of the log's results
}

// NewReader returns a Reader of in.
func NewReader(in io.Reader) *Reader {
	return &Reader{scanner: scanner{in: in, line: 1}}
}

// Next returns the next finding, or io.EOF. One that cannot be read comes back
// with its Problem; an error means that nothing more can be.
func (r *Reader) Next() (Finding, error) {
	if !r.begun {
		r.in = text.NewReader(r.in)
	}
	for len(r.queued) == 0 {
		first := !r.begun
		r.begun = true
		c, ok := r.skip(between)
		switch {
		case !ok && r.arrayLine > 0 && errors.Is(r.err, io.EOF):
			opened := r.arrayLine
			r.arrayLine = 0
			return Finding{Line: r.line, Problem: fmt.Sprintf("invalid JSON: the array that begins on line %d is not closed", opened)}, nil
		case !ok:
			return Finding{}, r.err
		case first && bytes.IndexByte(r.window[:min(len(r.window), 16)], 0) >= 0:
			return Finding{}, errors.New("the input is not text: save it as UTF-8")
		case c == '[' && r.arrayLine == 0 && r.opensArray(first):
			r.arrayLine = r.line
			r.take(1)
		case c == ']' && r.arrayLine > 0:
			r.arrayLine = 0
			r.take(1)
		default:
			if err := r.readValue(first); err != nil {
				return Finding{}, err
			}
		}
	}
	next := r.queued[0]
	r.queued = r.queued[1:]
	return next, nil
}

// all returns the findings that are left, which must fit in memory as a log does.
func (r *Reader) all() ([]Finding, error) {
	const overhead = 64 // so that an endless run of tiny findings ends too
	var list []Finding
	for size := 0; size <= 2*MaxLog; {
		finding, err := r.Next()
		if errors.Is(err, io.EOF) {
			return list, nil
		} else if err != nil {
			return nil, err
		}
		list, size = append(list, finding), size+len(finding.JSON)+len(finding.Problem)+overhead
	}
	return nil, fmt.Errorf("it is larger than the limit of %d MiB that --pocs holds in memory", 2*MaxLog>>20)
}

// tables returns those of the run that finding i, counted from 0, is a result of, or nil.
func (r *Reader) tables(i int) *runTables {
	if i >= len(r.runs) {
		return nil
	}
	return r.runs[i]
}

// opensArray tells a list of findings from a stray line such as "[INFO] done".
func (r *Reader) opensArray(first bool) bool {
	for i := 1; i < 4096; i++ {
		c, ok := r.peek(i)
		if c == ']' {
			after, ok := r.peek(i + 1)
			return !ok || bytes.IndexByte([]byte(space), after) >= 0
		}
		if !ok || c == '{' || c == '\n' {
			return true
		}
		if c != ' ' && c != '\t' && c != '\r' {
			break
		}
	}
	if !first {
		return false
	}
	n, err := r.measure(false)
	return err == nil && checkSyntax(r.window[:n]) == nil
}

func (r *Reader) readValue(first bool) error {
	line, inArray := r.line, r.arrayLine > 0
	n, err := r.measure(inArray)
	if err == nil {
		err = checkSyntax(r.window[:n])
	}
	if err != nil {
		r.queued = append(r.queued, Finding{Line: line, Problem: err.Error()})
		// In an array, brackets that match can be believed. Otherwise a finding that was
		// cut short has borrowed from the lines after it, or left some of its own.
		if inArray && n > 0 && (r.window[0] != '{' || r.window[n-1] == '}') {
			r.take(n)
		} else {
			r.resume(inArray)
		}
		return nil
	}
	text := bytes.Clone(r.take(n))
	object, _ := ParseObject(text) // Anything else is no log, and is refused below.
	switch {
	case !isLog(object):
		r.queued = append(r.queued, newFinding(text, line))
	case !first:
		r.queued = append(r.queued, Finding{Line: line, Problem: "a SARIF log must be alone in its file"})
	case object.Text("version") != sarifVersion:
		return fmt.Errorf("line %d: SARIF version %.20q is not %s", line, object.Text("version"), sarifVersion)
	default:
		r.log = object
		r.queued, r.runs = resultsOf(object, text, line)
	}
	return nil
}

func newFinding(text []byte, line int) Finding {
	if _, err := Parse(text); err != nil {
		return Finding{Line: line, Problem: err.Error()}
	}
	return Finding{JSON: text, Line: line}
}
