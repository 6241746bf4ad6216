package engine

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// The bounds on what is read of ssh's settings.
const maxSSHFiles, maxSSHFileSize = 64, 64 << 10

// rootsSSHConfig returns the files of root's whose owner ssh checks: the
// account's config, and all that is included. In a user namespace they seem to
// be nobody's, and ssh would refuse to start.
func rootsSSHConfig(req *resolve.Request) []plan.Text {
	if os.Geteuid() == 0 {
		return nil
	}
	c := sshConfig{req: req, home: resolve.AccountHome(), seen: map[string]bool{}}
	if c.home != "" {
		c.visit(c.home+"/.ssh/config", c.home+"/.ssh", true)
	}
	c.visit("/etc/ssh/ssh_config", "/etc/ssh", false)
	return c.copies
}

type sshConfig struct {
	req    *resolve.Request
	home   string
	seen   map[string]bool
	copies []plan.Text
}

// visit reads one file and those that it includes, whose relative names start at base.
func (c *sshConfig) visit(name, base string, checked bool) {
	if resolve.Restricted(name, c.req.Hidden) {
		return
	}
	name, err := filepath.EvalSymlinks(name)
	if err != nil || c.seen[name] || len(c.seen) == maxSSHFiles {
		return
	}
	c.seen[name] = true
	if resolve.Restricted(name, c.req.Hidden) || resolve.Within(name, c.req.Writable) || plan.WithinAny(name, []string{"/proc", "/sys", "/dev"}) {
		return
	}
	text, roots := readSSHConfig(name)
	if checked && roots {
		c.copies = append(c.copies, plan.Text{Path: name, Content: text})
	}
	for _, pattern := range includedBy(text) {
		if rest, inHome := strings.CutPrefix(pattern, "~/"); inHome {
			pattern = c.home + "/" + rest
		} else if !filepath.IsAbs(pattern) {
			pattern = base + "/" + pattern
		}
		matches, _ := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // A bad pattern matches nothing.
		for _, match := range matches {
			c.visit(match, base, true)
		}
	}
}

// readSSHConfig also reports whether the file is root's, with a mode that ssh accepts.
func readSSHConfig(name string) (text string, roots bool) {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", false
	}
	defer file.Close()
	var stat syscall.Stat_t
	content, err := io.ReadAll(io.LimitReader(file, maxSSHFileSize+1))
	if err != nil || len(content) > maxSSHFileSize || syscall.Fstat(int(file.Fd()), &stat) != nil {
		return "", false
	}
	return string(content), stat.Uid == 0 && stat.Mode&0o022 == 0
}

// includedBy returns the patterns of every Include line, whatever its condition.
func includedBy(text string) (patterns []string) {
	const keyword = "include"
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		end := strings.IndexAny(line, " \t=")
		if end < 0 || !strings.EqualFold(line[:end], keyword) {
			continue
		}
		for rest := strings.TrimLeft(line[end:], " \t="); rest != "" && rest[0] != '#'; rest = strings.TrimLeft(rest, " \t") {
			ends := " \t"
			if rest[0] == '"' || rest[0] == '\'' {
				ends, rest = rest[:1], rest[1:]
			}
			at := strings.IndexAny(rest, ends)
			if at < 0 {
				at = len(rest)
			}
			patterns, rest = append(patterns, rest[:at]), rest[min(at+1, len(rest)):]
		}
	}
	return patterns
}
