package mcpserver

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestExcerptKeepsBothEndsAndCountsTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := &excerpt{size: rapid.Int64Range(1, 40).Draw(t, "size")}
		text := rapid.StringOf(rapid.RuneFrom([]rune("aé世😀"))).Draw(t, "text")
		for rest := []byte(text); len(rest) > 0; {
			n, _ := e.Write(rest[:rapid.IntRange(1, len(rest)).Draw(t, "chunk")])
			rest = rest[n:]
		}
		got := string(e.bytes())
		if int64(len(text)) <= e.size {
			if got != text || e.cut() {
				t.Fatalf("got %q", got)
			}
			return
		}
		parts := strings.Split(got, "\n")
		head, tail := parts[0], parts[2]
		kept := len(head) + len(tail)
		if !utf8.ValidString(got) || !strings.HasPrefix(text, head) || !strings.HasSuffix(text, tail) || kept > int(e.size) || kept < int(e.size)-6 ||
			parts[1] != fmt.Sprintf("[%d bytes left out]", len(text)-kept) {
			t.Fatalf("got %q", got)
		}
	})
}
