package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
)

const maxPassed, highestPassed = 8, 1000

func checkDescriptors(passed []int) *plan.Failure {
	if len(passed) > maxPassed {
		return plan.Fail(plan.Invalid, "pass %d descriptors: the most is %d", len(passed), maxPassed)
	}
	for _, fd := range passed {
		if fd < 3 || fd > highestPassed {
			return plan.Fail(plan.Invalid, "pass descriptor %d: it must be from 3 to %d, and the standard streams are always passed", fd, highestPassed)
		}
		if err := supervise.CanRelay(fd); err != nil {
			return plan.Fail(plan.Invalid, "pass descriptor %d: %v", fd, err)
		}
	}
	return nil
}

// missingDescriptors warns of arguments, such as a shell makes of <(…), that name a descriptor which the command lacks.
func missingDescriptors(cmd *Command) (warnings []string) {
	var named []int
	for _, arg := range cmd.Args {
		arg = arg[strings.LastIndexAny(arg, "=@")+1:]
		for _, folder := range []string{"/dev/fd/", "/proc/self/fd/"} {
			digits, names := strings.CutPrefix(arg, folder)
			fd, err := strconv.Atoi(digits)
			if names && err == nil && fd > 2 && !slices.Contains(cmd.PassFDs, fd) && !slices.Contains(named, fd) && len(named) < maxPassed {
				named = append(named, fd)
				warnings = append(warnings, fmt.Sprintf("an argument names %s, which the command does not have (pass it with --pass-fd %d)", arg, fd))
			}
		}
	}
	return warnings
}
