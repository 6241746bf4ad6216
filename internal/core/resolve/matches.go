package resolve

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// match parses values of --protect and --hide, and walks the root as the run will see it.
func (r *resolver) match(protect, hide []string) (*walk, []*pattern, *plan.Failure) {
	w := &walk{resolver: r, view: r.through(r.Root, r.Layer), matches: map[*pattern][]string{}, holders: PathSet{}}
	var patterns []*pattern
	for i, given := range slices.Concat(protect, hide) {
		kind := Hide
		if i < len(protect) {
			kind = Protect
		}
		p, failure := r.parsePattern(w.view, kind, given)
		if failure != nil {
			return nil, nil, failure
		}
		patterns = append(patterns, p)
	}
	return w, patterns, w.search(patterns)
}

// splitPatterns parts the values of one flag.
func (r *resolver) splitPatterns(values []string) (paths, patterns []string) {
	for _, given := range values {
		if r.isPattern(given) {
			patterns = append(patterns, given)
		} else {
			paths = append(paths, given)
		}
	}
	return paths, patterns
}

func (r *resolver) restrictMatches(protect, hide []string) *plan.Failure {
	if len(protect)+len(hide) == 0 {
		return nil
	}
	w, patterns, failure := r.match(protect, hide)
	if failure != nil {
		return failure
	}
	for _, p := range patterns {
		if failure := w.restrictAll(p); failure != nil {
			return failure
		}
	}
	return nil
}

// namesake finds the file that a pattern names if it is taken as a path, unless a run could have steered it.
func (r *resolver) namesake(p *pattern) (found, bool) {
	at := r.find(p.given)
	return at, at.Type != plan.Missing && !r.reach.steers(at)
}

func (w *walk) restrictAll(p *pattern) *plan.Failure {
	names := w.matches[p]
	slices.Sort(names)
	at, hasNamesake := w.namesake(p)
	if hasNamesake && !slices.Contains(names, at.Name) {
		w.restrict(p.kind, at, Restriction{}, p.given, "")
	}
	if len(names) == 0 {
		if !hasNamesake {
			return w.unmatched(p)
		}
		return nil
	}
	w.holdLinks(p.base, Restriction{})
	var unfollowed, shared []string
	for _, name := range names {
		at, followed := w.target(name)
		if failure := w.checkMatch(p, name, at); failure != nil {
			return failure
		}
		w.restrict(p.kind, at, Restriction{Pattern: plan.Flag("--"+string(p.kind), p.given)}, p.given, "it matches "+p.given)
		if !followed {
			unfollowed = append(unfollowed, name)
		}
		if at.Type == plan.File && w.view.node(at.Name).shared {
			shared = append(shared, name)
		}
	}
	if len(unfollowed) > 0 {
		w.warn("--%s %q covers the link %s but not its target, which is no file or folder inside the root", p.kind, p.given, firstOf(unfollowed))
	}
	if len(shared) > 0 {
		w.warn("--%s %q covers %s but not the other names that hard links give it", p.kind, p.given, firstOf(shared))
	}
	return nil
}

// target follows a matched link only to something inside the root. A run may have
// planted it, and must not choose which of the host's files the next one loses.
func (w *walk) target(name string) (at found, followed bool) {
	at = w.view.find(name)
	inside := strings.HasPrefix(at.Name, w.Root+"/") && (at.Type != plan.Missing || w.exposed(at.barrier))
	if len(at.links) == 0 || inside {
		return at, true
	}
	return found{Path: Path{at.links[0], plan.Link}}, false
}

func (w *walk) checkMatch(p *pattern, name string, at found) *plan.Failure {
	for _, held := range append(at.links, at.Name) {
		if !w.holds(held) {
			return p.refuse("the matches lie in more than %d folders, counting where links such as %.300q lead", maxHolders, name)
		}
	}
	if w.matched += len(at.links); w.matched > maxMatches {
		return p.refuse("more than %d paths match, counting where links such as %.300q lead", maxMatches, name)
	}
	if at.Type == plan.Missing && at.barrier == "" && !absent(w.view.onDisk(name)) {
		return p.refuse("the match %.300q cannot be reached by its name, which may be too long", name)
	}
	return w.checkBarrierIn(w.view, at, string(p.kind)+" "+strconv.Quote(name))
}

func (r *resolver) unmatched(p *pattern) *plan.Failure {
	if slices.ContainsFunc(p.rest, looksLikeAChoice) {
		return p.refuse("nothing matches%s", aboutChoices(p.given)).WithHint("repeat the flag for each choice")
	}
	r.warn("--%s %q matches nothing in the root %q", p.kind, p.given, r.Root)
	return nil
}

func firstOf(names []string) string {
	if len(names) == 1 {
		return strconv.Quote(names[0])
	}
	return strconv.Quote(names[0]) + " (and " + strconv.Itoa(len(names)-1) + " more)"
}

// Moved holds the values of --hide or --protect for a run whose root is a copy of the folder that they were meant for.
type Moved struct {
	// Paths are the values that are no patterns.
	Paths []string
	// Matches are what the patterns match in the original, which the run may still read.
	Matches []string
	// Patterns match the same names in the copy.
	Patterns []string
}

// Move matches the patterns among values in the folder original, and rewrites them for its copy.
func Move(kind Kind, values []string, original, copied string) (Moved, *plan.Failure) {
	if !slices.ContainsFunc(values, HasWildcard) {
		return Moved{Paths: values}, nil
	}
	r := &resolver{Request: &Request{}, finder: newFinder()}
	root := r.find(original).Path
	r.Root, r.Writable = root.Name, []Path{root}
	r.reach = r.reachOf(nil, r.Writable, MountTable{})
	var moved Moved
	asked := map[Kind][]string{}
	moved.Paths, asked[kind] = r.splitPatterns(values)
	w, patterns, failure := r.match(asked[Protect], asked[Hide])
	if failure != nil {
		return Moved{}, failure
	}
	for _, p := range patterns {
		for _, name := range w.matches[p] {
			if _, followed := w.target(name); followed {
				moved.Matches = append(moved.Matches, name)
			}
		}
		if at, exists := r.namesake(p); exists {
			moved.Matches = append(moved.Matches, at.Name)
		}
		text := path.Join(copied, strings.TrimPrefix(p.base.Name, r.Root), path.Join(p.rest...))
		if p.foldersOnly {
			text += "/" + anyDepth
		}
		moved.Patterns = append(moved.Patterns, text)
	}
	return moved, nil
}
