//go:build linux && (amd64 || arm64)

package setup

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/plan"
)

const (
	// makeDevices is handled and never granted.
	makeDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	changeNames = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_MAKE_DIR |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_SYM
)

// rights returns the kernel's bits for access, as far as the ruleset handles them.
func rights(l plan.Landlock, access plan.Access) (bits uint64) {
	for _, right := range []struct {
		access  plan.Access
		handled bool
		bits    uint64
	}{
		{plan.List, l.LimitReads, unix.LANDLOCK_ACCESS_FS_READ_DIR},
		{plan.Read, l.LimitReads, unix.LANDLOCK_ACCESS_FS_READ_FILE},
		{plan.Use, true, unix.LANDLOCK_ACCESS_FS_WRITE_FILE},
		{plan.Use, l.ABI >= plan.ABITruncate, unix.LANDLOCK_ACCESS_FS_TRUNCATE},
		{plan.Change, true, changeNames},
		{plan.Change, l.ABI >= plan.ABIRefer, unix.LANDLOCK_ACCESS_FS_REFER},
		{plan.Connect, l.ABI >= plan.ABISockets, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
	} {
		if access&right.access != 0 && right.handled {
			bits |= right.bits
		}
	}
	return bits
}

// restrictPaths puts the command in a Landlock domain of its own, which also
// keeps it from tracing or inspecting any process outside.
func restrictPaths(s *forkvm.Script, l plan.Landlock) {
	var scopes uint64
	if l.ABI >= plan.ABIScopes {
		scopes = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	s.Doing("make a Landlock ruleset", "")
	handled := rights(l, plan.WriteAll|plan.Connect) | makeDevices
	ruleset := s.Call(unix.SYS_LANDLOCK_CREATE_RULESET, s.Words(handled, 0, scopes), num(24)).Result()
	for _, rule := range l.Rules {
		if rule.Type != plan.Folder {
			rule.Access &^= plan.List | plan.Change
		}
		bits := rights(l, rule.Access)
		if bits == 0 {
			continue
		}
		var next forkvm.Label
		s.Doing("grant access to", rule.Path)
		attr := s.Words(bits, 0)
		open := openPath(s, rule.Path, rule.Type)
		fd := open.Into(forkvm.Cell(attr) + 8)
		s.Steady(rule.Optional)
		add := s.Call(unix.SYS_LANDLOCK_ADD_RULE, ruleset, num(unix.LANDLOCK_RULE_PATH_BENEATH), attr)
		if rule.Optional {
			open.AllowAny().Else(&next)
			add.AllowAny()
		}
		s.Close(fd)
		s.Steady(false)
		s.Mark(&next)
	}
	s.Doing("enforce the Landlock ruleset", "")
	s.Call(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset)
}
