package terminal

import (
	"crypto/rand"
	"strings"

	"github.com/confine/confine"
)

// A yes is a random code that the command never sees. So it cannot have the
// terminal type one, and what is typed for a question that it has forged fits no real one.

const (
	codeLength = 4
	// codeLetters has none that look alike, and no n, which refuses.
	codeLetters = "abcdefghjkmpqrstuvwxyz23456789"
	maxTries    = 3
	maxLine     = 16
)

func newCode() string {
	code := make([]byte, 0, codeLength)
	for random := make([]byte, 1); len(code) < codeLength; {
		_, _ = rand.Read(random) // It never fails.
		if at := int(random[0] % 32); at < len(codeLetters) {
			code = append(code, codeLetters[at])
		}
	}
	return string(code)
}

// answerLine reads the answer to one question, key by key.
type answerLine struct {
	once, run string
	escapes   escapeFilter
	line      []byte
	tries     int

	done   bool
	answer confine.Answer
}

func newAnswerLine() *answerLine {
	a := &answerLine{once: newCode(), run: newCode()}
	for a.run == a.once {
		a.run = newCode()
	}
	return a
}

// press takes one byte from the terminal, and returns what to echo.
func (a *answerLine) press(key byte) (echo string) {
	const backspace, del, endOfFile = '\b', 0x7f, 0x04
	switch {
	case a.escapes.drops(key):
	case key == '\r' || key == '\n':
		return a.enter()
	case key == endOfFile:
		a.done = true
	case (key == backspace || key == del) && len(a.line) > 0:
		a.line = a.line[:len(a.line)-1]
		return "\b \b"
	case ' ' <= key && key < del && len(a.line) < maxLine:
		a.line = append(a.line, key)
		return string(rune(key))
	}
	return ""
}

func (a *answerLine) enter() (echo string) {
	line := strings.ToLower(strings.TrimSpace(string(a.line)))
	a.line = nil
	a.tries++
	switch {
	case line == a.once:
		a.answer = confine.AnswerOnce
	case line == a.run:
		a.answer = confine.AnswerRun
	case line != "n" && line != "no" && a.tries < maxTries:
		return "\r\nType one of the codes above, or n: "
	}
	a.done = true
	return ""
}

// escapeFilter finds the terminal's own reports among the keys.
type escapeFilter int

const (
	inText escapeFilter = iota
	afterEscape
	inSequence
	inString
)

func (f *escapeFilter) drops(key byte) bool {
	const escape, bell = 0x1b, 0x07
	switch {
	case key == escape:
		*f = afterEscape
	case *f == inText:
		return false
	case *f == afterEscape && (key == '[' || key == 'O'):
		*f = inSequence
	case *f == afterEscape && strings.IndexByte("]P_^X", key) >= 0:
		*f = inString
	case *f == afterEscape, *f == inSequence && key >= '@', key == bell:
		*f = inText
	}
	return true
}
