//go:build linux

package confine_test

import (
	"io"
	"slices"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestEventsComeWhileTheRunGoesOn(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		target := testenv.TempDir(t) + "/file"
		cmd := shell(t, backend, `true >`+target+`; true >`+target+`; read line; true`)
		input, release := io.Pipe()
		events := make(chan confine.Event, 8)
		cmd.Stdin, cmd.OnEvent = input, func(event confine.Event) {
			events <- event
			if event.Type == confine.EventDenial {
				release.Close() // Only this ends the command.
			}
		}
		result := confine.Run(t.Context(), cmd)
		if result.Status != confine.StatusBlocked {
			t.Fatalf("got %+v", result)
		}
		started, denial, finished := <-events, <-events, <-events
		if got := []confine.EventType{started.Type, denial.Type, finished.Type}; !slices.Equal(got, []confine.EventType{"started", "denial", "finished"}) {
			t.Fatalf("got %v", got)
		}
		if denial.Denial.Target != target || denial.Denial.Hint != result.Denials[0].Hint || finished.Result.Denials[0].Count != 2 {
			t.Errorf("got %+v, and then %+v", denial.Denial, finished.Result)
		}
	})
}

func TestAListenerCannotHoldUpOrBreakARun(t *testing.T) {
	backend := needs.AnyBackend(t)
	for name, listener := range map[string]func(confine.Event){
		"blocked":   func(confine.Event) { <-t.Context().Done() },
		"panicking": func(confine.Event) { panic("in the listener") },
	} {
		cmd := shell(t, backend, `true >`+testenv.TempDir(t)+`/file; : >ran`)
		cmd.OnEvent = listener
		if result := confine.Run(t.Context(), cmd); result.Status != confine.StatusBlocked || !exists(cmd.Root, "ran") {
			t.Errorf("%s: got %+v", name, result)
		}
	}
}

func TestAListenerHasAResultOfItsOwn(t *testing.T) {
	cmd := shell(t, needs.AnyBackend(t), `true >`+testenv.TempDir(t)+`/file; echo out`)
	finished := make(chan *confine.Result, 1)
	cmd.OnEvent = func(event confine.Event) {
		if event.Result != nil {
			finished <- event.Result
		}
	}
	result := confine.Run(t.Context(), cmd)
	result.Stdout[0], result.Denials[0].Count, *result.ExitCode = 'X', 99, 99
	if heard := <-finished; string(heard.Stdout) != "out\n" || heard.Denials[0].Count != 1 || *heard.ExitCode != 0 {
		t.Errorf("the caller's changes reached the listener: %+v", heard)
	}
}
