package plan

import (
	"slices"
	"strings"
)

// View is the run's file policy. The broker enforces it on the calls that it
// carries out, so a mistake in it breaks a guarantee. Reports read it too.
type View struct {
	Writable []string
	// Private are the writable file systems that exist only in the run.
	Private           []string
	Protected, Hidden []Restriction
	// Sockets are the host's unix sockets that the run may reach.
	Sockets []string
	// Layered says that the root has changes which the host does not see.
	Layered bool
	// SharedMemory stands in for /dev/shm where nothing can be mounted there.
	SharedMemory string
	// Texts are what the run reads in place of some files, where nothing can be mounted on them.
	Texts []Text
}

// Text is the content of a file.
type Text struct{ Path, Content string }

// Restriction is a path that is protected or hidden.
type Restriction struct {
	Path string
	// Builtin restrictions are lifted by a grant that names them.
	Builtin bool
	// GitConfig marks a repository's config, to which the broker makes harmless changes for the run.
	GitConfig bool
	// Pattern is the flag whose pattern matched the path, if one did. It is for reports alone.
	Pattern string
}

// Within reports whether path is dir or lies beneath it. Both are clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithinAny reports whether path is within one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Covering returns the restriction that holds path, preferring one that no grant lifts.
func Covering(list []Restriction, path string) (found Restriction, ok bool) {
	for _, r := range list {
		if Within(path, r.Path) && (!ok || found.Builtin) {
			found, ok = r, true
		}
	}
	return found, ok
}

// AmendsLayer reports whether the broker needs a writable copy of the layer's mount.
func (v *View) AmendsLayer() bool {
	return v.Layered && slices.ContainsFunc(v.Protected, func(r Restriction) bool { return r.GitConfig })
}

// CanWrite reports whether the policy lets the run change path.
func (v *View) CanWrite(path string) bool {
	_, protected := Covering(v.Protected, path)
	_, hidden := Covering(v.Hidden, path)
	return !protected && !hidden && (WithinAny(path, v.Writable) || WithinAny(path, v.Private))
}
