//go:build linux && full

package agents

import (
	"os/exec"
	"regexp"
	"time"

	"github.com/confine/confine/internal/testenv"
)

// A step presses keys once the screen matches a pattern.
type step struct {
	pattern string
	keys    []string
}

var (
	enter = []string{"Enter"}
	task  = []string{"go", "Enter"}
)

// converse runs a command in a terminal, takes the steps, and waits for its end.
func (d desk) converse(args []string, steps []step) {
	d.Helper()
	program, socket := testenv.Tool(d, "tmux"), testenv.TempDir(d)+"/tmux"
	tmux := func(args ...string) string {
		cmd := exec.Command(program, append([]string{"-S", socket, "-f", "/dev/null"}, args...)...)
		cmd.Dir, cmd.Env = d.home+"/project", d.env
		out, err := cmd.CombinedOutput()
		if err != nil {
			d.Fatalf("tmux %q: %v\n%s", args, err, out)
		}
		return string(out)
	}
	tmux(append([]string{"new", "-d", "-x", "160", "-y", "60", "sh", "-c", `"$@"; echo the-run-ended; read line`, "sh"}, args...)...)
	defer tmux("kill-server")
	for _, next := range append(steps, step{pattern: "the-run-ended"}) {
		wanted, deadline := regexp.MustCompile(next.pattern), time.Now().Add(90*time.Second)
		for screen := ""; !wanted.MatchString(screen); screen = tmux("capture-pane", "-p") {
			if time.Now().After(deadline) {
				d.Fatalf("no %q on the screen:\n%s", next.pattern, screen)
			}
			time.Sleep(100 * time.Millisecond)
		}
		for _, key := range next.keys {
			time.Sleep(700 * time.Millisecond) // Agents take keys that come sooner for a paste, or a slip.
			tmux("send-keys", key)
		}
	}
}
