package mcpserver

import (
	"fmt"
	"slices"
	"unicode/utf8"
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
