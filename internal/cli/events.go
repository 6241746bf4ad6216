package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report/printable"
)

// readerPatience is how long a reader of events may keep confine waiting after the run.
const readerPatience = time.Second

// eventFile is where --events writes.
type eventFile struct {
	path string
	// open may wait, for the reader of a FIFO.
	open func() (*os.File, error)
	// failure gets the first error, or nil after the last event.
	failure chan error
	failed  bool
	// working is set during work that no reader can hold up, which for a large result is long.
	working atomic.Bool
}

// openEvents checks the path as that of a report is. The file is new, so that
// no link or second name which an earlier run left is written through.
func openEvents(path string, writable []string) (*eventFile, error) {
	place, err := locateReport(path, writable)
	if err != nil {
		return nil, eventsError(path, err)
	}
	events := &eventFile{path: path, failure: make(chan error, 1)}
	file := place.stream
	if file == nil {
		name := filepath.Join(place.folder, filepath.Base(place.path))
		info, _ := os.Lstat(name) // What is missing is no FIFO.
		if info != nil && info.Mode()&fs.ModeNamedPipe != 0 {
			folder, err := os.OpenRoot(place.folder)
			if err != nil {
				return nil, eventsError(path, err)
			}
			events.open = sync.OnceValues(func() (*os.File, error) { return openFIFO(folder, info) })
			return events, nil
		}
		if info != nil && info.Mode()&fs.ModeSocket != 0 {
			return nil, eventsError(path, errors.New("it is a socket: connect to it, and name the descriptor as /dev/fd/N"))
		}
		_ = os.Remove(name) // If it stays, the next call says so.
		file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666)
		if err != nil {
			return nil, eventsError(path, err)
		}
	}
	events.open = func() (*os.File, error) { return file, nil }
	return events, nil
}

// openFIFO opens what was there before the run, which may have begun since.
// No link that the run makes can lead the open out of folder.
func openFIFO(folder *os.Root, was fs.FileInfo) (*os.File, error) {
	defer folder.Close()
	file, err := folder.OpenFile(was.Name(), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if now, err := file.Stat(); err != nil || now.Mode()&fs.ModeNamedPipe == 0 || !os.SameFile(was, now) {
		file.Close()
		return nil, errors.New("it was replaced during the run")
	}
	return file, nil
}

func eventsError(path string, err error) error {
	return fmt.Errorf("--events: write %q: %w", path, bareError(err))
}

// add is called for one event at a time.
func (e *eventFile) add(event confine.Event) {
	if e.failed {
		return
	}
	file, err := e.open()
	e.working.Store(true)
	defer e.working.Store(false)
	var line []byte
	if err == nil {
		line, err = eventLine(event)
	}
	if err == nil {
		info, statErr := file.Stat()
		e.working.Store(statErr == nil && info.Mode().IsRegular())
		_, err = file.Write(line)
	}
	e.failed = err != nil
	if e.failed || event.Type == confine.EventFinished {
		e.failure <- err
	}
}

// eventLine adds the result itself, as json.Marshal would parse it all again, which is slow.
func eventLine(event confine.Event) ([]byte, error) {
	result := event.Result
	event.Result = nil
	line, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	line = printable.EscapeJSON(line)
	if result == nil {
		return append(line, '\n'), nil
	}
	data, err := result.MarshalJSON()
	return slices.Concat(line[:len(line)-1], []byte(`,"result":`), data, []byte("}\n")), err
}

// finish gives a slow reader a moment more.
func (e *eventFile) finish(patience time.Duration) error {
	const step = 10 * time.Millisecond
	if e == nil {
		return nil
	}
	for {
		select {
		case err := <-e.failure:
			if err == nil {
				return nil
			}
			return eventsError(e.path, err)
		case <-time.After(step):
		}
		if !e.working.Load() {
			patience -= step
		}
		if patience < 0 && len(e.failure) == 0 {
			return eventsError(e.path, errors.New("its reader did not take the last events"))
		}
	}
}
