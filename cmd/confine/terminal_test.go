//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// console is a terminal with the caller's shell on it. The shell has job
// control and prompts "outer> ".
type console struct {
	t      *testing.T
	master *os.File
	dir    string

	mu   sync.Mutex
	seen string
	from int
}

func newConsole(t *testing.T) *console {
	binary := testenv.Binary(t)
	needs.AnyBackend(t)
	t.Parallel()
	c := &console{t: t, dir: testenv.TempDir(t)}
	// Without line editing the shell leaves the modes as a command left them.
	shell := exec.Command(testenv.Tool(t, "bash"), "--norc", "--noediting", "-i")
	shell.Dir = c.dir
	shell.Env = []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin", "PS1=outer> ", "TERM=xterm", "HISTFILE=", "HOME=" + testenv.TempDir(t)}
	var err error
	c.master, err = pty.StartWithSize(shell, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = shell.Process.Signal(unix.SIGHUP) // It passes this on to its jobs, if it is still there.
		c.master.Close()
		_ = shell.Wait() // It ends by that signal.
	})
	go func() {
		buffer := make([]byte, 4096)
		for {
			n, err := c.master.Read(buffer)
			c.mu.Lock()
			c.seen += string(buffer[:n])
			c.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	c.expect("outer> ")
	return c
}

// do types keys, and then waits for each text in turn.
func (c *console) do(keys string, texts ...string) {
	c.t.Helper()
	if _, err := c.master.WriteString(keys); err != nil {
		c.t.Fatal(err)
	}
	for _, text := range texts {
		c.expect(text)
	}
}

func (c *console) expect(text string) {
	c.t.Helper()
	c.until("the text "+text, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := strings.Index(c.seen[c.from:], text)
		if i >= 0 {
			c.from += i + len(text)
		}
		return i >= 0
	})
}

func (c *console) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("waited in vain for %s; the screen:\n%q", what, c.screen())
		}
	}
}

func (c *console) screen() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

func (c *console) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(c.master.Fd()), unix.TCGETS)
	if err != nil {
		c.t.Fatal(err)
	}
	return *modes
}

func (c *console) awaitRaw() {
	c.t.Helper()
	c.until("raw mode", func() bool { return c.modes().Lflag&unix.ICANON == 0 })
}

const (
	ctrlC = "\x03"
	ctrlD = "\x04"
	ctrlZ = "\x1a"
	// echoer says that it is ready, and then answers each line. The quotes keep
	// the echo of the command line from matching what the tests wait for.
	echoer = `sh -c 'echo re""ady; while read -r line; do echo "got $line"; done'`
)

func TestTerminalIsTheRunsOwn(t *testing.T) {
	c := newConsole(t)
	c.do(`tty > outer; confine run sh -c 'test -t 0 -a -t 1 -a -t 2 && stty size </dev/tty && stat -L -c %t:%T /dev/stdin >inner'; echo "status $?"`+"\n",
		"24 80\r\n", "status 0")
	c.do(`test "$(stat -c %t:%T "$(cat outer)")" != "$(cat inner)"; echo "status $?"`+"\n", "status 0")
}

func TestJobControlInside(t *testing.T) {
	c := newConsole(t)
	before := c.modes()
	c.do(`confine run --env 'PS1=in''ner> ' bash --norc -i`+"\n", "inner> ")
	if err := pty.Setsize(c.master, &pty.Winsize{Rows: 40, Cols: 100}); err != nil {
		t.Fatal(err)
	}
	c.do(`until [ "$(stty size)" != "24 80" ]; do sleep 0.05; done; stty size`+"\n", "40 100", "inner> ")
	c.do(echoer+"\n", "ready")
	c.do(ctrlZ, "Stopped", "inner> ")
	c.do("fg\n", "done'\r\n")
	c.do("one\n", "got one")
	c.do(ctrlC, "inner> ")
	c.do(`echo "status $?"`+"\n", "status 130")
	c.do("exit 3\n", "outer> ")
	c.do(`echo "status $?"`+"\n", "status 3")
	if c.modes() != before {
		t.Error("the modes were not restored")
	}
}

func TestSuspendFromOutside(t *testing.T) {
	for name, tail := range map[string]string{"alone": "", "in a pipeline": " | cat"} {
		t.Run(name, func(t *testing.T) {
			c := newConsole(t)
			c.do("confine run "+echoer+tail+"\n", "ready")
			for range 2 {
				c.do(ctrlZ, "Stopped", "outer> ")
				c.do("fg\n", "done'"+tail+"\r\n")
				if tail == "" {
					c.awaitRaw()
				}
				c.do("one\n", "got one\r\n")
			}
			c.do(ctrlD, "outer> ")
			c.do(`echo "status $?"`+"\n", "status 0")
		})
	}
}

func TestInterruptWithEachMixOfStreams(t *testing.T) {
	for _, redirect := range []string{"", "</dev/null", ">/dev/null", "</dev/null >/dev/null"} {
		t.Run(redirect, func(t *testing.T) {
			c := newConsole(t)
			c.do(`confine run sh -c 'trap "exit 9" INT; echo re""ady >&2; while :; do sleep 0.05; done' `+redirect+"\n", "ready\r\n")
			c.do(ctrlC, "outer> ")
			c.do(`echo "status $?"`+"\n", "status 9")
		})
	}
}

func TestModesAreRestoredHoweverTheRunEnds(t *testing.T) {
	const wreck = `stty raw -echo; printf "\033[?1049h\033[?25l"; `
	for name, test := range map[string]struct{ args, status string }{
		"exit":       {`sh -c '` + wreck + `'`, "0"},
		"killed":     {`sh -c '` + wreck + `kill -9 $$'`, "137"},
		"time-out":   {`--timeout 2 sh -c '` + wreck + `sleep 30'`, "124"},
		"stopped":    {`--timeout 2 sh -c '` + wreck + `kill -STOP $$'`, "124"},
		"no program": {"/no/such/program", "127"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newConsole(t)
			before := c.modes()
			c.do("confine run " + test.args + `; echo "status $?"` + "\n")
			if strings.Contains(test.args, wreck) {
				c.do("", "\x1b[?1049l", "\x1b[?25h")
			}
			c.expect("status " + test.status + "\r\n")
			if c.modes() != before {
				t.Error("the modes were not restored")
			}
		})
	}
}

func TestInTheBackground(t *testing.T) {
	c := newConsole(t)
	before := c.modes()
	c.do("confine run "+echoer+" &\n", "ready")
	c.do("echo $((6*7)); jobs\n", "42", "Running")
	if c.modes() != before {
		t.Error("a job in the background changed the modes")
	}
	c.do("fg\n")
	c.awaitRaw()
	c.do("one\n", "got one")
	c.do(ctrlD, "outer> ")
}

func TestAPasswordIsNotEchoedInAPipeline(t *testing.T) {
	c := newConsole(t)
	before := c.modes()
	c.do(`confine run sh -c 'stty -echo; echo wo""rd: >&2; read w; stty echo; echo "length ${#w}"' | cat`+"\n", "word:")
	c.do("sesame\n", "length 6", "outer> ")
	if strings.Contains(c.screen(), "sesame") || c.modes() != before {
		t.Errorf("the password was echoed, or the modes were not restored:\n%q", c.screen())
	}
}

func TestANeighbourKeepsTheKeyboard(t *testing.T) {
	c := newConsole(t)
	c.do(`confine run sh -c 'echo go; cat >stolen' | { read; stty -echo </dev/tty; echo wo""rd:; sleep 1; read w </dev/tty; echo "length ${#w}"; stty echo </dev/tty; }`+"\n", "word:")
	c.do("sesame\n", "length 6")
	c.until("echo", func() bool { return c.modes().Lflag&unix.ECHO != 0 })
	c.do("mine\n"+ctrlD, "outer> ")
	if got, err := os.ReadFile(filepath.Join(c.dir, "stolen")); string(got) != "mine\n" {
		t.Errorf("the command read %q, %v", got, err)
	}
}

func TestAPromptWithoutAKeyboardDoesNotHang(t *testing.T) {
	c := newConsole(t)
	c.do(`echo piped | confine run sh -c 'test -t 1 && cat && read x </dev/tty'; echo "status $?"`+"\n", "piped\r\n", "status 1")
}

func TestADenialWaitsForAFullScreenProgram(t *testing.T) {
	c := newConsole(t)
	script := `printf '\033[?1049h\n'; true 2>/dev/null >"$0/file"; sleep 2.5; printf 'still\040full\n\033[?1049l\n'; read key`
	c.do(`confine run --root . -- sh -c "`+strings.NewReplacer(`"`, `\"`, `$`, `\$`).Replace(script)+`" `+testenv.TempDir(t)+"\n", "still full", "confine: blocked: write to")
	c.do("\n", "outer> ")
	if count := strings.Count(c.screen(), "confine: blocked"); count != 1 {
		t.Errorf("it was shown %d times:\n%q", count, c.screen())
	}
}
