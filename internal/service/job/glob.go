package job

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	maxGlobs     = 64
	maxGlobBytes = 256
	anyDepth     = "**"
)

// Globs name files from the top of the root. Only *, ? and ** are special.
type Globs []string

func (g Globs) check() error {
	if len(g) > maxGlobs {
		return fmt.Errorf("collect: %d patterns are more than the limit of %d", len(g), maxGlobs)
	}
	for _, glob := range g {
		if err := checkGlob(glob); err != nil {
			return fmt.Errorf("collect: %.100q %w", glob, err)
		}
	}
	return nil
}

func checkGlob(glob string) error {
	elements := strings.Split(glob, "/")
	switch {
	case len(glob) > maxGlobBytes:
		return fmt.Errorf("is longer than %d bytes", maxGlobBytes)
	case path.IsAbs(glob) || slices.Contains(elements, ".."):
		return errors.New("leads out of the root")
	case path.Clean(glob) == "." || strings.HasSuffix(glob, "/") || strings.ContainsRune(glob, 0):
		return errors.New("does not name a file: for all in a folder, write out/**")
	case slices.ContainsFunc(elements, func(e string) bool { return e != anyDepth && strings.Contains(e, anyDepth) }):
		return errors.New("has a ** that does not stand alone between slashes")
	}
	return nil
}

// cursor is what is left of one glob in some folder.
type cursor struct {
	glob int
	rest string
}

var literalBrackets = strings.NewReplacer(`[`, `\[`, `\`, `\\`)

func (g Globs) cursors() []cursor {
	cursors := make([]cursor, len(g))
	for i, glob := range g {
		cursors[i] = cursor{i, literalBrackets.Replace(path.Clean(glob))}
	}
	return cursors
}

// advance returns the globs that end at name, and the cursors that go on below it.
func advance(cursors []cursor, name string) (ended []int, below []cursor) {
	seen := map[cursor]bool{} // Several ** would otherwise multiply the cursors.
	for _, c := range cursors {
		for more := true; more && !seen[c]; {
			seen[c] = true
			element, rest, _ := strings.Cut(c.rest, "/")
			matched, _ := path.Match(element, name) // With its brackets escaped, none is malformed.
			if element == anyDepth {
				below = append(below, c)
			} else if matched && rest != "" {
				below = append(below, cursor{c.glob, rest})
			}
			if matched && rest == "" {
				ended = append(ended, c.glob)
			}
			c.rest, more = rest, element == anyDepth && rest != ""
		}
	}
	return ended, below
}
