package report

import (
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// Harmless is an attempt that common runtimes make and recover from. It is
// still refused and listed.
type Harmless struct {
	Op   plan.Op
	Glob string
	Why  string
}

// HarmlessAttempts is every attempt that is tolerated without --tolerate.
var HarmlessAttempts = []Harmless{
	{plan.OpWrite, "/**/__pycache__", "Python caches bytecode beside each module"},
	{plan.OpWrite, "/tmp/hsperfdata_*", "the JVM publishes counters there, whatever TMPDIR says"},
	{plan.OpRead, "/tmp/hsperfdata_*", "the JVM looks there for stale counters"},
	{plan.OpWrite, "/proc/*/coredump_filter", "the JVM tunes its own core dumps"},
	{plan.OpWrite, "/proc/*/task/*/comm", "threads name one another"},
	{plan.OpWrite, "/proc/*/oom_score_adj", "programs volunteer for the out-of-memory killer"},
	{plan.OpConnect, "/run/nscd/socket", "the C library asks the name-service cache before it reads files"},
	{plan.OpConnect, "/run/systemd/userdb", "the C library asks systemd about users"},
	{plan.OpConnect, "/run/systemd/resolve/io.systemd.Resolve", "the C library asks systemd before it uses DNS"},
	{plan.OpConnect, "/var/lib/sss/pipes/nss", "the C library asks SSSD about users"},
	{plan.OpConnect, "/run/avahi-daemon/socket", "the C library asks Avahi before it uses DNS"},
	{plan.OpConnect, "*:0", "the C library connects to port 0 to rank addresses, and sends nothing"},
	{plan.OpConnect, "::1", "libraries bind to it to learn whether IPv6 works"},
	{plan.OpSyscall, "clone3", "the C library tries it first, then uses clone"},
	{plan.OpSyscall, "io_uring_setup", "runtimes probe for it, then use ordinary calls"},
	{plan.OpSyscall, "openat2", "programs probe for it, then use openat"},
	{plan.OpSyscall, "pidfd_send_signal", "runtimes probe for it, then use kill"},
	{plan.OpSyscall, "socket(AF_NETLINK)", "programs probe for auditing and device events"},
	{plan.OpSyscall, "fcntl(F_SET_RW_HINT)", "databases tell the disk how long data will live"},
	{plan.OpSyscall, "ioctl", "programs probe what kind of file they hold"},
}

func tolerates(globs []string, d plan.Denial) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return Match(glob, d.Target) }) ||
		slices.ContainsFunc(HarmlessAttempts, func(h Harmless) bool { return h.Op == d.Op && Match(h.Glob, d.Target) })
}

// Match reports whether glob matches target or a folder above it. A * or ?
// stays within one path element and ** crosses them. A glob without a slash
// may also match any one element. The time is at most the product of the lengths.
func Match(glob, target string) bool {
	glob = strings.TrimSuffix(glob, "/")
	if glob == "" {
		return false
	}
	// ends[i] says that the glob so far can end just before target[i].
	ends := make([]bool, len(target)+1)
	ends[0] = true
	if !strings.Contains(glob, "/") {
		for i := range len(target) {
			ends[i+1] = target[i] == '/'
		}
	}
	for g := 0; g < len(glob); g++ {
		switch {
		case strings.HasPrefix(glob[g:], "**/"):
			for i, seen := 0, false; i < len(ends); i++ {
				ends[i] = ends[i] || seen && target[i-1] == '/'
				seen = seen || ends[i]
			}
			g += 2
		case glob[g] == '*':
			crosses := strings.HasPrefix(glob[g:], "**")
			for i := range len(target) {
				ends[i+1] = ends[i+1] || ends[i] && (crosses || target[i] != '/')
			}
		default:
			for i := len(target) - 1; i >= 0; i-- {
				ends[i+1] = ends[i] && (target[i] == glob[g] || glob[g] == '?' && target[i] != '/')
			}
			ends[0] = false
			if !slices.Contains(ends, true) {
				return false
			}
		}
	}
	for i := 1; i < len(target); i++ {
		if ends[i] && target[i] == '/' {
			return true
		}
	}
	return ends[len(target)]
}
