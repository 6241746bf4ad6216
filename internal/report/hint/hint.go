// Package hint decides which flags are safe to offer for a denial. A command
// chooses what it is refused, and so what its user is advised to paste. The
// package only advises: it enforces nothing and changes nothing on the host.
package hint

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/confine/confine/internal/core/control"
	"github.com/confine/confine/internal/core/plan"
)

// Why is the reason that a grant is not offered. It is empty for one that is.
type Why string

// The reasons that more than one rule gives.
const (
	Credentials Why = "it would reach credentials"
	Git         Why = "git runs what is named there"
	Unprintable Why = "its name holds characters that cannot be shown"
)

// maxPath is the longest path that a kernel takes.
const maxPath = 4096

// List names what is never offered. It looks at the host when it is first
// asked about a path, and is not safe for concurrent use.
type List struct {
	Account plan.Account
	// Hidden and Protected are confine's own restrictions on the run, where they are known.
	Hidden, Protected []string

	homes, stores []string
	runLater      []place
	real          map[string]string
}

// Review returns d's hint if that is safe to paste. Otherwise it returns the
// flag that tolerates d, and the reason.
func (l *List) Review(d plan.Denial) (string, Why) {
	why := cmp.Or(Why(d.Why), l.Objection(d.Target, d.Hint))
	if why == "" {
		return d.Hint, ""
	}
	return plan.Flag("--tolerate", globFor(d.Target)), why + l.agentAdvice(d)
}

// Objection says why hint, which may be empty, must not be offered for a denial of target.
func (l *List) Objection(target, hint string) Why {
	if path.IsAbs(target) && len(target) <= maxPath {
		l.load()
		if l.inStore(path.Clean(target)) {
			return Credentials
		}
	}
	flag, value, _ := Split(hint) // What is malformed is no flag, and grants nothing.
	switch flag {
	case "--write", "--read", "--allow-socket", "--allow-device":
		return l.toPath(flag, value)
	case "--allow-host":
		return toHost(hostOf(value))
	case "--allow-http":
		_, target, _ := strings.Cut(value, " ")
		host, _, _ := strings.Cut(target, "/")
		return toHost(hostOf(host))
	case "--allow-network":
		return toNetwork(hostOf(target))
	}
	return ""
}

func (l *List) toPath(flag, name string) Why {
	if !path.IsAbs(name) || len(name) > maxPath {
		return "it is not a path that can be granted"
	}
	l.load()
	given := path.Clean(name)
	name = l.resolve(given, 0)
	switch {
	case l.holdsHome(name):
		return "it would open a whole home folder"
	case l.inStore(given), l.inStore(name), l.holdsStore(name), l.inOthersSettings(name):
		return Credentials
	case plan.WithinAny(name, []string{"/proc", "/sys"}), name == "/dev", isDisk(name):
		return "it would reach the kernel's settings or a disk"
	case flag == "--allow-socket" && l.isPowerful(name):
		return "that service holds credentials or runs programs outside the run"
	case (flag == "--allow-socket" || flag == "--write") && l.ofSessions(name):
		return "no run may reach the control sockets of sessions"
	case strings.ContainsFunc(given+name, unprintable):
		return Unprintable
	case flag != "--write":
		return ""
	}
	why := l.runsLater(name)
	if why == "" && slices.Contains(l.Protected, name) {
		return "it decides what later runs, or git, may do"
	}
	return why
}

func (l *List) ofSessions(name string) bool {
	return slices.ContainsFunc(control.Folders(), func(folder string) bool { return plan.Within(name, l.resolve(path.Clean(folder), 0)) })
}

// toHost objects to the places where clouds serve an instance's credentials.
func toHost(host string) Why {
	address, _ := netip.ParseAddr(host) // A name gives the zero address, which is none of these.
	address = address.Unmap()
	if address.IsLinkLocalUnicast() || host == "metadata.google.internal" ||
		slices.Contains([]string{"fd00:ec2::254", "100.100.100.200"}, address.String()) {
		return Credentials
	}
	return ""
}

func toNetwork(host string) Why {
	address, _ := netip.ParseAddr(host) // A name gives the zero address.
	if address.Unmap().IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return "this backend cannot open the loopback without the whole network"
	}
	return toHost(host)
}

func hostOf(target string) string {
	host, _, err := net.SplitHostPort(target)
	if err != nil {
		host = target
	}
	return strings.ToLower(strings.Trim(host, "[]."))
}

// unprintable includes U+FFFD, which is what JSON makes of a byte that is not UTF-8.
func unprintable(r rune) bool { return r == utf8.RuneError || !strconv.IsGraphic(r) }

// globFor matches target, and can be shown and pasted. A star in a name must
// not widen it, so that becomes ? as each unprintable byte does.
func globFor(target string) string {
	var glob strings.Builder
	for target != "" {
		r, size := utf8.DecodeRuneInString(target)
		if r == '*' || unprintable(r) {
			glob.WriteString(strings.Repeat("?", size))
		} else {
			glob.WriteRune(r)
		}
		target = target[size:]
	}
	return glob.String()
}

// Split reads a hint as [plan.Flag] writes it: a flag, and at most one shell
// word made of plain text, single quotes and backslashes.
func Split(hint string) (flag, value string, ok bool) {
	flag, word, _ := strings.Cut(hint, " ")
	var out strings.Builder
	quoted := false
	for i := 0; i < len(word); i++ {
		switch char := word[i]; {
		case char == '\'':
			quoted = !quoted
		case quoted:
			out.WriteByte(char)
		case char == '\\' && i+1 < len(word):
			i++
			out.WriteByte(word[i])
		case char == ' ' || char == '"':
			return "", "", false
		default:
			out.WriteByte(char)
		}
	}
	if quoted {
		return "", "", false
	}
	return flag, out.String(), true
}
