package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report/printable"
)

func TestEventLineIsTheEventsJSON(t *testing.T) {
	const odd = "<\x00\x7f\u202e\U000e0001\xff\n}"
	for _, event := range []confine.Event{
		{Version: 1, Type: confine.EventStarted},
		{Version: 1, Type: confine.EventDenial, Denial: &confine.Denial{Target: odd}},
		{Version: 1, Type: confine.EventFinished, Result: &confine.Result{Stdout: []byte(odd)}},
	} {
		plain, err := json.Marshal(event)
		if err != nil {
			t.Fatal(err)
		}
		got, err := eventLine(event)
		if want := string(printable.EscapeJSON(plain)) + "\n"; err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
		if event.Type != confine.EventStarted && !strings.Contains(string(got), `\u007f\u202e\udb40\udc01`) {
			t.Errorf("%q is not escaped", got)
		}
	}
}

func TestOnlyAReaderCanLoseTheLastEvent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unread, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer pipe.Close()

	last := confine.Event{Type: confine.EventFinished, Result: &confine.Result{Stdout: make([]byte, 4<<20)}}
	finish := func(to *os.File) error {
		opened := make(chan struct{})
		events := &eventFile{failure: make(chan error, 1), open: func() (*os.File, error) {
			close(opened)
			return to, nil
		}}
		go events.add(last)
		<-opened
		for to == file && !events.working.Load() && len(events.failure) == 0 {
			runtime.Gosched()
		}
		return events.finish(0)
	}
	if err := finish(file); err != nil {
		t.Errorf("a regular file: %v", err)
	}
	if data, err := os.ReadFile(path); err != nil || !strings.HasSuffix(string(data), "}}\n") {
		t.Errorf("the file ends early, after %d bytes: %v", len(data), err)
	}
	if finish(pipe) == nil {
		t.Error("a pipe that nobody reads took the event")
	}
}
