//go:build !linux

package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newExecCommand() *cobra.Command { return needsLinux("exec") }

func sessionCommands() (commands []*cobra.Command) {
	for _, name := range []string{"start", "exec", "allow", "ps", "logs", "stop"} {
		commands = append(commands, needsLinux(name))
	}
	return commands
}

func needsLinux(name string) *cobra.Command {
	return &cobra.Command{Use: name, Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return fmt.Errorf("confine %s: sessions need Linux", name)
	}}
}
