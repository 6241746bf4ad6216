// Tabulate prints the table of docs/guarantees.md from conformance reports.
//
//	go run ./internal/conformance/tabulate REPORT.json...
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/conformance"
)

func main() {
	reports, err := load(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "tabulate:", err)
		os.Exit(1)
	}
	fmt.Print(table(reports))
}

func load(paths []string) ([]conformance.Report, error) {
	if len(paths) == 0 {
		return nil, errors.New("name at least one report")
	}
	reports := make([]conformance.Report, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &reports[i]); err != nil {
			return nil, fmt.Errorf("read %q: %w", path, err)
		}
		if version := reports[i].Version; version != conformance.ReportVersion || reports[i].System == "" {
			return nil, fmt.Errorf("read %q: it is not a conformance report of version %d", path, conformance.ReportVersion)
		}
		if reports[i].Count(conformance.Failed) > 0 {
			return nil, fmt.Errorf("%q has failed cases, and the table has no cell for that", path)
		}
	}
	return reports, nil
}

// A row is one backend on one kind of host.
type row struct {
	backend          confine.Backend
	kernel, handicap string
}

func table(reports []conformance.Report) string {
	rows := map[row][]conformance.Report{}
	for _, report := range reports {
		key := row{report.Backend, series(report.System), report.Handicap}
		rows[key] = append(rows[key], report)
	}
	if !slices.ContainsFunc(reports, func(r conformance.Report) bool { return r.Backend == confine.BackendUserspace }) {
		rows[row{backend: confine.BackendUserspace, kernel: "macOS"}] = nil
	}
	order := []confine.Backend{confine.BackendNamespace, confine.BackendLandlock, confine.BackendUserspace}
	topics := append(conformance.Guarantees(), "limits", "denials")

	var text strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	heads := []string{"Backend", "Kernel", "Held to", "Run as"}
	for _, topic := range topics {
		heads = append(heads, string(topic))
	}
	line(heads...)
	line(slices.Repeat([]string{"---"}, len(heads))...)
	var folded []foldedRow
	for _, key := range slices.SortedFunc(maps.Keys(rows), func(a, b row) int {
		return cmp.Or(slices.Index(order, a.backend)-slices.Index(order, b.backend), cmp.Compare(a.kernel, b.kernel), cmp.Compare(a.handicap, b.handicap))
	}) {
		cells := []string{users(rows[key])}
		for _, topic := range topics {
			cells = append(cells, cell(rows[key], topic))
		}
		folded = fold(folded, key, cells)
	}
	for _, r := range folded {
		line(append([]string{"`" + string(r.backend) + "`", strings.Join(r.kernels, "; "), strings.Join(r.handicaps, "; ")}, r.cells...)...)
	}
	return text.String()
}

// A foldedRow stands for rows with the same results: unhandicapped kernels, or handicaps of one kernel.
type foldedRow struct {
	backend                   confine.Backend
	kernels, handicaps, cells []string
}

func fold(rows []foldedRow, key row, cells []string) []foldedRow {
	for i, r := range rows {
		switch {
		case r.backend != key.backend || !slices.Equal(r.cells, cells):
		case r.handicaps[0] == "" && key.handicap == "":
			rows[i].kernels = append(r.kernels, key.kernel)
			return rows
		case r.handicaps[0] != "" && key.handicap != "" && r.kernels[0] == key.kernel:
			rows[i].handicaps = append(r.handicaps, key.handicap)
			return rows
		}
	}
	return append(rows, foldedRow{key.backend, []string{key.kernel}, []string{key.handicap}, cells})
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

func users(reports []conformance.Report) string {
	names := map[string]bool{}
	for _, report := range reports {
		if report.UID == 0 {
			names["root"] = true
		} else {
			names["user"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(names)), ", ")
}

func cell(reports []conformance.Report, topic conformance.Topic) string {
	ran, declared, gaps := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, report := range reports {
		for _, outcome := range report.Cases {
			switch {
			case outcome.Topic() != topic || outcome.Verdict == conformance.Skipped:
			case outcome.Verdict == conformance.Declared:
				declared["`"+outcome.Detail+"`"] = true
			case outcome.Verdict == conformance.Gap:
				gaps[outcome.Name] = true
			default:
				ran[outcome.Name] = true
			}
		}
	}
	switch {
	case len(declared) > 0:
		return "declared unsupported: " + strings.Join(slices.Sorted(maps.Keys(declared)), ", ")
	case len(ran) > 0 && len(gaps) > 0:
		return fmt.Sprintf("verified (%d), known gap (%d)", len(ran), len(gaps))
	case len(ran) > 0:
		return fmt.Sprintf("verified (%d)", len(ran))
	}
	return "not run"
}
