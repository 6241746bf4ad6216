// Package service is the confined command.
package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/cli/display"
)

// exitRefused is the status that confine has for its own failures.
const exitRefused exitStatus = 125

// exitStatus is an error that ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Command returns the whole tree of commands.
func Command() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "confined",
		Short: "Offer confine over HTTP, over MCP and through a queue",
		Example: `  confined serve
  confined submit findings.jsonl --target ./app
  confined mcp --root ./work`,
		Version:       display.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString())
			return exitRefused
		},
	}
	root.SetVersionTemplate("confined {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf(`%w; see "%s --help"`, err, cmd.CommandPath())
	})
	root.AddCommand(newServeCommand(), newWorkerCommand(), newSubmitCommand(), newMCPCommand())
	return root
}

// Main runs the command line args, without the program's name, and returns
// the exit status.
func Main(args []string) int {
	root := Command()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the program at once.
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	} else if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	note(err.Error())
	return int(exitRefused)
}

// note tells the operator something, on one line.
func note(text string) { fmt.Fprintln(os.Stderr, "confined:", display.Escape(text)) }
