package proxy

import (
	"errors"
	"io"
)

func scrub(text string, forms []form) string {
	s := scrubber{forms: forms, held: []byte(text)}
	s.release(len(text))
	return string(s.out)
}

// undecided returns where the end of text starts that has to wait for more: the
// last word, or the last line if a form is no word. No form holds a control character.
//
// It compares nothing with a value. If it did, a run that can have a text sent
// back to it would learn the value piece by piece, from what waits.
func undecided(text []byte, forms []form) int {
	reach, onlyWords := 0, true
	for _, f := range forms {
		reach, onlyWords = max(reach, f.reach), onlyWords && f.isWord
	}
	start := len(text)
	for start > 0 && len(text)-start < reach {
		if b := text[start-1]; b < ' ' || onlyWords && !inWord(b) {
			break
		}
		start--
	}
	return start
}

// scrubber replaces the forms in a stream, wherever it is cut.
type scrubber struct {
	from  io.Reader
	forms []form
	// held waits for more, and ready, which lies in out, for a reader.
	held, folded, out, ready []byte
	// done is how much of held has been replaced already. Another form may begin there.
	done int
	err  error
}

func newScrubber(from io.Reader, forms []form) *scrubber { return &scrubber{from: from, forms: forms} }

func (s *scrubber) Read(into []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil && len(into) > 0 {
		var n int
		n, s.err = s.from.Read(into)
		s.held = append(s.held, into[:n]...)
		if errors.Is(s.err, io.EOF) {
			s.release(len(s.held))
		} else { // What is held when the stream breaks is dropped: it may be most of a secret.
			s.release(undecided(s.held, s.forms))
		}
		s.ready = s.out
	}
	n := copy(into, s.ready)
	s.ready = s.ready[n:]
	if len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}

// release moves the first n bytes of held to out, and replaces each form that begins in them.
func (s *scrubber) release(n int) {
	s.out, s.folded = s.out[:0], fold(s.folded, s.held)
	next := make([]int, len(s.forms)) // where each form is next found
	for i, f := range s.forms {
		next[i] = f.index(s.folded, 0)
	}
	for {
		at, first := n, -1
		for i, f := range s.forms {
			if next[i] < at || next[i] == at && first >= 0 && len(f.value) > len(s.forms[first].value) {
				at, first = next[i], i
			}
		}
		if first < 0 {
			break
		}
		s.replace(at, s.forms[first])
		next[first] = s.forms[first].index(s.folded, at+1)
	}
	s.out = append(s.out, s.held[min(s.done, n):n]...)
	s.held, s.done = append(s.held[:0], s.held[n:]...), max(s.done-n, 0)
}

// replace also covers a form that overlaps the one before it. Otherwise a run
// that knows one value could put it in front of another, and read the rest.
func (s *scrubber) replace(at int, f form) {
	switch end := at + len(f.value); {
	case at >= s.done:
		s.out = append(append(s.out, s.held[s.done:at]...), f.placeholder...)
		s.done = end
	case end > s.done && !f.isLogin:
		s.out = append(s.out, f.placeholder[max(len(f.placeholder)-(end-s.done), 0):]...)
		s.done = end
	}
}
