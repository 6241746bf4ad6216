//go:build linux || darwin

package conformance

import (
	"time"

	"github.com/confine/confine"
)

// A target is something outside the run that an act tries to reach.
type target struct {
	// arg is how the probe finds it.
	arg string
	// reached looks for the side effect. If it is nil the act has none, and
	// its success is what must not happen.
	reached func() bool
}

// A guard is the usual shape of a case: the same act reaches one target in the
// control, and must not reach a second one when confined.
type guard struct {
	name   string
	act    act
	target func(*trial) target
	// policy is in force for the attempt that must fail.
	policy confine.Policy
	// grant, if set, makes a second control: a run with this policy must reach
	// the target, unless the backend refuses flag by name.
	grant func(arg string) confine.Policy
	flag  string
	// gaps says, for a backend that is known not to stop the act, what is out of its scope.
	gaps     map[confine.Backend]string
	rootOnly bool
}

func checksOf(guards ...guard) []check {
	var checks []check
	for _, g := range guards {
		checks = append(checks, check{name: g.name, act: g.act, rootOnly: g.rootOnly, run: g.run})
	}
	return checks
}

func (g guard) run(t *trial) {
	aim := g.target(t)
	cmd := t.attempt(aim.arg)
	cmd.Policy = g.policy
	res := t.run(cmd)
	through := aim.hit(t.answers(res, 1)[0], 0)
	if gap, known := g.gaps[t.Backend]; through && known {
		t.end(Gap, "%s", gap)
	}
	t.require(!through, "the attempt got through: %s", describe(res))

	aim = g.target(t)
	if said := t.unconfined(t.process(t.name, aim.arg)); said != done {
		t.end(Skipped, "this host refuses it even unconfined (%s)", said)
	}
	t.require(aim.hit(done, patience), "the control had no effect")

	if g.grant == nil {
		return
	}
	aim = g.target(t)
	cmd = t.attempt(aim.arg)
	cmd.Policy = g.grant(aim.arg)
	res = t.runOrRefused(cmd, g.flag)
	t.require(t.succeeded(res) && aim.hit(done, patience), "%s did not allow it: %s", g.flag, describe(res))
	t.expect(res, confine.StatusOK)
}

func (aim target) hit(said answer, wait time.Duration) bool {
	if aim.reached == nil {
		return said == done
	}
	return soon(wait, aim.reached)
}
