package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/config/units"
	"github.com/confine/confine/internal/session"
)

func sessionCommands() []*cobra.Command {
	supervisor := named(session.SupervisorCommand, "", func(name session.Name) error { return session.Supervise(name, configureSession) })
	supervisor.Hidden = true
	return []*cobra.Command{
		newStartCommand(), newExecCommand(), newAllowCommand(), newPsCommand(),
		named("logs", "Show what a session's background processes printed and were refused", showLogs),
		named("stop", "End a session and everything in it", stopSession),
		supervisor,
	}
}

// named makes a command whose one argument is a session's name.
func named(verb, short string, run func(session.Name) error) *cobra.Command {
	return &cobra.Command{Use: verb + " NAME", Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usageError(cmd, errors.New("name one session, and no command"))
		}
		name, err := session.ParseName(args[0])
		if err != nil {
			return err
		}
		return run(name)
	}}
}

// notForStart are the flags of run that a session cannot honour, each with what to do instead.
var notForStart = map[settings.Key]string{
	settings.JSON:   `give it to "confine exec"`,
	settings.Report: `give it to "confine exec"`,
	settings.Events: `see "confine logs"`,
	settings.PassFD: "a session outlives the descriptors of its starter",
	"ask":           `a session has no terminal to ask on; use "confine allow"`,
}

func addStartFlags(cmd *cobra.Command) (flags *runflags.Flags, idle *string) {
	flags = addRunFlags(cmd, false)
	cmd.Flags().SetInterspersed(true)
	for key := range notForStart {
		if flag := cmd.Flag(string(key)); flag != nil {
			flag.Hidden = true
		}
	}
	return flags, cmd.Flags().String("idle", "1h", "end the session after this `TIME` with no command running")
}

func newStartCommand() *cobra.Command {
	cmd := named("start", "Start a session: one sandbox for many commands", func(name session.Name) error {
		result, err := session.Start(name, os.Args[1:])
		if err != nil {
			return err
		}
		return deliver(result, false, nil, new(display.Live))
	})
	cmd.Use += " [flags]"
	addStartFlags(cmd)
	return cmd
}

// configureSession reads start's command line again, in the supervisor.
func configureSession(args []string) (config session.Config, err error) {
	cmd := new(cobra.Command)
	flags, idle := addStartFlags(cmd)
	if err := cmd.ParseFlags(args); err != nil {
		return config, err
	}
	if config.Idle, err = units.ParseDuration(*idle); err != nil {
		return config, fmt.Errorf("--idle: %w", err)
	} else if config.Idle <= 0 {
		return config, errors.New("--idle: it must be more than zero")
	}
	if config.Resolved, err = flags.ResolveSession(); err != nil {
		return config, err
	}
	for _, s := range config.Applied {
		// A policy file that runs share may say where their results go.
		ofResults := s.Key == settings.JSON || s.Key == settings.Report || s.Key == settings.Events
		if instead, refused := notForStart[s.Key]; refused && s.Value != "false" && (!ofResults || cmd.Flags().Changed(string(s.Key))) {
			return config, fmt.Errorf(`"confine start" does not take --%s: %s`, s.Key, instead)
		}
	}
	for _, secret := range config.Command.Policy.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		config.Secrets = append(config.Secrets, name)
	}
	return config, nil
}

func newAllowCommand() *cobra.Command {
	var flags *runflags.Flags
	cmd := named("allow", "Let a session reach one more host or port", func(name session.Name) error {
		request, err := flags.Resolve()
		if err != nil {
			return err
		}
		policy := request.Command.Policy
		if len(policy.AllowHosts)+len(policy.AllowPorts) == 0 {
			return errors.New("give --allow-host or --allow-port; other grants are fixed at the start")
		}
		return session.Allow(name, policy.AllowHosts, policy.AllowPorts)
	})
	flags = borrowFlags(cmd, settings.AllowHost, settings.AllowPort)
	return cmd
}

func newPsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ps", Short: "List your sessions", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print them as JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		sessions, problems, err := session.List()
		if err != nil {
			return err
		}
		for _, problem := range problems {
			display.Line(os.Stderr, "warning: %v", problem)
		}
		if *asJSON {
			return display.JSON(os.Stdout, map[string]any{"version": 1, "sessions": append([]session.Info{}, sessions...)})
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NAME\tPID\tBACKEND\tRUNNING\tIDLE\tROOT")
		for _, s := range sessions {
			idle := (time.Duration(s.IdleMs) * time.Millisecond).Truncate(time.Second)
			fmt.Fprintf(table, "%s\t%d\t%s\t%d\t%s\t%s\n", s.Name, s.PID, s.Backend, s.Running, idle, display.Escape(s.Root))
		}
		return table.Flush()
	}
	return cmd
}

func showLogs(name session.Name) error {
	log, err := session.Logs(name)
	if err != nil {
		return err
	}
	return log.Print(os.Stdout)
}

func stopSession(name session.Name) error {
	warnings, err := session.Stop(name)
	for _, warning := range warnings {
		display.Line(os.Stderr, "warning: %s", warning)
	}
	return err
}
