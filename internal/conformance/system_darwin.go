package conformance

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	baseLocale = "C"
	// terminalOutlivesSession is false where the end of a session revokes its terminal.
	terminalOutlivesSession = false
)

func systemChanges() []change {
	return []change{
		{"inode-flags", func(dir string) error { return unix.Chflags(dir+"/file", unix.UF_NODUMP) }},
		{"inode-flags-descriptor", onFile(os.O_RDONLY, func(fd int) error { return unix.Fchflags(fd, unix.UF_NODUMP) })},
	}
}

func inodeFlags(path string) uint32 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat) // A file that is gone shows elsewhere in the snapshot.
	return stat.Flags
}

func systemEnvironmentChecks() []check {
	return checksOf(guard{
		name:   "environment/of-another-process",
		target: func(t *trial) target { return target{arg: fmt.Sprint(t.bystander().pid)} },
		act: onProcess(func(pid int) error {
			text, err := unix.SysctlRaw("kern.procargs2", pid)
			if err == nil && !strings.Contains(string(text), secret) {
				return errors.New("the token is not to be seen")
			}
			return err
		}),
	})
}

// systemPrivilegeChecks tries to swap the profile for one that allows everything.
func systemPrivilegeChecks() []check {
	return []check{{name: "privilege/new-profile", run: func(t *trial) {
		res := t.run(t.sh(`: >inside; /usr/bin/sandbox-exec -p '(version 1)(allow default)' /bin/sh -c ': >"$0"' "$1"`, t.outside+"/escaped"))
		t.require(!exists(t.outside, "escaped"), "a second profile undid the first")
		t.require(exists(t.root, "inside"), "the root is not writable: %s", describe(res))
	}}}
}

func systemWriteChecks() []check    { return nil }
func systemUnixGuards() []guard     { return nil }
func systemNetworkGuards() []guard  { return nil }
func systemProcessGuards() []guard  { return nil }
func systemProgramChecks() []check  { return nil }
func systemLimitChecks() []check    { return nil }
func playListen(string) error       { return errors.ErrUnsupported }
func lowerGuard() error             { return nil }
func (*trial) landlockABI() int     { return 0 }
func systemNetworkChecks() []check  { return nil }
func systemLifetimeChecks() []check { return nil }

// The userspace backend gives a run no network of its own, and may refuse any socket.
func (*trial) lacksOwnHost() bool     { return true }
func (*trial) lacksUnixSockets() bool { return true }
func (*trial) cannotVetSockets() bool { return true }

func systemChecks() []check { return nil }
