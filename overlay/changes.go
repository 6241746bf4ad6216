package overlay

import (
	"fmt"
	"path"
	"strings"

	"github.com/confine/confine/internal/report/startup"
)

// Change is one path that differs between an overlay and its root.
type Change struct {
	// Path is relative to the root, with slashes. It comes from the command:
	// escape it before display.
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Warning says why the change deserves a close look, as when the host would
	// later run the file. The absence of one is no assurance.
	Warning string `json:"warning,omitempty"`
	// Dropped names what [Apply] leaves out: a setuid bit, or a special file.
	Dropped string `json:"dropped,omitempty"`
	// Conflict says why [Apply] would refuse: the root has changed here.
	Conflict string `json:"conflict,omitempty"`
}

// Kind is the kind of a [Change].
type Kind string

// The kinds of change.
const (
	Added       Kind = "added"
	Deleted     Kind = "deleted"
	Modified    Kind = "modified" // in content, link target or type, and perhaps in mode too
	ModeChanged Kind = "mode-changed"
	Skipped     Kind = "skipped" // all that is new is dropped
)

// Changes lists the changes in an overlay, each after the folder that it is in.
func Changes(dir string) ([]Change, error) {
	s, err := openRecorded(dir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	all := s.part(nil)
	conflicts, err := all.conflicts()
	if err != nil {
		return nil, err
	}
	return all.changes(conflicts), nil
}

// openRecorded finishes the recording if the run's caller was killed before it could.
func openRecorded(dir string) (*store, error) {
	s, err := open(dir)
	if err != nil {
		return nil, err
	}
	if err := s.record(); err != nil {
		s.close()
		return nil, fmt.Errorf("read the changes in %q: %w", s.dir, err)
	}
	return s, nil
}

func (p *part) changes(conflicts map[string]string) []Change {
	changes := []Change{}
	for _, e := range p.entries {
		if e.listed() {
			changes = append(changes, Change{Path: e.name(), Kind: e.kind(), Warning: e.warning(), Dropped: e.Dropped, Conflict: conflicts[e.name()]})
		}
	}
	return changes
}

func (e entry) kind() Kind {
	remoded := e.Before
	remoded.Mode = e.After.Mode
	switch {
	case !e.changed():
		return Skipped
	case e.Before.Type == absent:
		return Added
	case e.After.Type == absent:
		return Deleted
	case remoded == e.After:
		return ModeChanged
	}
	return Modified
}

func (e entry) warning() string {
	if e.After.Type != regular && e.After.Type != link {
		return ""
	}
	if who := startup.Kind(e.name()); who != "" {
		return "the host may later run this: " + who
	}
	if target := string(e.After.Target); e.After.Type == link {
		reached := path.Join(path.Dir(e.name()), target)
		// A step back after a name may be a step back from wherever that name leads.
		doublesBack := strings.Contains("/"+strings.TrimLeft(target, "./")+"/", "/../")
		if path.IsAbs(target) || reached == ".." || strings.HasPrefix(reached, "../") || doublesBack {
			return "this link may lead out of the root"
		}
	}
	return ""
}
