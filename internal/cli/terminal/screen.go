//go:build linux || darwin

package terminal

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// screen shows the run's output, and remembers the display modes that it switched.
type screen struct {
	file *os.File
	// fullScreen says that the run has switched to the alternate screen, or to a full-screen program's cursor keys.
	fullScreen atomic.Bool

	mu sync.Mutex
	// through, if not nil, writes to file.
	through  io.Writer
	buffer   [32 << 10]byte
	tail     []byte          // the end of the last piece, as a sequence can span two
	switched map[string]byte // the last h or l of each mode
	// codedKeys says that the run has used kitty's keyboard protocol, in which Ctrl-C is an escape sequence.
	codedKeys bool
}

// displayModes lists the modes that a full-screen program leaves wrong when it
// is killed, each with the letter that restores it.
var displayModes = []struct {
	number string
	normal byte
}{
	{"1049", 'l'}, {"1047", 'l'}, {"47", 'l'}, // the alternate screen
	{"1000", 'l'}, {"1002", 'l'}, {"1003", 'l'}, {"1004", 'l'}, {"1006", 'l'}, // mouse and focus reports
	{"2004", 'l'}, // bracketed paste
	{"1", 'l'},    // application cursor keys
	{"7", 'h'},    // line wrap
	{"25", 'h'},   // the cursor
}

var keyboardProtocol = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[>[0-9]+u`) })

const (
	modePrefix  = "\x1b[?"
	maxSequence = 48
	// maxPieces is more than a terminal buffers, so a drain ends even if the command writes on.
	maxPieces = 64
)

// drain shows what is waiting in master, and reports whether more can come.
func (s *screen) drain(master int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range maxPieces {
		n, err := unix.Read(master, s.buffer[:])
		if n <= 0 {
			return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)
		}
		s.note(s.buffer[:n])
		_, _ = cmp.Or[io.Writer](s.through, s.file).Write(s.buffer[:n]) // After a hang-up the command must still not block.
	}
	return true
}

func (s *screen) note(piece []byte) {
	text := append(s.tail, piece...)
	for _, rest := range bytes.Split(text, []byte(modePrefix))[1:] {
		after := bytes.TrimLeft(rest, "0123456789;")
		if len(after) == 0 || after[0] != 'h' && after[0] != 'l' {
			continue
		}
		numbers := ";" + string(rest[:len(rest)-len(after)]) + ";"
		for _, mode := range displayModes {
			if strings.Contains(numbers, ";"+mode.number+";") {
				s.switched[mode.number] = after[0]
			}
		}
	}
	s.codedKeys = s.codedKeys || bytes.Contains(text, []byte("\x1b[>")) && keyboardProtocol().Match(text)
	s.fullScreen.Store(slices.ContainsFunc([]string{"1049", "1047", "47", "1"}, func(mode string) bool { return s.switched[mode] == 'h' }))
	s.tail = append(text[:0], text[max(0, len(text)-maxSequence):]...)
}

// reset restores each display mode that the run left switched.
func (s *screen) reset() {
	for _, mode := range displayModes {
		if last, ok := s.switched[mode.number]; ok && last != mode.normal {
			_, _ = s.file.WriteString(modePrefix + mode.number + string(mode.normal)) // A terminal that hung up needs none.
		}
	}
}
