package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/conformance"
)

// notRun stands for the verdict of a case that a report does not have.
const notRun conformance.Verdict = "not run"

// otherTopics is the column for the topics that have none of their own.
const otherTopics conformance.Topic = "other"

var columns = append(conformance.Guarantees(), "limits", "denials", otherTopics)

var labels = map[conformance.Verdict]string{
	conformance.Held: "verified", conformance.Refused: "refused", conformance.Skipped: "skipped",
	conformance.Declared: "declared unsupported", conformance.Gap: "known gap", notRun: "not run",
}

func tables(reports []conformance.Report) string {
	var plain, variants []host
	for _, h := range hostsOf(reports) {
		if h.handicap == "" {
			plain = append(plain, h)
		} else {
			variants = append(variants, h)
		}
	}
	if len(variants) == 0 {
		return kernelTable(plain)
	}
	return kernelTable(plain) + "\nEach [variant](#variants) is compared with the row above for its backend and kernel:\n\n" + variantTable(variants, plain)
}

// kernelTable gives one row to the kernels on which every case had the same outcome.
func kernelTable(hosts []host) string {
	heads := []string{"Backend", "Kernel", "Run as"}
	for _, column := range columns {
		heads = append(heads, string(column))
	}
	text := header(heads...)
	alike := func(a, b host) bool {
		return a.backend == b.backend && a.users() == b.users() && maps.Equal(a.results, b.results)
	}
	for _, group := range fold(hosts, alike) {
		var kernels []string
		for _, h := range group {
			kernels = append(kernels, h.kernel)
		}
		text += kernelRow(group[0].backend, strings.Join(kernels, "; "), group[0].users(), group[0].results)
	}
	if !slices.ContainsFunc(hosts, func(h host) bool { return h.backend == confine.BackendUserspace }) {
		text += kernelRow(confine.BackendUserspace, "macOS", "", nil)
	}
	return text
}

func kernelRow(backend confine.Backend, kernels, users string, r results) string {
	cells := []string{code(string(backend)), kernels, users}
	for _, column := range columns {
		cells = append(cells, cmp.Or(r.tally(column), labels[notRun]))
	}
	return line(cells...)
}

// A variant is a handicapped host, compared with the same backend and kernel without a handicap.
type variant struct {
	host
	changed results
	leftOut int
}

// variantTable gives one row to the variants of a backend and kernel in which the same cases changed in the same way.
func variantTable(hosts, plain []host) string {
	var variants []variant
	for _, h := range hosts {
		var base results
		if at := slices.IndexFunc(plain, func(p host) bool { return p.backend == h.backend && p.kernel == h.kernel }); at >= 0 {
			base = plain[at].results
		}
		changed, leftOut := h.results.since(base)
		variants = append(variants, variant{h, changed, leftOut})
	}
	text := header("Backend", "Kernel", "Variants", "Cases with another outcome", "Cases left out")
	alike := func(a, b variant) bool {
		return a.backend == b.backend && a.kernel == b.kernel && maps.Equal(a.changed, b.changed)
	}
	for _, group := range fold(variants, alike) {
		text += variantRow(group)
	}
	return text
}

func variantRow(group []variant) string {
	var names, changes []string
	var leftOut []int
	for _, v := range group {
		name := v.handicap
		if !v.root || !v.user {
			name += " (" + v.users() + ")"
		}
		names = append(names, name)
		leftOut = append(leftOut, v.leftOut)
	}
	for _, column := range columns {
		if tally := group[0].changed.tally(column); tally != "" {
			changes = append(changes, string(column)+": "+tally)
		}
	}
	span := fmt.Sprint(slices.Min(leftOut))
	if most := slices.Max(leftOut); most != slices.Min(leftOut) {
		span += fmt.Sprint(" to ", most)
	}
	return line(code(string(group[0].backend)), group[0].kernel, strings.Join(names, "; "), cmp.Or(strings.Join(changes, "; "), "none"), span)
}

// tally counts a column's cases by verdict, and names what was declared. It is empty if there are none.
func (r results) tally(column conformance.Topic) string {
	counts, features := map[conformance.Verdict]int{}, map[string]bool{}
	for _, outcome := range r {
		topic := outcome.Topic()
		if !slices.Contains(columns, topic) {
			topic = otherTopics
		}
		if topic != column {
			continue
		}
		counts[outcome.Verdict]++
		if outcome.Verdict == conformance.Declared {
			features[code(outcome.Detail)] = true
		}
	}
	var parts []string
	for _, verdict := range append(slices.Clone(verdicts), notRun) {
		if counts[verdict] == 0 {
			continue
		}
		inside := fmt.Sprint(counts[verdict])
		if verdict == conformance.Declared {
			inside += ": " + strings.Join(slices.Sorted(maps.Keys(features)), ", ")
		}
		parts = append(parts, labels[verdict]+" ("+inside+")")
	}
	return strings.Join(parts, ", ")
}

// fold groups the items that are alike, in the order of each group's first.
func fold[T any](items []T, alike func(a, b T) bool) (groups [][]T) {
	for _, item := range items {
		if at := slices.IndexFunc(groups, func(group []T) bool { return alike(group[0], item) }); at >= 0 {
			groups[at] = append(groups[at], item)
		} else {
			groups = append(groups, []T{item})
		}
	}
	return groups
}

func header(heads ...string) string {
	return line(heads...) + line(slices.Repeat([]string{"---"}, len(heads))...)
}

func line(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func code(text string) string { return "`" + text + "`" }
