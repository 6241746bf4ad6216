package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/confine/confine/internal/tree"
)

type fileType string

const (
	absent  fileType = ""
	regular fileType = "file"
	folder  fileType = "folder"
	link    fileType = "link"
	special fileType = "special"
)

// state is all that matters about a path. Times and owners do not.
type state struct {
	Type   fileType    `json:"type,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	Size   int64       `json:"size,omitempty"`
	Digest string      `json:"digest,omitempty"`
	Target rawName     `json:"target,omitempty"`
}

// entry is a path that a run touched, whether or not it ends up different.
type entry struct {
	Path   rawName `json:"path"`
	Before state   `json:"before,omitzero"`
	After  state   `json:"after,omitzero"`
	// Stale reports that the root's own file changed while the run had its
	// version, so that Before is not what the command started from.
	Stale bool `json:"stale,omitempty"`
	// Dropped names what the layer has and After leaves out.
	Dropped string `json:"dropped,omitempty"`
	// StagedBefore and StagedAfter are digests of what a git index staged when
	// the command got it and left it.
	StagedBefore string `json:"stagedBefore,omitempty"`
	StagedAfter  string `json:"stagedAfter,omitempty"`
	// Merged reports that overlayfs shows the root's folder through this one.
	Merged bool `json:"merged,omitempty"`
}

func (e entry) name() string  { return string(e.Path) }
func (e entry) changed() bool { return e.Before != e.After }

// listed reports whether the entry makes a [Change].
func (e entry) listed() bool { return e.changed() || e.Dropped != "" }

// facts is what only some systems tell about a file.
type facts struct {
	inode    inode
	uid, gid int
	links    uint64
	changed  time.Time
	// allocated is the bytes on disk, which leaves out holes.
	allocated int64
	whiteout  bool
}

type inode struct{ device, number uint64 }

// view reads a tree that is not changing. It finds a path only by exact names
// through real folders: never through a link, or in another case.
type view struct {
	root     *os.Root
	listings map[string]map[string]bool
	digests  map[inode]string // so that many links to one file cost one reading
}

func newView(root *os.Root) *view {
	return &view{root: root, listings: map[string]map[string]bool{}, digests: map[inode]string{}}
}

// list returns the names in a folder, and none for anything else.
func (v *view) list(dir string) (map[string]bool, error) {
	if names, ok := v.listings[dir]; ok {
		return names, nil
	}
	info, err := v.lstat(dir)
	if err != nil || info == nil || !info.IsDir() {
		return nil, err
	}
	entries, err := tree.List(v.root, dir)
	if err != nil {
		return nil, err
	}
	names := make(map[string]bool, len(entries))
	for _, entry := range entries {
		names[entry.Name()] = true
	}
	v.listings[dir] = names
	return names, nil
}

// lstat returns nil for a path that is not there.
func (v *view) lstat(name string) (fs.FileInfo, error) {
	if name != "." {
		if names, err := v.list(path.Dir(name)); err != nil || !names[path.Base(name)] {
			return nil, err
		}
	}
	return v.root.Lstat(name)
}

func (v *view) state(name string) (state, error) {
	info, err := v.lstat(name)
	if err != nil {
		return state{}, err
	}
	return v.describe(name, info)
}

func (v *view) describe(name string, info fs.FileInfo) (state, error) {
	switch {
	case info == nil:
		return state{}, nil
	case info.IsDir():
		return state{Type: folder, Mode: info.Mode().Perm()}, nil
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := v.root.Readlink(name)
		return state{Type: link, Target: rawName(target)}, err
	case !info.Mode().IsRegular():
		return state{Type: special}, nil
	}
	facts := factsOf(info)
	digest, known := v.digests[facts.inode]
	if !known {
		var err error
		digest, err = tree.Digest(v.root, name)
		if errors.Is(err, fs.ErrPermission) {
			digest = unreadableDigest(info) // It can still be deleted.
		} else if err != nil {
			return state{}, err
		}
		if facts.links > 1 {
			v.digests[facts.inode] = digest
		}
	}
	return state{Type: regular, Mode: info.Mode().Perm(), Size: info.Size(), Digest: digest}, nil
}

func unreadableDigest(info fs.FileInfo) string {
	return fmt.Sprint("unreadable, modified at ", info.ModTime().UnixNano())
}

// views opens the real root and the layer.
func (s *store) views() (root, layer *view, done func(), err error) {
	lower, err := s.openRoot()
	if err != nil {
		return nil, nil, nil, err
	}
	upper, err := os.OpenRoot(s.path(layerName))
	if err != nil {
		lower.Close()
		return nil, nil, nil, err
	}
	return newView(lower), newView(upper), func() { lower.Close(); upper.Close() }, nil
}
