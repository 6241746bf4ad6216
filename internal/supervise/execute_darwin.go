package supervise

import (
	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/seatbelt"
)

func execute(c *control) plan.Outcome {
	c.meanwhile()
	grants, err := Grants(c.Plan.Network)
	if err != nil {
		return plan.Outcome{Failure: plan.Fail(plan.Invalid, "%v", err)}
	}
	return seatbelt.Run(c.end, &seatbelt.Job{
		Plan: c.Plan, Grants: grants, Streams: c.files,
		Terminal: c.Terminal, Stopped: c.Stopped, Signals: c.Signals, Begin: c.begin,
	})
}
