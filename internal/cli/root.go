// Package cli is the confine command.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/cli/display"
)

// commands returns the subcommands that args may need. run and exec build no other,
// as that time would be added to every start.
func commands(args []string) []*cobra.Command {
	if len(args) > 0 && args[0] == "run" {
		return []*cobra.Command{newRunCommand()}
	}
	if len(args) > 0 && args[0] == "exec" {
		return []*cobra.Command{newExecCommand()}
	}
	return append([]*cobra.Command{
		newRunCommand(),
		newExplainCommand(),
		newSuggestCommand(),
		newDoctorCommand(),
		newChangesCommand(),
		newProveCommand(),
	}, sessionCommands()...)
}

// exitStatus is an error that ends the program with that status and no
// message. Any other error is printed and ends it with exitRefused.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// The exit statuses that are confine's own, as timeout(1) and the shell use them.
const (
	exitBlocked       exitStatus = 123
	exitTimeout       exitStatus = 124
	exitRefused       exitStatus = 125
	exitNotExecutable exitStatus = 126
	exitNotFound      exitStatus = 127
)

// Main runs the command line args, without the program's name, and returns
// the exit status.
func Main(args []string) int {
	root := newRootCommand()
	root.AddCommand(commands(args)...)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	err := root.Execute()
	if err == nil {
		return 0
	}
	var status exitStatus
	if errors.As(err, &status) {
		return int(status)
	}
	display.Error(os.Stderr, err)
	return int(exitRefused)
}

// Command returns the whole tree of commands, from which the manual is made.
func Command() *cobra.Command {
	root := newRootCommand()
	root.AddCommand(commands(nil)...)
	return root
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "confine",
		Short: "Run untrusted code confined, or not at all",
		Long: `confine runs a program so that it can change nothing outside one folder, reach
no network and leave no process behind, and reports what was refused.`,
		Example: `  confine run -- go test ./...
  confine run --preset node --allow-host registry.example.org -- npm ci
  confine run --root ./work --timeout 5s --max-memory 256M --json -- ./submission
  confine doctor`,
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if asked, _ := cmd.Flags().GetBool("version"); !asked {
				return noSuchCommand(cmd, args)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "confine", display.Version())
			return err
		},

		SuggestionsMinimumDistance: 2,
	}
	// Cobra's own flag needs a template to print this, and templates double the program's size.
	root.Flags().BoolP("version", "v", false, "print the version")
	root.SetFlagErrorFunc(usageError)
	return root
}

// noSuchCommand makes a missing or misspelt subcommand bad usage, where cobra
// would print help and report success.
func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString())
		return exitRefused
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q (did you mean %q?)", args[0], near[0])
	}
	return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf(`%w; see "%s --help"`, err, cmd.CommandPath())
}
