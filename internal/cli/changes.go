package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/overlay"
)

// exitConflict tells a root that has moved on from a mistake in the command line.
const exitConflict exitStatus = 1

func newChangesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "changes",
		Short: "Review, apply or discard what a run with --overlay changed",
		Example: `  confine run --overlay ../trial -- make format
  confine changes show ../trial
  confine changes apply ../trial`,
		Args: cobra.ArbitraryArgs,
		RunE: noSuchCommand,

		SuggestionsMinimumDistance: 2,
	}
	cmd.AddCommand(newShowCommand(), &cobra.Command{
		Use:   "apply DIR [PATH...]",
		Short: "Make the changes to the root",
		Long: `Apply makes an overlay's changes to its root, and leaves the overlay empty. If
one of the files has changed since the run, it changes nothing and exits 1.
After an interruption, run it again to finish.

With paths, it applies only the changes at or below them, and keeps the rest in
the overlay. A path is relative to the root, as show prints it, or absolute.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError(cmd, errors.New("apply takes the overlay's folder, and then any paths"))
			}
			return nil
		},
		RunE: applyChanges,
	}, &cobra.Command{
		Use:   "discard DIR",
		Short: "Remove the overlay",
		Args:  oneArgument("the overlay's folder"),
		RunE:  func(_ *cobra.Command, args []string) error { return overlay.Discard(args[0]) },
	})
	return cmd
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usageError(cmd, fmt.Errorf("%s takes one argument, %s", cmd.Name(), what))
		}
		return nil
	}
}

func newShowCommand() *cobra.Command {
	var asJSON, summary bool
	cmd := &cobra.Command{
		Use:   "show DIR",
		Short: "Print the changes as a unified diff",
		Args:  oneArgument("the overlay's folder"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !asJSON && !summary {
				return overlay.Show(cmd.OutOrStdout(), args[0])
			}
			changes, err := overlay.Changes(args[0])
			if err == nil && summary {
				return printSummary(cmd.OutOrStdout(), changes)
			}
			for i := 0; i < len(changes) && err == nil; i++ {
				err = display.JSON(cmd.OutOrStdout(), changes[i])
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&summary, "summary", false, "print one line for each path, and one for all of .git")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each path")
	cmd.MarkFlagsMutuallyExclusive("summary", "json")
	return cmd
}

// printSummary gives each .git folder one line, apart from the changes in it that have a note.
func printSummary(w io.Writer, changes []overlay.Change) error {
	var lines []overlay.Change
	folded := map[string]int{}
	for _, change := range changes {
		above, _, inGit := strings.Cut("/"+change.Path, "/.git/")
		if !inGit || len(notesOn(change)) > 0 {
			lines = append(lines, change)
			continue
		}
		gitDir := (above + "/.git")[1:]
		if folded[gitDir] == 0 && !hasLine(lines, gitDir) {
			lines = append(lines, overlay.Change{Path: gitDir, Kind: overlay.Modified})
		}
		folded[gitDir]++
	}
	for _, line := range lines {
		if err := printChange(w, line, folded[line.Path]); err != nil {
			return err
		}
	}
	return nil
}

// hasLine looks for a folder's own line, which only lines from inside it can follow.
func hasLine(lines []overlay.Change, dir string) bool {
	for _, line := range slices.Backward(lines) {
		if !strings.HasPrefix(line.Path, dir+"/") {
			return line.Path == dir
		}
	}
	return false
}

func printChange(w io.Writer, change overlay.Change, inside int) error {
	line := fmt.Sprintf("%-12s  %s", change.Kind, change.Path)
	if inside > 0 {
		line += fmt.Sprintf(" (changes inside: %d)", inside)
	}
	for _, note := range notesOn(change) {
		line += " (" + note + ")"
	}
	_, err := fmt.Fprintln(w, display.Escape(line))
	return err
}

func notesOn(change overlay.Change) []string {
	var notes []string
	for _, note := range [][2]string{{"warning: ", change.Warning}, {"conflict: ", change.Conflict}, {"dropped: ", change.Dropped}} {
		if note[1] != "" {
			notes = append(notes, note[0]+note[1])
		}
	}
	return notes
}

func applyChanges(cmd *cobra.Command, args []string) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	var changes []overlay.Change
	var err error
	if dir, paths := args[0], args[1:]; len(paths) > 0 {
		changes, err = overlay.ApplyPaths(ctx, dir, paths)
	} else {
		changes, err = overlay.Apply(ctx, dir)
	}
	if errors.Is(err, overlay.ErrConflict) {
		display.Error(cmd.ErrOrStderr(), err)
		return exitConflict
	}
	if err != nil {
		return err
	}
	applied := 0
	for _, change := range changes {
		for _, note := range notesOn(change) {
			display.Line(cmd.ErrOrStderr(), "%s: %s", change.Path, note)
		}
		if change.Kind != overlay.Skipped {
			applied++
		}
	}
	display.Line(cmd.ErrOrStderr(), "changes applied: %d", applied)
	return nil
}
