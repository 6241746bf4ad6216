package overlay

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/confine/confine/internal/tree"
)

// maxShown is the largest file whose lines are compared.
const maxShown = 4 << 20

// Show writes an overlay's changes as a unified diff in git's style. Lines
// that begin with # give the root, the warnings and the conflicts, and what a
// diff cannot express. Whatever a terminal would act on is escaped.
func Show(w io.Writer, dir string) error {
	s, err := openRecorded(dir)
	if err != nil {
		return err
	}
	defer s.close()
	all := s.part(nil)
	conflicts, err := all.conflicts()
	if err != nil {
		return err
	}
	changes := all.changes(conflicts)
	if len(changes) == 0 {
		return nil
	}
	root, layer, done, err := s.views()
	if err != nil {
		return err
	}
	defer done()

	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "# changes to %s\n", quotePath(string(s.Root)))
	if s.Stage != stageReady {
		fmt.Fprintln(out, "# partly applied:", s.howToFinish())
	}
	for _, change := range changes {
		for _, note := range [][2]string{{"warning", change.Warning}, {"conflict", change.Conflict}, {"dropped", change.Dropped}} {
			if note[1] != "" {
				fmt.Fprintf(out, "# %s: %s: %s\n", note[0], quotePath(change.Path), note[1])
			}
		}
	}
	for _, e := range s.Entries {
		if !e.changed() {
			continue
		}
		// A change of type is a deletion and an addition, as in git.
		steps := []entry{e}
		if e.Before.Type != e.After.Type && e.kind() == Modified {
			steps = []entry{{Path: e.Path, Before: e.Before}, {Path: e.Path, After: e.After}}
		}
		for _, step := range steps {
			showEntry(out, step, root, layer)
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return out.Flush()
}

func showEntry(out *bufio.Writer, e entry, root, layer *view) {
	name := e.name()
	switch {
	case e.Before.Type == special:
		fmt.Fprintf(out, "# deleted special file %s\n", quotePath(name))
		return
	case e.Before.Type == folder && e.After.Type == folder:
		fmt.Fprintf(out, "# folder %s: old mode %04o, new mode %04o\n", quotePath(name), e.Before.Mode, e.After.Mode)
		return
	case e.Before.Type == folder:
		fmt.Fprintf(out, "# deleted folder %s\n", quotePath(name))
		return
	case e.After.Type == folder:
		fmt.Fprintf(out, "# new folder %s, mode %04o\n", quotePath(name), e.After.Mode)
		return
	}

	from, to := quotePath("a/"+name), quotePath("b/"+name)
	fmt.Fprintf(out, "diff --git %s %s\n", from, to)
	switch {
	case e.Before.Type == absent:
		fmt.Fprintf(out, "new file mode %s\n", e.After.gitMode())
		from = "/dev/null"
	case e.After.Type == absent:
		fmt.Fprintf(out, "deleted file mode %s\n", e.Before.gitMode())
		to = "/dev/null"
	case e.Before.Mode != e.After.Mode:
		fmt.Fprintf(out, "old mode %s\nnew mode %s\n", e.Before.gitMode(), e.After.gitMode())
	}
	if e.kind() == ModeChanged {
		return
	}
	if size := max(e.Before.Size, e.After.Size); size > maxShown {
		fmt.Fprintf(out, "Files %s and %s differ (%d bytes is too large to show)\n", from, to, size)
		return
	}
	if e.stagesNothingNew(root) { // Its bytes need not be those recorded.
		fmt.Fprintf(out, "Binary files %s and %s differ\n", from, to)
		return
	}
	before, err := content(root, name, e.Before)
	after := ""
	if err == nil {
		after, err = content(layer, name, e.After)
	}
	switch {
	case err != nil:
		fmt.Fprintf(out, "Files %s and %s differ (%s)\n", from, to, escape(err.Error()))
	case strings.ContainsRune(before, 0) || strings.ContainsRune(after, 0):
		fmt.Fprintf(out, "Binary files %s and %s differ\n", from, to)
	case before != after:
		fmt.Fprintf(out, "--- %s\n+++ %s\n", endName(from), endName(to))
		if writeHunks(out, before, after) {
			fmt.Fprintf(out, "# escaped: %s has control characters or bytes that are not UTF-8\n", quotePath(name))
		}
	}
}

func (s state) gitMode() string {
	if s.Type == link {
		return "120000"
	}
	return fmt.Sprintf("100%03o", s.Mode)
}

// content returns a file's text, or a link's target, if it is still as recorded.
func content(v *view, name string, recorded state) (string, error) {
	if recorded.Type != regular {
		return string(recorded.Target), nil
	}
	info, err := v.lstat(name)
	if err != nil {
		return "", err
	}
	now := state{}
	if info != nil && info.Size() == recorded.Size {
		now, err = v.describe(name, info)
		if err != nil {
			return "", err
		}
	}
	if now.Digest != recorded.Digest {
		return "", fmt.Errorf("%q has changed since the run", name)
	}
	file, err := tree.Open(v.root, name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxShown))
	return string(text), err
}
