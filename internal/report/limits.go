package report

import (
	"strconv"

	"github.com/confine/confine/internal/core/plan"
)

// limitHint doubles a limit that a run reached.
func limitHint(l plan.Limits, name plan.Feature) string {
	switch name {
	case plan.MaxProcs:
		return "--max-procs " + strconv.FormatUint(2*uint64(l.Procs), 10)
	case plan.MaxOpenFiles:
		return "--max-open-files " + strconv.FormatUint(2*uint64(l.OpenFiles), 10)
	case plan.MaxCPU:
		return "--max-cpu " + (2 * l.CPU).String()
	case plan.MaxMemory:
		return "--max-memory " + twice(l.Memory)
	case plan.TmpfsSize:
		return "--max-memory " + twice(l.TmpfsSize())
	case plan.MaxFileSize:
		return "--max-file-size " + twice(l.FileSize)
	case plan.MaxAddressSpace:
		return "--max-address-space " + twice(l.AddressSpace)
	}
	return ""
}

func twice(bytes int64) string {
	n, unit := 2*uint64(bytes), ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n%1024 != 0 {
			break
		}
		n, unit = n/1024, next
	}
	return strconv.FormatUint(n, 10) + unit
}
