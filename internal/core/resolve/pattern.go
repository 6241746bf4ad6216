package resolve

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// anyDepth is the element of a pattern that stands for any number of folders.
const anyDepth = "**"

// HasWildcard reports whether the value of --hide or --protect may be a pattern.
// Brackets and braces are ordinary characters, as many projects name files with them.
func HasWildcard(given string) bool { return strings.ContainsAny(given, "*?") }

// pattern is a value of --hide or --protect that is matched in the root.
type pattern struct {
	kind  Kind
	given string
	// base is the folder that the elements before the first wildcard name.
	base found
	// rest holds the other elements. With none, base itself is the match.
	rest        []string
	foldersOnly bool
}

func (p *pattern) refuse(format string, args ...any) *plan.Failure {
	return plan.Fail(plan.Invalid, "match --%s %q: "+format, append([]any{p.kind, p.given}, args...)...)
}

// isPattern tells a pattern from a path with odd names in it. A file of that very name
// settles nothing if it lies in the root: a run could have made it, to switch the pattern off.
func (r *resolver) isPattern(given string) bool {
	if !HasWildcard(given) {
		return false
	}
	if !path.IsAbs(given) {
		at := r.find(given)
		return !strings.Contains("/"+given, "/../") || at.Type == plan.Missing || plan.Within(at.Name, r.Root) || r.reach.steers(at)
	}
	_, rest := r.splitFixed("/", given)
	return len(rest) > 0
}

// splitFixed cuts a pattern, which is taken from a folder, before its first wildcard.
func (r *resolver) splitFixed(from, text string) (fixed string, rest []string) {
	fixed = strings.TrimSuffix(from, "/")
	rest = slices.DeleteFunc(strings.Split(text, "/"), func(element string) bool { return element == "" || element == "." })
	for ; len(rest) > 0; fixed, rest = fixed+"/"+rest[0], rest[1:] {
		if !HasWildcard(rest[0]) {
			continue
		}
		folder := r.find(fixed + "/")
		if plan.Within(folder.Name, r.Root) || r.node(path.Join(folder.Name, rest[0])).kind == plan.Missing {
			break
		}
	}
	return fixed + "/", rest
}

// parsePattern takes a relative pattern from the root, and finds its base in view.
func (r *resolver) parsePattern(view *finder, kind Kind, given string) (*pattern, *plan.Failure) {
	p := &pattern{kind: kind, given: given, foldersOnly: strings.HasSuffix(given, "/")}
	from, text := r.Root, given
	if path.IsAbs(given) {
		from = "/"
	} else if !strings.Contains(strings.TrimRight(given, "/"), "/") {
		text = anyDepth + "/" + given
	}
	fixed, rest := r.splitFixed(from, text)
	p.base = view.find(fixed)
	if !plan.Within(p.base.Name, r.Root) {
		return nil, p.refuse("it starts at %q, and a pattern is matched only in the root %q", p.base.Name, r.Root).
			WithHint("take the pattern from the root, and name each path outside it in full")
	}
	for _, element := range rest {
		if element == ".." {
			return nil, p.refuse(`".." cannot follow a wildcard`)
		}
		if element != anyDepth && strings.Contains(element, anyDepth) {
			return nil, p.refuse("** must stand alone between slashes").WithHint("write it as in src/**/*.pem")
		}
	}
	// All that is in a folder is covered by one rule on the folder.
	for len(rest) > 0 && rest[len(rest)-1] == anyDepth {
		rest, p.foldersOnly = rest[:len(rest)-1], true
	}
	if len(rest) == 0 && p.base.Name == r.Root {
		rest, p.foldersOnly = []string{"*"}, false
	}
	p.rest = rest
	return p, r.checkBarrierIn(view, p.base, "match --"+string(kind)+" "+strconv.Quote(given))
}

// matchElement reports whether name fits an element, in which only * and ? are special.
func matchElement(element, name string) bool {
	if strings.ContainsAny(element, `[\`) {
		element = escapes.Replace(element)
	}
	matched, _ := path.Match(element, name) // With those two escaped, none is malformed.
	return matched
}

var escapes = strings.NewReplacer(`[`, `\[`, `\`, `\\`)

// looksLikeAChoice reports whether given has what a shell would take for [abc] or {a,b}.
func looksLikeAChoice(given string) bool {
	_, inBrackets, _ := strings.Cut(given, "[")
	_, inBraces, _ := strings.Cut(given, "{")
	return strings.Contains(inBrackets, "]") || strings.Contains(inBraces, ",") && strings.Contains(inBraces, "}")
}

// aboutChoices is the end of a message about a name that was not found.
func aboutChoices(given string) string {
	if !looksLikeAChoice(given) {
		return ""
	}
	return " ([...] and {a,b} stand for themselves: only *, ? and ** are wildcards)"
}
