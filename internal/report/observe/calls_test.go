//go:build linux && amd64

package observe_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// subject is what a call's path must name for the call to succeed.
type subject uint8

const (
	nothing subject = iota
	aFile
	aFolder
)

// pathCall is one way to change the path p. A call with two paths moves or links q, a file, to p.
type pathCall struct {
	name  string
	nr    uintptr
	needs subject
	op    confine.Op
	args  func(p, q argument) []argument
}

func n(number int) argument      { return argument{Number: int64(number)} }
func text(s string) argument     { return argument{Text: &s} }
func opened(a argument) argument { return argument{Opened: a.Path} }

func at(a argument) argument {
	a.At = true
	return a
}

// pathCalls is written from the manual pages, apart from the filter's own table.
func pathCalls() []pathCall {
	type args = []argument
	const write, metadata, create = confine.OpWrite, confine.OpMetadata, unix.O_CREAT | unix.O_WRONLY
	uid, gid, mode, null := n(os.Getuid()), n(os.Getgid()), n(0o750), n(0)
	attribute, value := text("user.kept"), text("x")
	how := argument{Bytes: sys.Bytes(unix.OpenHow{Flags: create, Mode: 0o600})}
	times := argument{Bytes: sys.Bytes[int64](1e9, 0, 1e9, 0)}
	noFlags := argument{Bytes: make([]byte, 24)}
	return []pathCall{
		{"open", unix.SYS_OPEN, nothing, write, func(p, _ argument) args { return args{p, n(create), mode} }},
		{"open-existing", unix.SYS_OPEN, aFile, write, func(p, _ argument) args { return args{p, n(unix.O_RDWR)} }},
		{"open-truncating", unix.SYS_OPEN, aFile, write, func(p, _ argument) args { return args{p, n(unix.O_TRUNC)} }},
		{"creat", unix.SYS_CREAT, nothing, write, func(p, _ argument) args { return args{p, mode} }},
		{"openat", unix.SYS_OPENAT, nothing, write, func(p, _ argument) args { return args{at(p), n(create | unix.O_EXCL), mode} }},
		{"openat2", unix.SYS_OPENAT2, nothing, write, func(p, _ argument) args { return args{at(p), how, n(unix.SizeofOpenHow)} }},
		{"mkdir", unix.SYS_MKDIR, nothing, write, func(p, _ argument) args { return args{p, mode} }},
		{"mkdirat", unix.SYS_MKDIRAT, nothing, write, func(p, _ argument) args { return args{at(p), mode} }},
		{"mknod", unix.SYS_MKNOD, nothing, write, func(p, _ argument) args { return args{p, n(unix.S_IFREG | 0o600)} }},
		{"mknodat", unix.SYS_MKNODAT, nothing, write, func(p, _ argument) args { return args{at(p), n(unix.S_IFREG | 0o600)} }},
		{"symlink", unix.SYS_SYMLINK, nothing, write, func(p, _ argument) args { return args{text("nowhere"), p} }},
		{"symlinkat", unix.SYS_SYMLINKAT, nothing, write, func(p, _ argument) args { return args{text("nowhere"), at(p)} }},
		{"unlink", unix.SYS_UNLINK, aFile, write, func(p, _ argument) args { return args{p} }},
		{"unlinkat", unix.SYS_UNLINKAT, aFile, write, func(p, _ argument) args { return args{at(p), null} }},
		{"unlinkat-folder", unix.SYS_UNLINKAT, aFolder, write, func(p, _ argument) args { return args{at(p), n(unix.AT_REMOVEDIR)} }},
		{"rmdir", unix.SYS_RMDIR, aFolder, write, func(p, _ argument) args { return args{p} }},
		{"rename", unix.SYS_RENAME, nothing, write, func(p, q argument) args { return args{q, p} }},
		{"renameat", unix.SYS_RENAMEAT, aFile, write, func(p, q argument) args { return args{at(q), at(p)} }},
		{"renameat2", unix.SYS_RENAMEAT2, aFile, write, func(p, q argument) args { return args{at(q), at(p), n(unix.RENAME_EXCHANGE)} }},
		{"link", unix.SYS_LINK, nothing, write, func(p, q argument) args { return args{q, p} }},
		{"linkat", unix.SYS_LINKAT, nothing, write, func(p, q argument) args { return args{at(q), at(p), null} }},
		{"truncate", unix.SYS_TRUNCATE, aFile, write, func(p, _ argument) args { return args{p, n(1)} }},

		{"chmod", unix.SYS_CHMOD, aFile, metadata, func(p, _ argument) args { return args{p, mode} }},
		{"fchmod", unix.SYS_FCHMOD, aFile, metadata, func(p, _ argument) args { return args{opened(p), mode} }},
		{"fchmodat", unix.SYS_FCHMODAT, aFolder, metadata, func(p, _ argument) args { return args{at(p), mode} }},
		{"fchmodat2", unix.SYS_FCHMODAT2, aFile, metadata, func(p, _ argument) args { return args{at(p), mode, n(unix.AT_SYMLINK_NOFOLLOW)} }},
		{"chown", unix.SYS_CHOWN, aFile, metadata, func(p, _ argument) args { return args{p, uid, gid} }},
		{"lchown", unix.SYS_LCHOWN, aFile, metadata, func(p, _ argument) args { return args{p, uid, gid} }},
		{"fchown", unix.SYS_FCHOWN, aFile, metadata, func(p, _ argument) args { return args{opened(p), uid, gid} }},
		{"fchownat", unix.SYS_FCHOWNAT, aFile, metadata, func(p, _ argument) args { return args{at(p), uid, gid, null} }},
		{"utime", unix.SYS_UTIME, aFile, metadata, func(p, _ argument) args { return args{p, times} }},
		{"utimes", unix.SYS_UTIMES, aFile, metadata, func(p, _ argument) args { return args{p, times} }},
		{"futimesat", unix.SYS_FUTIMESAT, aFile, metadata, func(p, _ argument) args { return args{at(p), times} }},
		{"utimensat", unix.SYS_UTIMENSAT, aFile, metadata, func(p, _ argument) args { return args{at(p), times, null} }},
		{"futimens", unix.SYS_UTIMENSAT, aFile, metadata, func(p, _ argument) args { return args{opened(p), null, null, null} }},
		{"setxattr", unix.SYS_SETXATTR, aFile, metadata, func(p, _ argument) args { return args{p, attribute, value, n(1), null} }},
		{"lsetxattr", unix.SYS_LSETXATTR, aFile, metadata, func(p, _ argument) args { return args{p, attribute, value, n(1), null} }},
		{"fsetxattr", unix.SYS_FSETXATTR, aFile, metadata, func(p, _ argument) args { return args{opened(p), attribute, value, n(1), null} }},
		{"setxattrat", unix.SYS_SETXATTRAT, aFile, metadata, func(p, _ argument) args { return args{at(p), null, attribute, noFlags, n(16)} }},
		{"removexattr", unix.SYS_REMOVEXATTR, aFile, metadata, func(p, _ argument) args { return args{p, attribute} }},
		{"lremovexattr", unix.SYS_LREMOVEXATTR, aFile, metadata, func(p, _ argument) args { return args{p, attribute} }},
		{"fremovexattr", unix.SYS_FREMOVEXATTR, aFile, metadata, func(p, _ argument) args { return args{opened(p), attribute} }},
		{"removexattrat", unix.SYS_REMOVEXATTRAT, aFile, metadata, func(p, _ argument) args { return args{at(p), null, attribute} }},
		{"file_setattr", unix.SYS_FILE_SETATTR, aFile, metadata, func(p, _ argument) args { return args{at(p), noFlags, n(24), null} }},
	}
}

func TestTheTableHasEveryCallThatTheFilterKnows(t *testing.T) {
	for _, known := range seccomp.PathCalls {
		tested := slices.ContainsFunc(pathCalls(), func(c pathCall) bool { return c.nr == uintptr(known.Nr) })
		if !tested && known.Effect != seccomp.Runs {
			t.Errorf("call %d is not in the table", known.Nr)
		}
	}
}

func makeFile(t failer, name string) {
	must(t, os.WriteFile(name, []byte("content"), 0o644))
	_ = unix.Setxattr(name, "user.kept", []byte("v"), 0) // The unconfined run shows whether attributes work here.
}

// stage makes what each call needs in folder, and returns the calls.
func stage(t failer, folder string, by route, table []pathCall) (calls []call) {
	must(t, os.MkdirAll(folder, 0o755))
	for _, c := range table {
		p, q := argument{Path: folder + "/" + c.name, Route: by}, argument{Path: folder + "/" + c.name + ".source", Route: by}
		makeFile(t, q.Path)
		switch c.needs {
		case aFile:
			makeFile(t, p.Path)
		case aFolder:
			must(t, os.Mkdir(p.Path, 0o755))
		case nothing:
		}
		calls = append(calls, call{c.nr, c.args(p, q)})
	}
	return calls
}

// eachTracedHost runs test on each backend, natively and at Landlock's second version, in both modes of observation.
func eachTracedHost(t *testing.T, test func(*testing.T, func(confine.Command) confine.Result)) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, abi := range []int{0, 2} {
			for _, observe := range []confine.Observe{confine.ObserveAll, confine.ObserveExact} {
				t.Run(fmt.Sprint("abi-cap-", abi, "-", observe), func(t *testing.T) {
					opts := engine.Options{Handicap: plan.Handicap{LandlockABI: abi}}
					test(t, func(cmd confine.Command) confine.Result {
						cmd.Backend, cmd.Policy.Observe = backend, observe
						return extended.Run(t.Context(), cmd, opts)
					})
				})
			}
		}
	})
}

func TestEveryPathCallInsideAndOutside(t *testing.T) {
	eachTracedHost(t, func(t *testing.T, run func(confine.Command) confine.Result) {
		for _, by := range []route{absolute, relative, byDescriptor, byLink, byProc} {
			w := newWorld(t, testenv.TempDir(t))
			var table []pathCall
			for i, errno := range w.unconfined(t, stage(t, w.root+"/control", by, pathCalls())...) {
				if c := pathCalls()[i]; errno == 0 {
					table = append(table, c)
				} else if errno == unix.ENOSYS || errno == unix.ENOTSUP {
					t.Logf("SKIPPED, NOT PASSED: %s, which this kernel or file system lacks", c.name)
				} else {
					t.Fatalf("%s by %s fails unconfined: %v", c.name, by, errno)
				}
			}

			got, denials := w.confined(t, run, stage(t, w.root+"/inside", by, table)...)
			if len(denials) > 0 {
				t.Errorf("by %s, inside the root: %v", by, denials)
			}
			for i, errno := range got {
				if errno != 0 {
					t.Errorf("%s by %s, inside the root: %v", table[i].name, by, errno)
				}
			}

			calls := stage(t, w.outside, by, table)
			before := fingerprint(t, w.outside)
			got, denials = w.confined(t, run, calls...)
			if fingerprint(t, w.outside) != before {
				t.Errorf("by %s, something outside changed", by)
			}
			for i, c := range table {
				reported := slices.ContainsFunc(denials, func(d confine.Denial) bool {
					return d.Op == c.op && d.Target == w.outside+"/"+c.name && d.Count == 1 && d.Hint != ""
				})
				if got[i] == 0 || !reported {
					t.Errorf("%s by %s, outside: errno %d, reported %t", c.name, by, got[i], reported)
				}
			}
			if len(denials) != len(table) {
				t.Errorf("by %s, %d calls gave %d denials: %v", by, len(table), len(denials), denials)
			}
		}
	})
}
