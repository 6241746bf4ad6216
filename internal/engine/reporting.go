package engine

import (
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
)

func newLedger(p *plan.Plan) *report.Ledger {
	return &report.Ledger{Tolerate: p.Tolerate, Limits: p.Limits, CommandLimits: p.CommandLimits}
}
