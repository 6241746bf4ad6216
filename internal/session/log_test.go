package session

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/confine/confine"
)

func TestALogKeepsOnlyTheLatest(t *testing.T) {
	var r recorder
	for i := range maxLogDenials + 3 {
		r.hear(confine.Event{Denial: &confine.Denial{Op: confine.OpWrite, Target: "/" + strconv.Itoa(i)}})
	}
	line := []byte(strings.Repeat("x", 1023) + "\n")
	for range 4 * maxLogOutput / len(line) {
		_, _ = r.Write(line)
	}
	if held := len(r.log.Output); held > 2*maxLogOutput {
		t.Errorf("%d bytes are held before anyone asks", held)
	}
	_, _ = r.Write([]byte("last"))
	log := r.snapshot()
	if len(log.Output) != maxLogOutput || !bytes.HasSuffix(log.Output, []byte("last")) || log.LostBytes != 3*maxLogOutput+4 {
		t.Errorf("%d bytes were kept and %d lost", len(log.Output), log.LostBytes)
	}
	if len(log.Denials) != maxLogDenials || log.Denials[0].Target != "/3" || log.LostDenials != 3 {
		t.Errorf("%d denials were kept, from %q, and %d lost", len(log.Denials), log.Denials[0].Target, log.LostDenials)
	}
}

func TestLoggedOutputCannotPassForConfinesOwn(t *testing.T) {
	var out strings.Builder
	log := Log{Output: []byte("\x1b[1;32mready\x1b[0m\tnow\r\nconfine: a\rconfine: b\x1b[2J")}
	const want = "| ready\tnow\n| confine: a\\rconfine: b\\x1b[2J\n"
	if err := log.Print(&out); err != nil || out.String() != want {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
