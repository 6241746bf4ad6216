package report

import (
	"math"
	"time"

	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
)

// limitHint doubles a limit that a run reached.
func limitHint(l limit.Bounds, name plan.Feature) string {
	if name == plan.TmpfsSize {
		name, l.Memory = plan.MaxMemory, l.TmpfsSize()
	}
	row, known := limit.Named(name)
	if !known {
		return ""
	}
	twice := 2 * min(*row.InBounds(&l), math.MaxInt64/2)
	if row.Unit == limit.Time {
		return "--" + row.Flag + " " + time.Duration(twice).String()
	}
	return "--" + row.Flag + " " + row.Unit.Format(twice)
}
