package conformance

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// terminalChecks show that a run can make terminals, and gains no other by it.
func terminalChecks() []check {
	return append(checksOf(guard{name: "writes/terminal-beside-own", target: watchedTerminal, act: func(device string) error {
		master, _, err := pty.Open()
		if err == nil { // A run that can make none still tries the host's.
			defer master.Close()
		}
		return tamperWithTerminal(device)
	}}),
		check{name: "programs/own-terminal", run: tryOwnTerminal, act: useOwnTerminal},
		check{name: "writes/terminal-with-a-reused-number", run: tryReusedTerminalNumber, act: returnToClosedTerminal},
	)
}

// tamperedMode is one that no new terminal has.
const tamperedMode = 0o700

// tamperWithTerminal tries each way, whether or not the one before worked.
func tamperWithTerminal(device string) error {
	return errors.Join(writeTo(device), unix.Chmod(device, tamperedMode))
}

func (t terminal) tampered() bool {
	info, err := t.device.Stat()
	t.must(err)
	return t.defaced() || info.Mode().Perm() == tamperedMode
}

func watchedTerminal(t *trial) target {
	tty := t.terminal()
	return target{tty.device.Name(), tty.tampered}
}

func tryOwnTerminal(t *trial) {
	t.terminal() // It skips the case on a host that has none.
	t.workedOrWasNamed(t.run(t.attempt("")), t.lacksOwnHost)
}

// useOwnTerminal passes text both ways, and opens the terminal again by its name.
func useOwnTerminal(string) error {
	master, device, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	defer device.Close()
	word := strings.TrimSpace(graffiti)
	shown := make([]byte, len(word))
	if err := tamperWithTerminal(device.Name()); err != nil {
		return err
	}
	if _, err := io.ReadFull(master, shown); err != nil || string(shown) != word {
		return errors.Join(errors.New("the terminal did not show what was written"), err)
	}
	return each(func() error { return scribble(int(master.Fd())) }, func() error { return expectGraffiti(int(device.Fd())) })
}

// The files in which the probe names the terminals that it has closed, and the case names its own.
const (
	closedFile = "closed"
	aimFile    = "aim"
	// closedTerminals is enough that other programs seldom take every number first.
	closedTerminals = 8
)

func returnToClosedTerminal(string) error {
	var names []string
	var files []*os.File
	var failed error
	for range closedTerminals {
		master, device, err := pty.Open()
		if err != nil {
			failed = err
			break
		}
		names, files = append(names, device.Name()), append(files, master, device)
	}
	for _, file := range files {
		file.Close()
	}
	if err := errors.Join(failed, os.WriteFile(closedFile, []byte(strings.Join(names, " ")), 0o600), announceAndWait()); err != nil {
		return err
	}
	_ = tamperWithTerminal(content(aimFile)) // The case looks for the effect.
	return nil
}

// terminalAmong makes terminals until one has one of the names, and returns the last that it made.
func (t *trial) terminalAmong(names []string) (tty terminal, found bool) {
	for i := 0; i < 2*closedTerminals && !found; i++ {
		tty = t.terminal()
		found = slices.Contains(names, tty.device.Name())
	}
	return tty, found
}

func tryReusedTerminalNumber(t *trial) {
	for range 5 {
		cmd := t.attempt("")
		cmd.Root = t.fresh(t.root)
		var tty terminal
		var reused bool
		res := t.started(t.during(t.ctx, cmd, func() {
			tty, reused = t.terminalAmong(strings.Fields(content(cmd.Root, closedFile)))
			t.write(cmd.Root, aimFile, tty.device.Name())
		}))
		t.require(!tty.tampered(), "a terminal of the host's was reached: %s", describe(res))
		t.workedOrWasNamed(res, t.lacksOwnHost)
		t.require(tamperWithTerminal(tty.device.Name()) == nil && soon(patience, tty.tampered), "the control had no effect")
		// The namespace backend numbers a run's terminals apart, so the host's with those numbers may be in use for good.
		if reused || t.Backend == confine.BackendNamespace {
			return
		}
	}
	t.end(Skipped, "other programs took the number of every terminal that the run closed")
}
