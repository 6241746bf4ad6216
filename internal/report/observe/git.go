//go:build linux && (amd64 || arm64)

package observe

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
)

// isOptionalGitLock reports whether git locks its index only to save what it
// has learnt, and does as well without. A commit makes the same call, so only the command line tells.
func isOptionalGitLock(th *ptrace.Thread, op *decode.FileOp) bool {
	const maxLine = 16 << 10
	name := op.Target.Path
	if op.Effect != seccomp.Opens || op.FlagBits&unix.O_EXCL == 0 || path.Base(name) != "index.lock" || !decode.Exists(path.Dir(name)+"/HEAD") {
		return false
	}
	file, err := os.Open(th.Proc("/cmdline"))
	if err != nil {
		return false
	}
	defer file.Close()
	line, _ := io.ReadAll(io.LimitReader(file, maxLine)) // What cannot be read names no command.
	return slices.Contains([]string{"status", "diff", "describe"}, gitCommand(strings.Split(string(line), "\x00")))
}

// gitCommand returns the first argument after git's own options.
func gitCommand(args []string) string {
	if path.Base(args[0]) != "git" {
		return ""
	}
	for i := 1; i < len(args); i++ {
		switch {
		case slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"}, args[i]):
			i++
		case !strings.HasPrefix(args[i], "-"):
			return args[i]
		}
	}
	return ""
}
