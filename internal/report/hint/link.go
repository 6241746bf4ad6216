package hint

import (
	"fmt"
	"os"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// ForLink adds advice to a failure that a link caused, and returns any other,
// or nil, as it is. The advice has no flag to paste, as the target may be a
// run's choice, and names no grant that a denial's hint would withhold.
func ForLink(failure *plan.Failure) *plan.Failure {
	if failure == nil || failure.Link.Target == "" {
		return failure
	}
	flag, target := resolve.Kind(failure.Link.Flag), failure.Link.Target
	if flag != resolve.Read && flag != resolve.Socket && flag != resolve.Device {
		flag = resolve.Write // The root, and the folders that confine itself uses.
	}
	never := List{Account: plan.Account{UID: os.Geteuid(), Homes: resolve.Homes(), Getenv: os.Getenv}}
	why := never.Objection(target, plan.Flag("--"+string(flag), target))
	if why != "" {
		return failure.WithHint(fmt.Sprintf("remove the link: its target %q is not safe to grant, as %s", target, why))
	}
	return failure.WithHint(fmt.Sprintf("if the link is yours, give its target %q in its place; if not, remove the link", target))
}
