package startup

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Watch is the state of a root's watched files at one moment. The zero Watch warns of nothing.
type Watch struct {
	root string
	// before holds a survey of each watched name that exists.
	before map[string]*survey
}

// Snapshot looks at the watched names at the top of root, which has no link in
// its own name. It does not list the root.
func Snapshot(root string) Watch {
	w := Watch{root, map[string]*survey{}}
	for _, row := range files {
		for name := range strings.FieldsSeq(row.watched) {
			if s := look(root, name); s != nil {
				w.before[name] = s
			}
		}
	}
	return w
}

// Warnings names the watched files that are new or different since the snapshot.
// It may be called many times, and from several goroutines.
func (w Watch) Warnings() (warnings []string) {
	if w.root == "" {
		return nil
	}
	if _, err := stampOf(w.root + "/."); err != nil && !isMissing(err) {
		return []string{fmt.Sprintf("%q is closed, and could not be checked for files that the host may later run", w.root)}
	}
	for _, row := range files {
		for name := range strings.FieldsSeq(row.watched) {
			if after := look(w.root, name); after != nil {
				warnings = append(warnings, w.compare(name, row.what, after)...)
			}
		}
	}
	return warnings
}

// compare bounds the warnings for each name, so that a flood in one folder hides no other.
func (w Watch) compare(top, what string, after *survey) (warnings []string) {
	const maxNamed = 5
	var before map[string]state
	if s := w.before[top]; s != nil {
		before = s.states
	}
	for _, name := range after.order {
		if old, had := before[name]; had && old.same(after.states[name]) {
			continue
		}
		if len(warnings) == maxNamed {
			return append(warnings, fmt.Sprintf("the run added or changed more files in %q than are listed", filepath.Join(w.root, top)))
		}
		warnings = append(warnings, fmt.Sprintf("the run added or changed %q, which the host may later run (%s): review it", filepath.Join(w.root, name), what))
	}
	if after.partial {
		warnings = append(warnings, fmt.Sprintf("%q was not checked in full for files that the host may later run: it is too large, or cannot be listed", filepath.Join(w.root, top)))
	}
	return warnings
}
