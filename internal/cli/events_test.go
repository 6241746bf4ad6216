package cli

import (
	"encoding/json"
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
