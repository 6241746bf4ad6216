//go:build linux && (amd64 || arm64)

package decode

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// Location is where a call's argument leads.
type Location struct {
	// Path is clean and has no link in it, or is empty if it could not be read.
	// For a pipe or a socket it is the kernel's description, and not absolute.
	Path string
	// Descriptor, if the argument names one of the thread's, is its entry in /proc.
	Descriptor string
	// Folder says that the name ended in a slash.
	Folder bool
	// Follow says that the call follows a link in the last element.
	Follow bool
	// Err is why the kernel's own lookup stops short of the last element.
	Err error
}

// FileOp is a call on a path, decoded.
type FileOp struct {
	*seccomp.PathCall
	Args sys.Args
	// FlagBits are the call's O_, AT_ or RENAME_ flags.
	FlagBits int
	// Target is the file that the call is on. NewName is for a rename or a link.
	Target, NewName Location
}

// Operand returns one of the arguments that say what to set.
func (op *FileOp) Operand(i int) uint64 { return op.Args[op.Value+i] }

// ReadFileOp decodes the call that th is in.
func ReadFileOp(th *ptrace.Thread, call *seccomp.PathCall) *FileOp {
	return ReadFileOpBy(th, call, Walk)
}

// Walker does what [Walk] does.
type Walker func(th *ptrace.Thread, base, name string, follow bool) Location

// ReadFileOpBy is ReadFileOp with another way of following names.
func ReadFileOpBy(th *ptrace.Thread, call *seccomp.PathCall, walk Walker) *FileOp {
	op := &FileOp{PathCall: call, Args: th.Call.Args}
	var how unix.OpenHow
	switch {
	case op.Flags != seccomp.None:
		op.FlagBits = int(int32(op.Args[op.Flags]))
	case op.Nr == sys.Creat:
		op.FlagBits = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	case op.Nr == sys.Rmdir:
		op.FlagBits = unix.AT_REMOVEDIR
	case op.Nr == unix.SYS_OPENAT2 && th.Read(op.Args[2], sys.View(&how)) == nil:
		op.FlagBits = int(how.Flags)
	}
	follow, mayBeEmpty := op.Follows, false
	switch op.Effect {
	case seccomp.Opens:
		follow = op.FlagBits&unix.O_NOFOLLOW == 0 && op.FlagBits&(unix.O_CREAT|unix.O_EXCL) != unix.O_CREAT|unix.O_EXCL
	case seccomp.Links:
		follow, mayBeEmpty = op.FlagBits&unix.AT_SYMLINK_FOLLOW != 0, op.FlagBits&unix.AT_EMPTY_PATH != 0
	case seccomp.Creates, seccomp.Removes, seccomp.Renames:
	default:
		follow, mayBeEmpty = follow && op.FlagBits&unix.AT_SYMLINK_NOFOLLOW == 0, op.FlagBits&unix.AT_EMPTY_PATH != 0
	}
	at := op.At
	if at.FD != seccomp.None && at.Path != seccomp.None && op.Args[at.Path] == 0 && (op.Effect == seccomp.SetTimes || mayBeEmpty) {
		at.Path = seccomp.None
	}
	op.Target = locate(th, walk, at, follow, mayBeEmpty)
	if op.To.Path != seccomp.None {
		op.NewName = locate(th, walk, op.To, false, false)
	}
	return op
}

func locate(th *ptrace.Thread, walk Walker, place seccomp.Place, follow, mayBeEmpty bool) Location {
	base := "/cwd"
	if place.FD != seccomp.None && int32(th.Call.Args[place.FD]) != unix.AT_FDCWD {
		base = "/fd/" + strconv.Itoa(int(int32(th.Call.Args[place.FD])))
	}
	if place.Path != seccomp.None {
		name, err := th.ReadString(th.Call.Args[place.Path])
		switch {
		case err != nil:
			return Location{Err: err}
		case name != "":
			return walk(th, base, name, follow)
		case !mayBeEmpty:
			return Location{Err: unix.ENOENT}
		}
	}
	return Describe(th.Proc(base))
}

// Describe returns the location of a descriptor's entry in /proc.
func Describe(descriptor string) Location {
	where, err := pathOf(descriptor)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return Location{Path: where, Descriptor: descriptor, Err: err}
}

// Walk follows name as the thread would, from its entry base in /proc. It
// treats every link as text, so it goes nowhere that the result does not show.
func Walk(th *ptrace.Thread, base, name string, follow bool) Location {
	const maxLinks = 40
	loc := Location{Path: "/"}
	if name[0] != '/' {
		loc = Describe(th.Proc(base))
		if loc.Err != nil {
			return loc
		}
		loc.Descriptor = ""
	}
	for links := 0; name != ""; {
		element, rest, slash := strings.Cut(name, "/")
		last := strings.Trim(rest, "/") == ""
		parent := loc.Path
		name, loc.Path, loc.Folder = rest, path.Join(parent, element), slash
		if parent == "/proc" && element == "thread-self" {
			loc.Path = "/proc/self/task/self"
		}
		entry, own := OwnEntry(loc.Path)
		if element == "" || element == "." || element == ".." || own && entry == "" || last && !follow && !slash {
			continue
		}
		link, err := readLink(reach(th, loc.Path))
		switch {
		case errors.Is(err, unix.ENAMETOOLONG):
			return Location{Err: unix.ENAMETOOLONG} // It may be a link, and lead anywhere.
		case err != nil:
			if !last && loc.Err == nil && !errors.Is(err, unix.EINVAL) {
				loc.Err = err
			}
			continue
		case last && own && path.Dir(entry) == "/fd":
			return Describe(reach(th, loc.Path))
		case links == maxLinks:
			return Location{Path: loc.Path, Err: unix.ELOOP}
		}
		links++
		loc.Path = parent
		if path.IsAbs(link) {
			loc.Path = "/"
		}
		name = link
		if slash {
			name += "/" + rest
		}
	}
	loc.Follow = follow
	return loc
}

// OwnEntry returns what follows /proc/self in name. It takes any thread there for the one that asks.
func OwnEntry(name string) (entry string, own bool) {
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
func reach(th *ptrace.Thread, name string) string {
	if entry, own := OwnEntry(name); own {
		return th.Proc(entry)
	}
	return th.Proc("/root") + name
}
