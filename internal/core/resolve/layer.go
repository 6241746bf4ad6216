package resolve

import (
	"errors"
	"io"
	"iter"
	"path"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// through returns a finder that sees the root as a run under layer does.
func (f *finder) through(root string, layer plan.Layer) *finder {
	if layer == (plan.Layer{}) {
		return f
	}
	view := newFinder()
	view.root, view.layer = root, layer
	return view
}

// onDisk returns where the host keeps name. It is empty for a file that the layer has removed.
func (f *finder) onDisk(name string) string {
	if f.root == "" || !plan.Within(name, f.root) {
		return name
	}
	rest := strings.TrimPrefix(name, f.root)
	if f.layer.Copy != "" {
		return f.layer.Copy + rest
	}
	switch upper := inspect(f.layer.Upper+rest, f.uid); {
	case upper.kind == plan.Device: // overlayfs marks a removed file with one.
		return ""
	case upper.kind != plan.Missing, upper.refused:
		return f.layer.Upper + rest
	case f.replaced(path.Dir(name)):
		return ""
	}
	return name
}

// replaced reports whether overlayfs shows nothing of the root's own in folder.
func (f *finder) replaced(folder string) bool {
	for ; len(folder) > len(f.root); folder = path.Dir(folder) {
		if isOpaque(f.layer.Upper + strings.TrimPrefix(folder, f.root)) {
			return true
		}
	}
	return false
}

// entries yields what a folder holds, a few at a time. An error ends it.
func (f *finder) entries(folder string) iter.Seq2[plan.Entry, error] {
	top := f.onDisk(folder)
	if f.layer.Upper == "" || top == folder || inspect(folder, f.uid).kind != plan.Folder || f.replaced(folder) {
		return readFolder(top)
	}
	return func(yield func(plan.Entry, error) bool) {
		inUpper := map[string]bool{}
		for entry, err := range readFolder(top) {
			inUpper[entry.Name] = true
			if entry.Type != plan.Device && !yield(entry, err) || err != nil {
				return
			}
		}
		for entry, err := range readFolder(folder) {
			if !inUpper[entry.Name] && !yield(entry, err) {
				return
			}
		}
	}
}

func readFolder(folder string) iter.Seq2[plan.Entry, error] {
	const batch = 512
	return func(yield func(plan.Entry, error) bool) {
		dir, err := openFolder(folder)
		if err != nil {
			yield(plan.Entry{}, err)
			return
		}
		defer dir.Close()
		for {
			listed, err := dir.ReadDir(batch)
			for _, entry := range listed {
				if !yield(plan.Entry{Name: entry.Name(), Type: typeOf(entry.Type())}, nil) {
					return
				}
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(plan.Entry{}, err)
				}
				return
			}
		}
	}
}
