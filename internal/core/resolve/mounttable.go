package resolve

import (
	"iter"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// location is where a file lies in its file system, whichever mount shows it.
// The device is empty where the table does not say.
type location struct{ device, path string }

// hostMount is one line of mountinfo.
type hostMount struct {
	id, parent string
	// source is what shows at point.
	source                     location
	point, options, fileSystem string
}

// MountTable holds the mounts that a path can reach. The zero value has none.
type MountTable struct {
	// byPoint and bySource hold the same mounts, sorted by those paths.
	byPoint  []*hostMount
	bySource map[string][]*hostMount
	at       map[string]*hostMount
}

// readMountTable is called for each run. A copy could not be kept, as renaming a
// folder above a mount changes the table and wakes nobody who polls it.
func readMountTable() (MountTable, error) {
	if runtime.GOOS != "linux" {
		return MountTable{}, nil
	}
	text, err := os.ReadFile("/proc/self/mountinfo")
	return parseMountTable(string(text)), err
}

func parseMountTable(text string) MountTable {
	count := strings.Count(text, "\n")
	all := make([]hostMount, 0, count)
	for line := range strings.Lines(text) {
		var field [6]string
		for i := range field {
			field[i], line, _ = strings.Cut(line, " ")
		}
		_, line, _ = strings.Cut(line, "- ")
		fileSystem, _, _ := strings.Cut(line, " ")
		all = append(all, hostMount{field[0], field[1], location{field[2], unescape(field[3])}, unescape(field[4]), field[5], fileSystem})
	}
	t := MountTable{byPoint: reachable(all), bySource: map[string][]*hostMount{}, at: make(map[string]*hostMount, count)}
	for _, m := range t.byPoint {
		t.at[m.point] = m
		t.bySource[m.source.device] = append(t.bySource[m.source.device], m)
	}
	for _, list := range t.bySource {
		slices.SortStableFunc(list, func(a, b *hostMount) int { return strings.Compare(a.source.path, b.source.path) })
	}
	return t
}

// unescape decodes the octal escapes that stand for white space and backslashes.
func unescape(field string) string {
	before, after, found := strings.Cut(field, `\`)
	if !found || len(after) < 3 {
		return field
	}
	code, _ := strconv.ParseUint(after[:3], 8, 8) // The kernel writes no other backslash.
	return before + string([]byte{byte(code)}) + unescape(after[3:])
}

// reachable drops each mount that another covers, by following each mount point
// as the kernel does. It sorts the rest by mount point.
func reachable(all []hostMount) (kept []*hostMount) {
	type seat struct{ parent, point string }
	listed, seats := make(map[string]bool, len(all)), make(map[seat]*hostMount, len(all))
	for _, m := range all {
		listed[m.id] = true
	}
	for i := range all {
		m := &all[i]
		if !listed[m.parent] || m.parent == m.id {
			m.parent = "" // It is outside this process's root.
		}
		seats[seat{m.parent, m.point}] = m
	}
	for i := range all {
		var top string
		for name := range Lineage(all[i].point) {
			for m := seats[seat{top, name}]; m != nil; m = seats[seat{top, name}] {
				top = m.id
				if name == "/" {
					break // A lookup starts below whatever is mounted over the root.
				}
			}
		}
		if top == all[i].id {
			kept = append(kept, &all[i])
		}
	}
	slices.SortFunc(kept, func(a, b *hostMount) int { return strings.Compare(a.point, b.point) })
	return kept
}

// Lineage yields each folder on the way to name, from "/", and then name.
func Lineage(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := 1; end <= len(name); end++ {
			if (end == 1 || end == len(name) || name[end] == '/') && !yield(name[:end]) {
				return
			}
		}
	}
}

// holder returns the mount that shows name. A chroot may have none.
func (t MountTable) holder(name string) (holder *hostMount) {
	for folder := range Lineage(name) {
		if m := t.at[folder]; m != nil {
			holder = m
		}
	}
	return holder
}

func (t MountTable) locate(name string) location {
	m := t.holder(name)
	if m == nil {
		return location{path: name}
	}
	return location{m.source.device, rebase(name, m.point, m.source.path)}
}

// rebase moves name, which is within from, to the same place within to.
func rebase(name, from, to string) string {
	switch {
	case from == to:
		return name
	case name == from:
		return to
	default:
		return path.Join(to, name[len(from):])
	}
}

// beneath returns the mounts that lie in folder, less one at folder itself.
func (t MountTable) beneath(folder string) []*hostMount {
	return below(t.byPoint, folder, func(m *hostMount) string { return m.point })
}

// below returns the part of sorted whose keys lie in folder and are not folder.
func below(sorted []*hostMount, folder string, key func(*hostMount) string) []*hostMount {
	stem := strings.TrimSuffix(folder, "/")
	return between(sorted, stem+"/\x00", stem+"0", key) // "0" follows the slash.
}

func between(sorted []*hostMount, first, limit string, key func(*hostMount) string) []*hostMount {
	compare := func(m *hostMount, name string) int { return strings.Compare(key(m), name) }
	from, _ := slices.BinarySearchFunc(sorted, first, compare)
	to, _ := slices.BinarySearchFunc(sorted, limit, compare)
	return sorted[from:to]
}

func sourcePath(m *hostMount) string { return m.source.path }

// twins returns the other names that mounts give to the file at name.
func (t MountTable) twins(name string) (others []string) {
	at := t.locate(name)
	for folder := range Lineage(at.path) {
		for _, m := range between(t.bySource[at.device], folder, folder+"\x00", sourcePath) {
			other := rebase(at.path, folder, m.point)
			if other != name && t.holder(other) == m {
				others = append(others, other)
			}
		}
	}
	return others
}

// aliases returns the twins of name, and each other place that shows a part of it.
func (t MountTable) aliases(name string) []string {
	at, others := t.locate(name), t.twins(name)
	for _, m := range below(t.bySource[at.device], at.path, sourcePath) {
		if !plan.Within(m.point, name) {
			others = append(others, m.point)
		}
	}
	return others
}

// Annexed yields the point of each mount that no grant holds but that a Landlock rule for one
// would reach, as it lies beneath a twin of that grant.
func (t MountTable) Annexed(grants []Path) iter.Seq2[string, Path] {
	granted := SetOf(grants).Holds
	return func(yield func(string, Path) bool) {
		for _, grant := range grants {
			for _, twin := range t.twins(grant.Name) {
				for _, m := range t.beneath(twin) {
					same := t.locate(rebase(m.point, twin, grant.Name)) == m.source
					if !same && !granted(m.point) && !slices.ContainsFunc(t.twins(m.point), granted) && !yield(m.point, grant) {
						return
					}
				}
			}
		}
	}
}

// FileSet holds files by location, which is how Landlock's rules hold them.
type FileSet struct {
	table MountTable
	files map[location]bool
}

// SetOf returns the set of the files at paths.
func (t MountTable) SetOf(paths ...Path) FileSet {
	s := FileSet{t, make(map[location]bool, len(paths))}
	for _, p := range paths {
		s.Add(p.Name)
	}
	return s
}

// Add puts the file at name in the set.
func (s FileSet) Add(name string) { s.files[s.table.locate(name)] = true }

// Has reports whether the file at name is in the set.
func (s FileSet) Has(name string) bool { return s.files[s.table.locate(name)] }

// Covers reports whether rules on the set's files would reach name.
func (s FileSet) Covers(name string) bool {
	for folder := range Lineage(name) {
		if s.Has(folder) {
			return true
		}
	}
	return false
}

// OptionsAt returns the options of the mount at point, or nothing if there is none.
func (t MountTable) OptionsAt(point string) string {
	m := t.at[point]
	if m == nil {
		return ""
	}
	return m.options
}
