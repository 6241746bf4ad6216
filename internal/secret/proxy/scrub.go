package proxy

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/confine/confine/internal/secret"
)

// form is one spelling of a secret, and what the run gets in its place.
type form struct{ value, placeholder []byte }

// maxForms bounds those that a request's own headers add. They only make an echo tidier.
const maxForms = 64

// formsOf lists the spellings in which servers usually repeat a header.
func formsOf(s secret.Secret) (forms []form) {
	add := func(value, placeholder string) {
		if !slices.ContainsFunc(forms, func(f form) bool { return string(f.value) == value }) {
			forms = append(forms, form{[]byte(value), []byte(placeholder)})
		}
	}
	quoted, _ := json.Marshal(s.Value) // A string cannot fail.
	inJSON := string(quoted[1 : len(quoted)-1])
	plainJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s.Value)
	for _, value := range []string{s.Value, inJSON, plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`), url.QueryEscape(s.Value), url.PathEscape(s.Value)} {
		add(value, s.Placeholder)
	}
	if len(s.Value) < secret.ShortValue {
		return forms
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			add(within(encoding, offset, s.Value), within(encoding, offset, s.Placeholder))
		}
	}
	return forms
}

// within returns the characters that text alone decides, in the encoding of a
// longer text in which offset bytes precede it.
func within(encoding *base64.Encoding, offset int, text string) string {
	encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(8*offset+5)/6 : 8*(offset+len(text))/6]
}

func scrub(text string, forms []form) string {
	out, _ := replace(nil, []byte(text), forms, true)
	return string(out)
}

// replace appends text to out with each form replaced. Unless the text is
// whole, it returns as rest the end in which a form may have begun.
func replace(out, text []byte, forms []form, whole bool) (_, rest []byte) {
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
				if n := bytes.Index(text[done:], f.value); n >= 0 {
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

// undecided returns where the end of text starts that has to wait for more.
//
// It compares only a form's first two bytes. If it compared all, a run that can
// have a text sent back to it would learn a secret byte by byte, from what waits.
// An event or a line never waits, as no form holds a line break.
func undecided(text []byte, forms []form) int {
	const compared = 2
	longest := 0
	for _, f := range forms {
		longest = max(longest, len(f.value))
	}
	start := len(text)
	for at := len(text) - 1; at >= 0 && len(text)-at < longest && mayBeIn(forms, text[at]); at-- {
		end := text[at:]
		begun := func(f form) bool {
			return len(end) < len(f.value) && bytes.HasPrefix(f.value, end[:min(compared, len(end))])
		}
		if slices.ContainsFunc(forms, begun) {
			start = at
		}
	}
	return start
}

// mayBeIn gives one answer for all of the characters that tokens are made of.
func mayBeIn(forms []form, b byte) bool {
	return b > ' ' && b < 0x7f || slices.ContainsFunc(forms, func(f form) bool { return bytes.IndexByte(f.value, b) >= 0 })
}

// scrubber replaces the forms in a stream, wherever it is cut.
type scrubber struct {
	from  io.Reader
	forms []form
	// held waits for more, and ready, which lies in out, for a reader.
	held, out, ready []byte
	err              error
}

func newScrubber(from io.Reader, forms []form) *scrubber { return &scrubber{from: from, forms: forms} }

func (s *scrubber) Read(into []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil && len(into) > 0 {
		var n int
		n, s.err = s.from.Read(into)
		text := append(s.held, into[:n]...) //nolint:gocritic // It is the same buffer, and is cut back below.
		var rest []byte
		// What is held when the stream breaks is dropped: it may be most of a secret.
		s.out, rest = replace(s.out[:0], text, s.forms, errors.Is(s.err, io.EOF))
		s.held, s.ready = append(text[:0], rest...), s.out
	}
	n := copy(into, s.ready)
	s.ready = s.ready[n:]
	if len(s.ready) > 0 {
		return n, nil
	}
	return n, s.err
}
