package mcpserver

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/confine/confine/internal/report/printable"
)

// excerpt keeps the start and the end of a stream, size bytes in all. The end
// is where a build or a test run says what went wrong.
type excerpt struct {
	size, total int64
	head, tail  []byte
}

func (e *excerpt) tailSize() int64 { return e.size - e.size/2 }

func (e *excerpt) Write(p []byte) (int, error) {
	e.total += int64(len(p))
	n := min(int64(len(p)), e.size/2-int64(len(e.head)))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if extra := int64(len(e.tail)) - e.tailSize(); extra > e.tailSize() {
		e.tail = slices.Delete(e.tail, 0, int(extra))
	}
	return len(p), nil
}

func (e *excerpt) cut() bool { return e.total > e.size }

// fit returns a smaller excerpt if this one would be far longer as JSON, where
// a control character takes six bytes and binary output also comes as Base64.
func (e *excerpt) fit() *excerpt {
	kept := e.bytes()
	text, _ := json.Marshal(string(kept)) // A string cannot fail.
	cost, budget := float64(len(printable.EscapeJSON(text))), 2*float64(max(e.size, defaultOutput))
	if !utf8.Valid(kept) {
		cost += float64(base64.StdEncoding.EncodedLen(len(kept)))
	}
	if cost <= budget {
		return e
	}
	smaller := &excerpt{size: int64(float64(min(e.size, e.total)) * budget / cost)}
	_, _ = smaller.Write(slices.Concat(e.head, e.tail)) // It cannot fail.
	smaller.total = e.total
	return smaller
}

func (e *excerpt) bytes() []byte {
	if !e.cut() {
		return slices.Concat(e.head, e.tail)
	}
	// A character that the cut splits would make the whole stream count as binary.
	head, tail := e.head, e.tail[int64(len(e.tail))-e.tailSize():]
	for range utf8.UTFMax - 1 {
		if r, width := utf8.DecodeLastRune(head); r == utf8.RuneError && width == 1 {
			head = head[:len(head)-1]
		}
		if len(tail) > 0 && !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	return slices.Concat(head, fmt.Appendf(nil, "\n[%d bytes left out]\n", e.total-int64(len(head)+len(tail))), tail)
}
