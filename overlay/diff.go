package overlay

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const contextLines = 3

// writeHunks writes the hunks of a unified diff, and reports whether it escaped anything.
func writeHunks(out *bufio.Writer, before, after string) (escaped bool) {
	old, updated := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	write := func(sign byte, lines []string) {
		for _, line := range lines {
			text, ended := strings.CutSuffix(line, "\n")
			ending := "\n"
			if !ended {
				ending = "\n\\ No newline at end of file\n"
			} else if body, ok := strings.CutSuffix(text, "\r"); ok {
				text, ending = body, "\r\n"
			}
			safe := escape(text)
			escaped = escaped || safe != text
			fmt.Fprintf(out, "%c%s%s", sign, safe, ending)
		}
	}
	for edits := lcs.DiffLines(old, updated); len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		first, last := edits[0], edits[n-1]
		lead, trail := min(contextLines, first.Start), min(contextLines, len(old)-last.End)
		fmt.Fprintf(out, "@@ -%s +%s @@\n", span(first.Start-lead, last.End+trail), span(first.ReplStart-lead, last.ReplEnd+trail))
		at := first.Start - lead
		for _, edit := range edits[:n] {
			write(' ', old[at:edit.Start])
			write('-', old[edit.Start:edit.End])
			write('+', updated[edit.ReplStart:edit.ReplEnd])
			at = edit.End
		}
		write(' ', old[at:at+trail])
		edits = edits[n:]
	}
	return escaped
}

func span(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return strconv.Itoa(end)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}

// misleads reports whether a character could hide or reorder text on a terminal.
func misleads(r rune) bool {
	return r != '\t' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// rewrite replaces each misleading character, and each byte that is not UTF-8,
// with its bytes in the given format.
func rewrite(text, format string, also string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if misleads(r) || r == utf8.RuneError && size == 1 || strings.ContainsRune(also, r) {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, format, b)
			}
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

func escape(text string) string { return rewrite(text, `\x%02x`, "") }

// quotePath quotes a path in the way that git and patch read, if it needs it.
func quotePath(name string) string {
	if quoted := rewrite(name, `\%03o`, "\t\"\\"); quoted != name {
		return `"` + quoted + `"`
	}
	return name
}

// endName marks the end of a name that has a space in it.
func endName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}
