package proxy

import (
	"bytes"
	"errors"
	"io"
)

func scrub(text string, forms []form) string {
	out, _ := replace(nil, []byte(text), fold(nil, []byte(text)), forms, true)
	return string(out)
}

// replace appends text to out with each form replaced that is found in folded. Unless
// the text is whole, it returns as rest the end in which a form may have begun.
func replace(out, text, folded []byte, forms []form, whole bool) (_, rest []byte) {
	next := make([]int, len(forms)) // where each form is next found, or len(text)
	for i := range next {
		next[i] = -1
	}
	for done, held := 0, -1; ; {
		if whole {
			held = len(text)
		} else if held < done {
			held = done + undecided(text[done:], forms)
		}
		at, found := held, form{}
		for i, f := range forms {
			if next[i] < done {
				next[i] = len(text)
				if n := bytes.Index(folded[done:], f.value); n >= 0 {
					next[i] = done + n
				}
			}
			if next[i] < at || next[i] == at && at < held && len(f.value) > len(found.value) {
				at, found = next[i], f
			}
		}
		out = append(out, text[done:at]...)
		if at == held {
			return out, text[held:]
		}
		out, done = append(out, found.placeholder...), at+len(found.value)
	}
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
	held, out, ready []byte
	folded           []byte
	err              error
}

func newScrubber(from io.Reader, forms []form) *scrubber { return &scrubber{from: from, forms: forms} }

func (s *scrubber) Read(into []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil && len(into) > 0 {
		var n int
		n, s.err = s.from.Read(into)
		text := append(s.held, into[:n]...) //nolint:gocritic // It is the same buffer, and is cut back below.
		s.folded = fold(s.folded, text)
		var rest []byte
		// What is held when the stream breaks is dropped: it may be most of a secret.
		s.out, rest = replace(s.out[:0], text, s.folded, s.forms, errors.Is(s.err, io.EOF))
		s.held, s.ready = append(text[:0], rest...), s.out
	}
	n := copy(into, s.ready)
	s.ready = s.ready[n:]
	if len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}
