package service

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/service/mcpserver"
)

func newMCPCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Offer the tools run and prove to an agent, over stdio",
		Long: `mcp speaks the Model Context Protocol on its standard input and output.
Commands run in --root, or without it in the current folder, as "confine run"
would run them. The flags are a ceiling, which a call can only lower.`,
		Example: "  confined mcp --session --timeout 10m --preset node --allow-host packages.example.org",
		Args:    cobra.NoArgs,
	}
	session := cmd.Flags().Bool("session", false, "run all calls in one sandbox, so that background processes live on")
	flags := registerCeiling(cmd.Flags(), runflags.Options{Root: true, Project: true})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		resolved, err := flags.Resolve()
		if err != nil {
			return err
		}
		for _, warning := range resolved.Warnings {
			note(warning)
		}
		// Without a sandbox the server still starts, so that the agent is told why nothing runs.
		if reason := confine.Explain(ctx, resolved.Command).Reason; reason != nil && reason.Code == confine.ReasonInvalid {
			return errors.New(display.Reason(*reason))
		} else if reason != nil {
			note(display.Reason(*reason))
		}
		resolved.Command.Root, err = filepath.Abs(resolved.Command.Root)
		if err != nil {
			return err
		}
		commands, granted := resolved.WithPrograms()
		if len(granted) > 0 {
			note("for the programs on PATH, commands may read " + strings.Join(granted, ", "))
		}
		config := mcpserver.Config{Run: commands, Prove: resolved.Command, Session: *session, Note: note}
		if err := mcpserver.Serve(ctx, config, &mcp.StdioTransport{}); ctx.Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}
