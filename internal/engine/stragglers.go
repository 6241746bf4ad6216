package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// stragglerWarnings names the processes that the command left, and that were killed.
func stragglerWarnings(names []string) []string {
	const maxNames = 8
	if len(names) == 0 {
		return nil
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	var shown []string
	for _, name := range distinct[:min(len(distinct), maxNames)] {
		shown = append(shown, strconv.Quote(name))
	}
	if len(distinct) > maxNames {
		shown = append(shown, "and others")
	}
	count := "1 process"
	if len(names) > 1 {
		count = fmt.Sprintf("%d processes", len(names))
	}
	return []string{fmt.Sprintf("killed %s that the command left running: %s", count, strings.Join(shown, ", "))}
}
