// Command confine runs a program confined, or not at all.
package main

import (
	"os"

	"github.com/confine/confine/internal/cli"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
)

// The sandbox is started first of all, so that the kernel makes it while the flags are read.
func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		supervise.Inline(plan.Isolation{Privilege: plan.MapToSelf, OwnNetwork: true})
	}
}

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
