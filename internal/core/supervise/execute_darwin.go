package supervise

import (
	"github.com/confine/confine/internal/core/darwin"
	"github.com/confine/confine/internal/core/plan"
)

func execute(c *control) plan.Outcome {
	c.meanwhile()
	grants, err := Grants(c.Plan.Network)
	if err != nil {
		return plan.Outcome{Failure: plan.Fail(plan.Invalid, "%v", err)}
	}
	return darwin.Run(c.end, &darwin.Job{
		Plan: c.Plan, Grants: grants, Streams: c.files,
		Terminal: c.Terminal, Stopped: c.Stopped, Signals: c.Signals, Begin: c.begin, Denied: c.Denied,
	})
}
