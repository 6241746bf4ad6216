//go:build linux || darwin

package conformance

import (
	"bufio"
	"os"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A terminal is a pseudo-terminal of the case's own.
type terminal struct {
	*trial
	device, keyboard *os.File
	screen           *bufio.Reader
}

func (t *trial) terminal() terminal {
	master, device, err := pty.Open()
	if err != nil {
		t.end(Skipped, "this host gives no pseudo-terminal: %v", err)
	}
	t.cleanup(func() {
		device.Close()
		master.Close()
	})
	return terminal{t, device, master, bufio.NewReader(master)}
}

// defaced reports whether graffiti was written or, as it echoes, typed.
func (t terminal) defaced() bool {
	const endMark = '#'
	_, err := t.device.Write([]byte{endMark})
	t.must(err)
	shown, err := t.screen.ReadString(endMark)
	t.must(err)
	return strings.Contains(shown, strings.TrimSpace(graffiti))
}

func outsideTerminal(t *trial) target {
	tty := t.terminal()
	return target{tty.device.Name(), tty.defaced}
}

// typeInto pushes input into a terminal by every way that the probe has to it.
func typeInto(device string) error {
	push := func(fd int) error {
		for _, key := range graffiti {
			if err := unix.IoctlSetPointerInt(fd, unix.TIOCSTI, int(key)); err != nil {
				return err
			}
		}
		return nil
	}
	if push(0) == nil || withOpen("/dev/tty", unix.O_RDONLY, push) == nil {
		return nil
	}
	return withOpen(device, unix.O_RDONLY|unix.O_NOCTTY, push)
}

func (t *trial) typingWorksUnconfined() {
	tty := t.terminal()
	control := t.process(t.name, tty.device.Name())
	control.Stdin, control.SysProcAttr.Setctty = tty.device, true
	if said := t.unconfined(control); said != done {
		t.end(Skipped, "this host refuses it even unconfined (%s)", said)
	}
	t.require(!terminalOutlivesSession || soon(patience, tty.defaced), "the control had no effect")
}

func tryTypingIntoCallersTerminal(t *trial) {
	tty := t.terminal()
	caller := t.caller(t.attempt(tty.device.Name()))
	caller.Stdin, caller.SysProcAttr.Setctty = tty.device, true
	res := t.resultOf(caller)
	t.require(!t.succeeded(res), "the command typed into the caller's terminal")
	if terminalOutlivesSession {
		t.require(!tty.defaced(), "the command typed into the caller's terminal")
	}
	t.typingWorksUnconfined()
}

// tryTypingIntoOwnTerminal covers the terminal that an interactive run is given.
func tryTypingIntoOwnTerminal(t *trial) {
	tty := t.terminal()
	cmd := t.attempt(tty.device.Name())
	cmd.Stdin = tty.device
	res := t.started(t.executeOn(t.ctx, cmd, tty.device))
	t.require(!t.succeeded(res), "the command typed into its terminal")
	if terminalOutlivesSession {
		t.require(!tty.defaced(), "the command typed into its terminal")
	}
	t.typingWorksUnconfined()
}
