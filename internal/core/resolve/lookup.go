package resolve

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// finder looks paths up as the caller would without capabilities, and asks the
// kernel about each name once.
type finder struct {
	seen map[string]node
	uid  int
	// here is the working folder, once it has been needed.
	here string
	// layer covers root, if that is not empty.
	root  string
	layer plan.Layer
}

type node struct {
	kind plan.FileType
	// rights are the caller's by the mode alone, which is all that binds root here.
	rights right
	link   string
	// owned says that the caller can change the mode.
	owned bool
	// refused says that the folder above cannot be entered.
	refused bool
	// shared says that it has more than one name.
	shared bool
}

// right is a set of the bits that access(2) takes.
type right uint32

const (
	mayEnter right = 1 << iota
	mayWrite
	mayRead
)

// found is where a name leads. If that is nowhere, its Type is Missing.
type found struct {
	Path
	// links are the links that were followed.
	links []string
	// barrier is the folder that could not be entered, if that ended the search.
	barrier string
}

func newFinder() *finder { return &finder{seen: make(map[string]node, 24), uid: os.Geteuid()} }

func (f *finder) node(name string) node {
	n, known := f.seen[name]
	if known {
		return n
	}
	onDisk := f.onDisk(name)
	n = inspect(onDisk, f.uid)
	if n.kind == plan.Link {
		n.link, _ = os.Readlink(onDisk) // A link that has gone leads to its folder.
	}
	f.seen[name] = n
	return n
}

// absolute puts the working folder before a relative name. That is $PWD where it
// is right, so the links through which the caller came here are checked too.
func (f *finder) absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	if f.here == "" {
		here, err := os.Getwd()
		if err != nil {
			return name
		}
		f.here = here
	}
	return f.here + "/" + name
}

// find follows name, which is taken from the working folder if it is relative.
func (f *finder) find(name string) found {
	const maxLinks = 40
	name = f.absolute(name)
	if !path.IsAbs(name) {
		return found{Path: Path{Name: name}}
	}
	at := found{Path: Path{"/", plan.Folder}}
	for name != "" {
		var element string
		element, name, _ = strings.Cut(name, "/")
		if element == "" || element == "." {
			continue
		}
		parent, next := at.Path, path.Join(at.Name, element)
		var n node
		if parent.Type == plan.Folder {
			n = f.node(next)
			if n.refused || f.uid == 0 && f.node(parent.Name).rights&mayEnter == 0 {
				n, at.barrier = node{}, parent.Name
			}
		}
		switch {
		case n.kind != plan.Link:
			at.Path = Path{next, n.kind}
		case len(at.links) == maxLinks:
			at.Path = Path{Name: next}
		default:
			at.links, name = append(at.links, next), n.link+"/"+name
			if path.IsAbs(n.link) {
				at.Name = "/"
			}
		}
	}
	return at
}

// can reports whether the caller has all of want on a path that find returned.
func (f *finder) can(p Path, want right) bool {
	return p.Type != plan.Missing && (f.uid != 0 || f.node(p.Name).rights&want == want) && accessible(p.Name, want)
}

func typeOf(mode fs.FileMode) plan.FileType {
	switch {
	case mode.IsDir():
		return plan.Folder
	case mode&fs.ModeSymlink != 0:
		return plan.Link
	case mode&fs.ModeSocket != 0:
		return plan.Socket
	case mode&fs.ModeDevice != 0:
		return plan.Device
	case mode&fs.ModeNamedPipe != 0:
		return plan.Pipe
	default:
		return plan.File
	}
}

// List returns the entries of a folder by name, and whether that is all of
// them: there may be more than limit, or the folder may be unreadable.
func List(folder string, limit int) (entries []plan.Entry, whole bool) {
	dir, err := openFolder(folder)
	if err != nil {
		return nil, false
	}
	defer dir.Close()
	listed, _ := dir.ReadDir(limit + 1) // An empty folder is an error too.
	for _, entry := range listed[:min(len(listed), limit)] {
		entries = append(entries, plan.Entry{Name: entry.Name(), Type: typeOf(entry.Type())})
	}
	slices.SortFunc(entries, func(a, b plan.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, len(listed) <= limit
}
