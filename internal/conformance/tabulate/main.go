// Tabulate prints the tables of docs/guarantees.md from conformance reports.
//
//	go run ./internal/conformance/tabulate REPORT.json...
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/confine/confine/internal/conformance"
)

func main() {
	reports, err := load(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "tabulate:", err)
		os.Exit(1)
	}
	fmt.Print(tables(reports))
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
		for _, outcome := range reports[i].Cases {
			if !slices.Contains(verdicts, outcome.Verdict) {
				return nil, fmt.Errorf("read %q: %s has the verdict %q, and the tables have no cell for that", path, outcome.Name, outcome.Verdict)
			}
		}
	}
	return reports, nil
}
