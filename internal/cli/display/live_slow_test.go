package display

import (
	"io"
	"testing"
	"time"

	"github.com/confine/confine"
)

func TestTheEndWaitsForADenialThatIsBeingWritten(t *testing.T) {
	reader, writer := io.Pipe()
	denial := confine.Denial{Op: confine.OpWrite, Target: "/file", Count: 1}
	var live Live
	live.Start(writer, nil)
	live.Add(denial)
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	live.Stop()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		live.Result(io.Discard, confine.Result{Denials: []confine.Denial{denial}})
	}()
	select {
	case <-ended:
		t.Error("confine would exit with the line unwritten")
	case <-time.After(100 * time.Millisecond):
	}
	reader.Close()
	<-ended
}
