package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/conformance"
)

// verdicts are those that a table can show, from the strongest to the weakest.
var verdicts = []conformance.Verdict{conformance.Held, conformance.Refused, conformance.Skipped, conformance.Declared, conformance.Gap}

// results holds an outcome for each case, by the case's name.
type results map[string]conformance.Outcome

// A host is one backend on one kernel, with one handicap or none.
type host struct {
	backend          confine.Backend
	kernel, handicap string
	root, user       bool
	results          results
}

// hostsOf merges the reports of each host, and sorts the hosts.
func hostsOf(reports []conformance.Report) []host {
	var hosts []host
	for _, report := range reports {
		next := host{backend: report.Backend, kernel: series(report.System), handicap: report.Handicap, results: results{}}
		at := slices.IndexFunc(hosts, func(h host) bool { return h.compare(next) == 0 })
		if at < 0 {
			at = len(hosts)
			hosts = append(hosts, next)
		}
		hosts[at].add(report)
	}
	slices.SortFunc(hosts, host.compare)
	return hosts
}

func (h host) compare(other host) int {
	order := []confine.Backend{confine.BackendNamespace, confine.BackendLandlock, confine.BackendUserspace}
	return cmp.Or(
		slices.Index(order, h.backend)-slices.Index(order, other.backend),
		cmp.Compare(h.kernel, other.kernel),
		cmp.Compare(h.handicap, other.handicap),
	)
}

// add keeps the weaker outcome of a case that the host already has.
func (h *host) add(report conformance.Report) {
	h.root = h.root || report.UID == 0
	h.user = h.user || report.UID != 0
	for _, outcome := range report.Cases {
		if outcome.Verdict != conformance.Declared {
			outcome.Detail = "" // It has paths and ports, which differ in every run.
		}
		if slices.Index(verdicts, outcome.Verdict) > slices.Index(verdicts, h.results[outcome.Name].Verdict) {
			h.results[outcome.Name] = outcome
		}
	}
}

func (h host) users() string {
	switch {
	case h.root && h.user:
		return "root, user"
	case h.root:
		return "root only"
	}
	return "user only"
}

// since returns the outcomes that differ from those of base. A guarantee's case
// that only base has is among them. Other cases that only base has are counted.
func (r results) since(base results) (changed results, leftOut int) {
	changed = maps.Clone(r)
	for name, before := range base {
		after, ran := r[name]
		switch {
		case after == before:
			delete(changed, name)
		case !ran && slices.Contains(conformance.Guarantees(), before.Topic()):
			changed[name] = conformance.Outcome{Name: name, Verdict: notRun}
		case !ran:
			leftOut++
		}
	}
	return changed, leftOut
}

// series shortens "Linux 6.1.0-59-cloud-amd64" to "Linux 6.1". Debian's release
// names end in the architecture, which keeps arm64 in rows of its own.
func series(system string) string {
	parts := strings.SplitN(system, ".", 3)
	short := strings.Join(parts[:min(2, len(parts))], ".")
	if strings.HasSuffix(system, "-arm64") {
		return short + ", arm64"
	}
	return short
}
