package gateway_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

// console is a terminal on which a shell with job control runs one script. There, "run" is
// "confine run --ask", and $GET fetches a page from a host that is not allowed.
type console struct {
	*testing.T
	master      *os.File
	dir         string
	before      unix.Termios
	connections *atomic.Int32

	mu   sync.Mutex
	seen string
	from int
}

func newConsole(t *testing.T, backend confine.Backend, script string) *console {
	port, connections := web(t)
	c := &console{T: t, dir: testenv.TempDir(t), connections: connections}
	run := fmt.Sprintf(`run() { %s run --ask --backend %s --env GET "$@"; }; trap : INT; read; `, testenv.Binary(t), backend)
	shell := exec.Command(tool(t, "bash"), "--norc", "-m", "-c", run+script+`; echo "status $?"; read`)
	shell.Dir = c.dir
	shell.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + testenv.TempDir(t), "GET=" + tool(t, "curl") + " -s http://allowed.test:" + port}
	var err error
	if c.master, err = pty.StartWithSize(shell, &pty.Winsize{Rows: 24, Cols: 80}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = shell.Process.Signal(unix.SIGHUP) // It may have ended.
		c.master.Close()
		_ = shell.Wait() // It ends by that signal.
	})
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := c.master.Read(buffer)
			c.mu.Lock()
			c.seen += string(buffer[:n])
			c.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	c.before = c.modes()
	c.press("\n")
	return c
}

func (c *console) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(c.master.Fd()), unix.TCGETS)
	if err != nil {
		c.Fatal(err)
	}
	return *modes
}

func (c *console) press(keys string) {
	if _, err := c.master.WriteString(keys); err != nil {
		c.Fatal(err)
	}
}

func (c *console) until(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.Fatalf("waited in vain for %q; the screen:\n%q", what, c.seen)
		}
	}
}

// expect waits for a pattern. It returns all that came before its end, and then its groups.
func (c *console) expect(pattern string) (found []string) {
	c.Helper()
	re := regexp.MustCompile(`(?s)^.*?` + pattern)
	c.until(pattern, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if found = re.FindStringSubmatch(c.seen[c.from:]); found != nil {
			c.from += len(found[0])
		}
		return found != nil
	})
	return found
}

const questionPattern = `wants to connect to allowed\.test:\d+\r\n  (\w+)  allow \S+ once\r\n  (\w+)  allow \S+ for this run\r\n.*?Enter: `

func (c *console) question() (once, run string) {
	c.Helper()
	found := c.expect(questionPattern)
	return found[1], found[2]
}

func (c *console) awaitFile(name string) {
	c.Helper()
	c.until(name, func() bool { _, err := os.Stat(filepath.Join(c.dir, name)); return err == nil })
}

func (c *console) touch(name string) {
	if err := os.WriteFile(filepath.Join(c.dir, name), nil, 0o644); err != nil {
		c.Fatal(err)
	}
}

// ends returns the rest of the screen.
func (c *console) ends(status string, connections int32) string {
	c.Helper()
	found := c.expect(`status (\d+)\r`)
	if found[1] != status || c.connections.Load() != connections || c.modes() != c.before {
		c.Errorf("%d connections, modes restored: %t, the screen:\n%q", c.connections.Load(), c.modes() == c.before, found[0])
	}
	return found[0]
}

func onAConsole(t *testing.T, script string, test func(*console)) {
	t.Helper()
	onEachBackend(t, func(t *testing.T, backend confine.Backend) { test(newConsole(t, backend, script)) })
}

func TestTheTerminalAsksWithEachMixOfStreams(t *testing.T) {
	for name, form := range map[string]string{
		"all": "run %s", "piped input": "echo | run %s", "to a file": "run %s >out", "json": "run --json %s", "none": "run %s </dev/null >out 2>&1",
	} {
		t.Run(name, func(t *testing.T) {
			onAConsole(t, fmt.Sprintf(form, `sh -c '$GET && $GET && $GET'`), func(c *console) {
				once, _ := c.question()
				c.press(once + "\r")
				_, run := c.question()
				c.press("x\x7f" + strings.ToUpper(run) + "\r")
				c.ends("0", 3)
			})
		})
	}
}

func TestOnlyThisQuestionsCodeIsAYes(t *testing.T) {
	onAConsole(t, `run sh -c '$GET; $GET; $GET; true'`, func(c *console) {
		once, run := c.question()
		// Focus, position, attribute, clipboard, title and mouse reports are no keys.
		c.press("\x1b[I\x1b[1;1R" + once[:2] + "\x1b[?62;4c\x1b]52;c;eQ==\a\x1b]ly\r\x1b\\\x1b[<0;1;1M" + once[2:] + "\r")
		c.question()
		c.press("y\r" + once + "\r" + run + "\r")
		if screen := c.ends("123", 1); !strings.Contains(screen, "blocked: connect") || strings.Contains(screen, "wants to") {
			c.Errorf("the screen:\n%q", screen)
		}
	})
}

func TestTheCommandHasNeitherScreenNorKeysDuringAQuestion(t *testing.T) {
	const script = `tty >outer; run sh -c 'printf "\033[?1049h\033[8m\033(0\033]0;"; $GET >page &
		until [ -e asked ]; do sleep 0.02; done; echo forged; echo forged >/dev/tty; echo forged 2>/dev/null >"$(cat outer)"
		head -c 4 2>/dev/null <"$(cat outer)"; touch written; wait; cat page; read line; echo "read $line."'`
	onAConsole(t, script, func(c *console) {
		found := c.expect(`\]0;(.*?)confine: the command ` + questionPattern)
		if reset := found[1]; !strings.HasPrefix(reset, "\x18\x1b\\") || !strings.Contains(reset, "\x1b[?1049l") || !strings.Contains(reset, "\x1b(B\x1b[0m") {
			c.Errorf("the question follows %q", reset)
		}
		c.touch("asked")
		c.awaitFile("written")
		c.press(found[2] + "\r")
		if during := c.expect(`allowed once`)[0]; strings.Contains(during, "forged") {
			c.Errorf("during the question: %q", during)
		}
		c.expect(`\x1b\[\?1049h.*forged.*hello`)
		c.press("mine\r")
		c.expect(`read mine\.`)
	})
}

func TestAQuestionIsCutShort(t *testing.T) {
	const waiter = `sh -c 'trap "exit 9" INT; $GET; while :; do sleep 0.05; done'`
	for name, test := range map[string]struct{ script, keys, status string }{
		"no":                   {`run sh -c '$GET; true'`, "n\r", "123"},
		"interrupt":            {"run " + waiter, "\x03", "9"},
		"interrupt with input": {"run " + waiter + " </dev/null", "\x03", "9"},
		"time-out":             {"run --timeout 2s $GET", "", "124"},
	} {
		t.Run(name, func(t *testing.T) {
			onAConsole(t, test.script, func(c *console) {
				c.question()
				c.press(test.keys)
				c.expect("confine: refused: allowed.test")
				c.ends(test.status, 0)
			})
		})
	}
}

func TestWhereNoQuestionIsPut(t *testing.T) {
	const get = `sh -c '$GET; true'`
	for name, test := range map[string]struct{ script, says string }{
		"background":  {"run " + get + " & wait $!", "blocked: connect"},
		"pipeline":    {"set -o pipefail; run " + get + " | cat", "standard output leads to a pipe"},
		"passed":      {"run --pass-fd 3 " + get + " 3> >(cat)", "descriptor 3 leads to a pipe"},
		"no terminal": {`export -f run; setsid -w bash -c 'run sh -c "$GET; true"' </dev/null >out 2>&1; s=$?; cat out; (exit $s)`, "there is no terminal"},
	} {
		t.Run(name, func(t *testing.T) {
			onAConsole(t, test.script, func(c *console) {
				if screen := c.ends("123", 0); strings.Contains(screen, "wants to") || !strings.Contains(screen, test.says) {
					c.Errorf("the screen:\n%q", screen)
				}
			})
		})
	}
}

func TestTheSuspendKeyEndsAQuestion(t *testing.T) {
	onAConsole(t, `run sh -c 'trap "exit 9" CONT; $GET; while :; do sleep 0.05; done'; echo suspended; fg`, func(c *console) {
		c.question()
		c.press("\x1a")
		c.expect("confine: refused: allowed.test.*suspended")
		c.ends("9", 0)
	})
}

func TestKeysTypedAheadAnswerNothing(t *testing.T) {
	onAConsole(t, `run sh -c 'touch ready; until [ -e typed ]; do sleep 0.02; done; $GET' </dev/null`, func(c *console) {
		c.awaitFile("ready")
		c.press("n\r")
		c.expect("n\r\n")
		c.touch("typed")
		once, _ := c.question()
		c.press(once + "\r")
		c.ends("0", 1)
	})
}
