package engine

import (
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/report"
)

// asker returns nil if nobody is to be asked. A target that the caller tolerates is refused unasked.
func (cmd *Command) asker() *supervise.Asker {
	if !cmd.Ask || cmd.OnAsk == nil || cmd.AllowNetwork {
		return nil
	}
	return &supervise.Asker{Ask: cmd.OnAsk, Ignores: func(target string) bool {
		ledger := report.Ledger{Tolerate: cmd.Tolerate}
		ledger.Add(plan.Denial{Op: plan.OpConnect, Target: target})
		return ledger.List()[0].Tolerated
	}}
}
