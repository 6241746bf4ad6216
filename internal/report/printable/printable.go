// Package printable makes text that a command chose fit to show.
package printable

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Shorten drops the middle of a message that quotes a very long value. The
// start says what failed and the end says why.
func Shorten(message string) string {
	const kept = 400
	if len(message) <= 3*kept {
		return message
	}
	head, tail := kept, len(message)-kept
	for range utf8.UTFMax - 1 {
		if !utf8.RuneStart(message[head]) {
			head--
		}
		if !utf8.RuneStart(message[tail]) {
			tail++
		}
	}
	return fmt.Sprintf("%s[%d bytes left out]%s", message[:head], tail-head, message[tail:])
}

// EscapeJSON writes as \u escapes the control, invisible and direction-changing
// characters that encoding/json leaves as they are, so that the same value is
// safe to show on a terminal.
func EscapeJSON(data []byte) []byte {
	const del = 0x7f
	var out []byte
	copied := 0
	for at := 0; at < len(data); {
		if data[at] < del {
			at++
			continue
		}
		r, size := utf8.DecodeRune(data[at:])
		if !strconv.IsGraphic(r) {
			out = append(out, data[copied:at]...)
			for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
				out = hex.AppendEncode(append(out, `\u`...), []byte{byte(unit >> 8), byte(unit)})
			}
			copied = at + size
		}
		at += size
	}
	if out == nil {
		return data
	}
	return append(out, data[copied:]...)
}
