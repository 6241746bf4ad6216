package findings

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// identity is what a proof and its finding can be matched by.
type identity struct {
	place
	rule, id string
	prints   []fingerprint
}

// fingerprint has a kind if it comes from one of SARIF's objects of them.
type fingerprint struct{ kind, value string }

func identityOf(object Object, run *runTables) identity {
	who := identity{place: placeOf(object, run), rule: ruleOf(object, run), id: word(object.Get("id"))}
	for _, name := range []string{"fingerprint", "fingerprints", "partialfingerprint", "partialfingerprints", "guid", "correlationguid"} {
		value := object.spelt(name)
		if text := word(value); text != "" {
			who.prints = append(who.prints, fingerprint{value: text})
		}
		for _, element := range elements(value) {
			who.prints = append(who.prints, fingerprint{value: word(element)})
		}
		kinds, _ := ParseObject(value) // Anything else has no members.
		for _, m := range kinds {
			who.prints = append(who.prints, fingerprint{m.name, word(m.value)})
		}
	}
	// Semgrep gives every result this one unless its user has logged in.
	who.prints = slices.DeleteFunc(who.prints, func(f fingerprint) bool { return f.value == "" || f.value == "requires login" })
	return who
}

// matcher finds the findings that a proof may be for.
type matcher struct {
	// target is the folder that relative paths start from, as given and in full, or empty.
	target   []string
	findings []identity
	// index lists findings by "print", "line", "rule", "name" and "id", so that a large log is not searched for each proof.
	index map[indexKey][]int
}

type indexKey struct{ field, value string }

func (who identity) keys() []indexKey {
	var keys []indexKey
	if who.file != "" && who.line > 0 {
		keys = append(keys, indexKey{"line", fmt.Sprint(path.Base(who.file), ":", who.line)})
	}
	if who.file != "" {
		keys = append(keys, indexKey{"name", path.Base(who.file)})
	}
	if who.rule != "" {
		keys = append(keys, indexKey{"rule", who.rule})
	}
	return keys
}

func (m *matcher) add(who identity) {
	keys := append(who.keys(), indexKey{"id", who.id})
	for _, f := range who.prints {
		keys = append(keys, indexKey{"print", f.value})
	}
	for _, key := range keys {
		m.index[key] = append(m.index[key], len(m.findings))
	}
	m.findings = append(m.findings, who)
}

// match goes by the fingerprint first, since it outlives a move of the code.
func (m *matcher) match(want identity) []int {
	keep := func(list []int, fits func(identity) bool) []int {
		return slices.DeleteFunc(slices.Clone(list), func(i int) bool { return !fits(m.findings[i]) })
	}
	sameRule := func(have identity) bool { return want.rule == "" || want.rule == have.rule }
	samePlace := func(have identity) bool {
		return sameRule(have) && (want.file == "" || m.sameFile(want.file, have.file)) &&
			(want.line == 0 || want.line == have.line) && (want.column == 0 || have.column == 0 || want.column == have.column)
	}
	var found []int
	for _, f := range want.prints {
		found = append(found, m.index[indexKey{"print", f.value}]...)
	}
	slices.Sort(found)
	found = keep(slices.Compact(found), func(have identity) bool { return sameRule(have) && !conflict(want.prints, have.prints) })
	if narrowed := keep(found, samePlace); len(narrowed) > 0 {
		return narrowed
	}
	keys := want.keys()
	switch {
	case len(found) > 0:
		return found
	case len(want.prints) > 0 && (want.file == "" || want.line == 0):
		return nil // Too little is left to go by.
	case len(keys) > 0:
		found = keep(m.index[keys[0]], samePlace)
		// An id may be the proof's own name, so it only settles a tie.
		if named := keep(found, func(have identity) bool { return have.id == want.id }); want.id != "" && len(named) > 0 {
			return named
		}
		return found
	}
	return keep(m.index[indexKey{"id", want.id}], samePlace)
}

// conflict reports whether two fingerprints of one kind differ.
func conflict(want, have []fingerprint) bool {
	return slices.ContainsFunc(want, func(w fingerprint) bool {
		return w.kind != "" && slices.ContainsFunc(have, func(h fingerprint) bool { return h.kind == w.kind && h.value != w.value })
	})
}

// sameFile takes an absolute path outside the target, as from a scan on another
// machine, to be the relative path that it ends with.
func (m *matcher) sameFile(one, other string) bool {
	for _, a := range m.names(one) {
		for _, b := range m.names(other) {
			if a == b || isAbsolute(a) && strings.HasSuffix(a, "/"+b) || isAbsolute(b) && strings.HasSuffix(b, "/"+a) {
				return true
			}
		}
	}
	return false
}

// names returns a file's path from the target. A relative path that begins
// with the target's own may start from either folder.
func (m *matcher) names(file string) []string {
	file = path.Clean(file)
	for _, target := range m.target {
		if inside, ok := strings.CutPrefix(file, target+"/"); ok && isAbsolute(file) {
			return []string{inside}
		} else if ok {
			return []string{inside, file}
		}
	}
	return []string{file}
}

// attachment is what came of attaching proofs.
type attachment struct {
	// notes has a line for each proof that was not attached.
	notes []string
	// ambiguous counts those of them that have a finding.
	ambiguous int
}

// attach reads the rest of the input, and gives each proof to its finding, in
// place of any that it had. Next then returns the findings.
func (r *Reader) attach(pocs []PoC, target string) (attachment, error) {
	all, err := r.all()
	if err != nil {
		return attachment{}, err
	}
	m := matcher{index: map[indexKey][]int{}}
	if full, err := filepath.Abs(target); err == nil && target != "" {
		m.target = []string{filepath.ToSlash(full), path.Clean(filepath.ToSlash(target))}
	}
	objects := make([]Object, len(all))
	for i, finding := range all {
		objects[i], _ = ParseObject(finding.JSON) // A malformed finding matches nothing.
		m.add(identityOf(objects[i], r.tables(i)))
	}
	var result attachment
	taken := map[int]string{}
	for _, poc := range pocs {
		var problem string
		switch found := m.match(poc.identity); {
		case len(found) == 0:
			problem = "matches no finding"
		case len(found) > 1:
			result.ambiguous++
			problem = fmt.Sprintf("is ambiguous: it matches %d findings; add a fingerprint, or the rule, file, line and column", len(found))
		case taken[found[0]] != "":
			result.ambiguous++
			problem = "is ambiguous: its finding already has the proof from " + taken[found[0]]
		default:
			i := found[0]
			taken[i], all[i] = poc.label, newFinding(poc.addTo(objects[i], r.log != nil).JSON(), all[i].Line)
			continue
		}
		result.notes = append(result.notes, fmt.Sprintf("%s: not run: the proof for %s %s", poc.label, poc.describe(), problem))
	}
	r.queued = all
	return result, nil
}

func (p PoC) addTo(finding Object, inLog bool) Object {
	add := func(holder Object) Object {
		if p.tier != nil && holder.Get(KeyTier) == nil {
			holder = holder.With(KeyTier, p.tier)
		}
		return holder.With(KeyPoC, p.poc)
	}
	if !inLog {
		return add(finding)
	}
	return finding.With(KeyPoC, nil).With(KeyProperties, add(finding.Object(KeyProperties)).JSON())
}
