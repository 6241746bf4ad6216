package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
)

// Asker puts questions on the caller's controlling terminal.
type Asker struct {
	tty     *os.File
	fd      int
	session *Session // nil if the command has no terminal
	live    *display.Live
	// asking is held during a question.
	asking sync.Mutex
}

// NewAsker sets cmd.OnAsk, or says why no question would be safe. Call it after Attach.
func NewAsker(cmd *confine.Command, session *Session, live *display.Live) (*Asker, error) {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, errors.New("there is no terminal")
	}
	a := &Asker{tty: os.NewFile(uintptr(fd), "/dev/tty"), fd: fd, session: session, live: live}
	if err := checkOutputs(cmd, session); err != nil {
		a.Close()
		return nil, err
	}
	cmd.OnAsk = a.ask
	return a, nil
}

// checkOutputs finds a way by which the command could write to the screen during a question.
// What is already in a pipe cannot be held back, and its reader may show it at any time.
func checkOutputs(cmd *confine.Command, session *Session) error {
	const unsafe = "%s leads to a pipe, a socket or a device, through which the command could forge a question"
	for fd, stream := range []any{1: cmd.Stdout, 2: cmd.Stderr} {
		if stream != nil && (session == nil || stream != session.slave) && mayReachScreen(fd) {
			return fmt.Errorf(unsafe, []string{1: "standard output", 2: "standard error"}[fd])
		}
	}
	for _, fd := range cmd.Policy.PassFDs {
		if mayReachScreen(fd) {
			return fmt.Errorf(unsafe, fmt.Sprint("descriptor ", fd))
		}
	}
	return nil
}

func mayReachScreen(fd int) bool {
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || unix.Fstat(fd, &stat) != nil {
		return true
	}
	kind := stat.Mode & unix.S_IFMT
	isNull := kind == unix.S_IFCHR && uint64(stat.Rdev) == unix.Mkdev(1, 3) //nolint:unconvert // Its type differs by architecture.
	isInput := kind == unix.S_IFIFO && flags&unix.O_ACCMODE == unix.O_RDONLY
	return kind != unix.S_IFREG && !isNull && !isInput
}

// Close waits until a question that the run's end has cut short is cleared away.
func (a *Asker) Close() {
	a.asking.Lock()
	defer a.asking.Unlock()
	a.tty.Close()
}

func (a *Asker) foreground() bool {
	group, err := unix.IoctlGetInt(a.fd, unix.TIOCGPGRP)
	return err == nil && int(int32(group)) == unix.Getpgrp()
}

func (a *Asker) ask(ctx context.Context, destination string) confine.Answer {
	a.asking.Lock()
	defer a.asking.Unlock()
	if ctx.Err() != nil || !a.foreground() {
		return confine.AnswerNo
	}
	answer, interrupt := a.askAlone(ctx, display.Escape(destination))
	switch {
	case interrupt.signal == 0:
	case a.session != nil && a.session.role == owning:
		a.session.passKey(interrupt.key)
	default:
		_ = unix.Kill(0, interrupt.signal) // As the terminal would have. It cannot fail for one's own group.
	}
	return answer
}

// interruption is a key that stands for a signal.
type interruption struct {
	key    byte
	signal unix.Signal
}

// askAlone has the keyboard and the screen to itself.
func (a *Asker) askAlone(ctx context.Context, destination string) (confine.Answer, interruption) {
	var leave, resume string
	if a.session != nil {
		defer a.session.stepAside()()
		leave, resume = a.session.screen.detour()
	}
	defer a.live.Hold()()
	modes, err := unix.IoctlGetTermios(a.fd, getModes)
	if err != nil || ctx.Err() != nil {
		return confine.AnswerNo, interruption{}
	}
	raw := *modes
	makeRaw(&raw)
	if unix.IoctlSetTermios(a.fd, setModes, &raw) != nil {
		return confine.AnswerNo, interruption{}
	}
	defer func() {
		if a.foreground() { // Otherwise the keys and the modes are the shell's by now.
			a.discardKeys()
			_ = unix.IoctlSetTermios(a.fd, setModes, modes) // A terminal that hung up needs none.
		}
	}()
	a.discardKeys()

	line, interrupt := newAnswerLine(), interruption{}
	if a.show(endSequence + leave + plainScreen + fmt.Sprintf(question, destination, line.once, line.run)) {
		interrupt = a.read(ctx, line, modes)
	}
	if ctx.Err() != nil {
		line.answer = confine.AnswerNo
	}
	verdict := map[confine.Answer]string{confine.AnswerNo: "refused", confine.AnswerOnce: "allowed once", confine.AnswerRun: "allowed for this run"}
	a.show(fmt.Sprintf("\r\nconfine: %s: %s\r\n", verdict[line.answer], destination) + resume)
	return line.answer, interrupt
}

// question names the destination beside each code, so that nothing above it can lend a code another meaning.
const question = "confine: the command wants to connect to %[1]s\r\n" +
	"  %[2]s  allow %[1]s once\r\n" +
	"  %[3]s  allow %[1]s for this run\r\n" +
	"  n     refuse\r\n" +
	"Type your choice and Enter: "

// read feeds line until it is done, or the question cannot go on.
func (a *Asker) read(ctx context.Context, line *answerLine, modes *unix.Termios) interruption {
	signals := map[byte]unix.Signal{modes.Cc[unix.VINTR]: unix.SIGINT, modes.Cc[unix.VQUIT]: unix.SIGQUIT, modes.Cc[unix.VSUSP]: unix.SIGTSTP}
	delete(signals, 0) // A key that is disabled.
	key := make([]byte, 1)
	for !line.done && ctx.Err() == nil && a.foreground() && a.tty.SetReadDeadline(time.Now().Add(tick)) == nil {
		_, err := a.tty.Read(key)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			return interruption{}
		case signals[key[0]] != 0:
			return interruption{key[0], signals[key[0]]}
		default:
			a.show(line.press(key[0]))
		}
	}
	return interruption{}
}

func (a *Asker) discardKeys() {
	_ = unix.IoctlSetInt(a.fd, unix.TCFLSH, unix.TCIFLUSH) // Keys that stay cannot know a code.
}

// show reports whether all of text has been written.
func (a *Asker) show(text string) bool {
	const patience = 2 * time.Second
	err := a.tty.SetWriteDeadline(time.Now().Add(patience))
	if err == nil && text != "" {
		_, err = a.tty.WriteString(text)
	}
	return err == nil
}
