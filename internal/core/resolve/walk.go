package resolve

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// The bounds on all of a run's patterns together. An earlier run may have shaped
// the root, so passing one refuses the run: to stop early would leave a match open.
const (
	maxMatches = 1000
	// maxHolders bounds the folders above the matches, each of which takes a mount too.
	maxHolders = 2000
	maxDepth   = 100
	maxWalked  = 5_000_000
)

// walk finds what patterns match. It follows no link, and enters only folders in which a match could lie.
type walk struct {
	*resolver
	view    *finder
	matches map[*pattern][]string
	matched int
	holders PathSet
	walked  int
}

// position is a place in a pattern: rest[next] is yet to be matched.
type position struct {
	*pattern
	next int
}

// search walks once for all the patterns that have one base.
func (w *walk) search(patterns []*pattern) *plan.Failure {
	var bases []string
	starts := map[string][]position{}
	for _, p := range patterns {
		switch {
		case p.base.Type != plan.Folder:
		case len(p.rest) == 0:
			if failure := w.add(p, p.base.Name); failure != nil {
				return failure
			}
		default:
			bases, starts[p.base.Name] = append(bases, p.base.Name), reached(starts[p.base.Name], position{p, 0})
		}
	}
	slices.Sort(bases)
	for _, base := range slices.Compact(bases) {
		if failure := w.enter(base, starts[base], 0); failure != nil {
			return failure
		}
	}
	return nil
}

// reached adds a position, and those after it if it may stand for no folder.
func reached(list []position, at position) []position {
	for ; !slices.Contains(list, at); at.next++ {
		list = append(list, at)
		if at.rest[at.next] != anyDepth {
			break
		}
	}
	return list
}

// advance returns the patterns that an entry completes, and the positions that hold inside it.
func advance(positions []position, entry plan.Entry) (complete []*pattern, inside []position) {
	isFolder := entry.Type == plan.Folder
	for _, at := range positions {
		switch element := at.rest[at.next]; {
		case element == anyDepth:
			if isFolder {
				inside = reached(inside, at)
			}
		case !matchElement(element, entry.Name):
		case at.next == len(at.rest)-1:
			if isFolder || entry.Type == plan.Link || !at.foldersOnly {
				complete = append(complete, at.pattern)
			}
		case isFolder:
			inside = reached(inside, position{at.pattern, at.next + 1})
		}
	}
	return complete, slices.DeleteFunc(inside, func(at position) bool { return slices.Contains(complete, at.pattern) })
}

func (w *walk) enter(folder string, positions []position, depth int) *plan.Failure {
	const narrower = "narrow the pattern, as in config/**/.env*"
	if depth > maxDepth {
		return positions[0].refuse("folders are nested more than %d deep at %.200q", maxDepth, folder).WithHint("remove them, or " + narrower)
	}
	type subfolder struct {
		name      string
		positions []position
	}
	var subfolders []subfolder // They wait until this one is closed.
	for entry, err := range w.view.entries(folder) {
		if err != nil {
			return w.unlisted(positions[0].pattern, folder, err)
		}
		if w.walked++; w.walked > maxWalked {
			return positions[0].refuse("the root has more than %d files to look at", maxWalked).WithHint(narrower)
		}
		complete, inside := advance(positions, entry)
		for _, p := range complete {
			if failure := w.add(p, folder+"/"+entry.Name); failure != nil {
				return failure
			}
		}
		if len(inside) > 0 {
			subfolders = append(subfolders, subfolder{entry.Name, inside})
		}
	}
	for _, sub := range subfolders {
		if failure := w.enter(folder+"/"+sub.name, sub.positions, depth+1); failure != nil {
			return failure
		}
	}
	return nil
}

// unlisted refuses a folder that cannot be listed, unless it has gone or no run can enter it.
func (w *walk) unlisted(p *pattern, folder string, err error) *plan.Failure {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	failure := p.refuse("list %.300q: %v", folder, err)
	if !errors.Is(err, fs.ErrPermission) {
		return failure
	}
	switch at := w.view.find(folder); {
	case at.barrier != "":
		return w.checkBarrierIn(w.view, at, "match --"+string(p.kind)+" "+strconv.Quote(p.given))
	case w.view.node(folder).owned:
		return failure.WithHint("open it with " + plan.Flag("chmod u+rx", w.view.onDisk(folder)))
	case w.view.can(Path{folder, plan.Folder}, mayEnter):
		return failure.WithHint("narrow the pattern, so that it stays out of that folder")
	}
	return nil
}

func (w *walk) add(p *pattern, name string) *plan.Failure {
	const fewer = "narrow the pattern, or name a folder that holds the files"
	w.matches[p] = append(w.matches[p], name)
	if w.matched++; w.matched > maxMatches {
		return p.refuse("more than %d paths match, among them %.300q", maxMatches, name).WithHint(fewer)
	}
	if !w.holds(name) {
		return p.refuse("the matches lie in more than %d folders, among them %.300q", maxHolders, path.Dir(name)).WithHint(fewer)
	}
	return nil
}

// holds counts the folders above name, and reports whether they are still few enough.
func (w *walk) holds(name string) bool {
	for folder := path.Dir(name); strings.HasPrefix(folder, w.Root+"/") && !w.holders[folder]; folder = path.Dir(folder) {
		w.holders[folder] = true
	}
	return len(w.holders) <= maxHolders
}
