//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// location is where a call's argument leads.
type location struct {
	// path is clean and has no link in it, or is empty if it could not be read.
	// For a pipe or a socket it is the kernel's description, and not absolute.
	path string
	// descriptor, if the argument names one of the thread's, is its entry in /proc.
	descriptor string
	// folder says that the name ended in a slash.
	folder bool
	// follow says that the call follows a link in the last element.
	follow bool
	// err is why the kernel's own lookup stops short of the last element.
	err error
}

func (l location) target() string {
	if l.path == "" {
		return plan.Unknown
	}
	return l.path
}

// fileOp is a call on a path, decoded.
type fileOp struct {
	*seccomp.PathCall
	args   sys.Args
	flags  int
	at, to location
}

func (op *fileOp) value(i int) uint64 { return op.args[op.Value+i] }

func (t *Tracer) readFileOp(th *thread) *fileOp {
	op := &fileOp{PathCall: th.rule.Path, args: th.call.Args}
	var how unix.OpenHow
	switch {
	case op.Flags != seccomp.None:
		op.flags = int(int32(op.args[op.Flags]))
	case op.Nr == sys.Creat:
		op.flags = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	case op.Nr == sys.Rmdir:
		op.flags = unix.AT_REMOVEDIR
	case op.Nr == unix.SYS_OPENAT2 && th.read(op.args[2], sys.View(&how)) == nil:
		op.flags = int(how.Flags)
	}
	follow, mayBeEmpty := op.Follows, false
	switch op.Effect {
	case seccomp.Opens:
		follow = op.flags&unix.O_NOFOLLOW == 0 && op.flags&(unix.O_CREAT|unix.O_EXCL) != unix.O_CREAT|unix.O_EXCL
	case seccomp.Links:
		follow, mayBeEmpty = op.flags&unix.AT_SYMLINK_FOLLOW != 0, op.flags&unix.AT_EMPTY_PATH != 0
	case seccomp.Creates, seccomp.Removes, seccomp.Renames:
	default:
		follow, mayBeEmpty = follow && op.flags&unix.AT_SYMLINK_NOFOLLOW == 0, op.flags&unix.AT_EMPTY_PATH != 0
	}
	at := op.At
	if at.FD != seccomp.None && at.Path != seccomp.None && op.args[at.Path] == 0 && (op.Effect == seccomp.SetTimes || mayBeEmpty) {
		at.Path = seccomp.None
	}
	op.at = t.locate(th, at, follow, mayBeEmpty)
	if op.To.Path != seccomp.None {
		op.to = t.locate(th, op.To, false, false)
	}
	return op
}

func (t *Tracer) locate(th *thread, place seccomp.Place, follow, mayBeEmpty bool) location {
	base := "/cwd"
	if place.FD != seccomp.None && int32(th.call.Args[place.FD]) != unix.AT_FDCWD {
		base = "/fd/" + strconv.Itoa(int(int32(th.call.Args[place.FD])))
	}
	if place.Path != seccomp.None {
		name, err := th.readString(th.call.Args[place.Path])
		switch {
		case err != nil:
			return location{err: err}
		case name != "":
			return t.walk(th, base, name, follow)
		case !mayBeEmpty:
			return location{err: unix.ENOENT}
		}
	}
	return describe(th.proc(base))
}

// describe returns the location of a descriptor's entry in /proc.
func describe(descriptor string) location {
	where, err := pathOf(descriptor)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return location{path: where, descriptor: descriptor, err: err}
}

// walk follows name as the thread would, from its entry base in /proc. It
// treats every link as text, so it goes nowhere that the result does not show.
func (t *Tracer) walk(th *thread, base, name string, follow bool) location {
	const maxLinks = 40
	loc := location{path: "/"}
	if name[0] != '/' {
		loc = describe(th.proc(base))
		if loc.err != nil {
			return loc
		}
		loc.descriptor = ""
	}
	for links := 0; name != ""; {
		element, rest, slash := strings.Cut(name, "/")
		last := strings.Trim(rest, "/") == ""
		parent := loc.path
		name, loc.path, loc.folder = rest, path.Join(parent, element), slash
		if parent == "/proc" && element == "thread-self" {
			loc.path = "/proc/self/task/self"
		}
		entry, own := ownEntry(loc.path)
		if element == "" || element == "." || element == ".." || own && entry == "" || last && !follow && !slash {
			continue
		}
		link, err := readLink(t.reach(th, loc.path))
		switch {
		case errors.Is(err, unix.ENAMETOOLONG):
			return location{err: unix.ENAMETOOLONG} // It may be a link, and lead anywhere.
		case err != nil:
			if !last && loc.err == nil && !errors.Is(err, unix.EINVAL) {
				loc.err = err
			}
			continue
		case last && own && path.Dir(entry) == "/fd":
			return describe(t.reach(th, loc.path))
		case links == maxLinks:
			return location{path: loc.path, err: unix.ELOOP}
		}
		links++
		loc.path = parent
		if path.IsAbs(link) {
			loc.path = "/"
		}
		name = link
		if slash {
			name += "/" + rest
		}
	}
	loc.follow = follow
	return loc
}

// ownEntry returns what follows /proc/self in name. It takes any thread there for the one that asks.
func ownEntry(name string) (entry string, own bool) {
	if !plan.Within(name, "/proc/self") {
		return "", false
	}
	entry = strings.TrimPrefix(name, "/proc/self")
	if thread, ok := strings.CutPrefix(entry, "/task/"); ok {
		return strings.TrimLeftFunc(thread, func(r rune) bool { return r != '/' }), true
	}
	return entry, true
}

// reach returns the name by which the tracer gets to a path of the thread's.
func (t *Tracer) reach(th *thread, name string) string {
	switch entry, own := ownEntry(name); {
	case own:
		return th.proc(entry)
	case t.plan.Isolation.Namespaced():
		return th.proc("/root") + name
	default:
		return name
	}
}

// handle is an O_PATH descriptor: a file that can no longer be swapped for another.
type handle struct {
	fd int
	// path is where the file is, by the kernel's account.
	path string
	stat unix.Statx_t
}

// name reaches the very file, even if it is a link.
func (h *handle) name() string { return "/proc/self/fd/" + strconv.Itoa(h.fd) }

func (h *handle) is(kind uint16) bool { return h.stat.Mode&unix.S_IFMT == kind }

func (h *handle) readStat() error {
	return unix.Statx(h.fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME|unix.STATX_MNT_ID, &h.stat)
}

func (h *handle) close() { unix.Close(h.fd) }

// grasp opens a location, through the thread's own mounts.
func (t *Tracer) grasp(th *thread, loc location) (*handle, error) {
	if loc.err != nil {
		return nil, loc.err
	}
	fd, err := openLocation(th, loc)
	if err != nil {
		return nil, err
	}
	h := &handle{fd: fd}
	if len(loc.path) >= unix.PathMax && loc.descriptor == "" {
		h.path = loc.path // It was opened by this very path, through no link.
	} else {
		h.path, err = pathOf(h.name())
	}
	if err == nil {
		err = h.readStat()
	}
	if err == nil && loc.folder && !h.is(unix.S_IFDIR) {
		err = unix.ENOTDIR
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func openLocation(th *thread, loc location) (int, error) {
	const flags = unix.O_PATH | unix.O_CLOEXEC
	if loc.descriptor != "" {
		return unix.Open(loc.descriptor, flags, 0)
	}
	root, err := unix.Open(th.proc("/root"), flags, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(root)
	return openInSteps(root, "./"+loc.path, flags|unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
}
