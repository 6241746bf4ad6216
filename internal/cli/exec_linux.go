package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/cli/terminal"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/session"
)

func newExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec NAME [flags] [--] COMMAND [ARG...]",
		Short: "Run a command in a session",
		Long: `Run a command in a session, with the result, exit status and terminal of
"confine run". What it leaves in the background lives on.`,
		DisableFlagsInUseLine: true,
	}
	cmd.Flags().SetInterspersed(false)
	flags := borrowFlags(cmd, settings.Dir, settings.Env, settings.JSON, settings.Report, settings.Timeout, "max-output")
	cmd.Flag(string(settings.Timeout)).Usage = "wall-clock time of this command (default: the session's --timeout)"
	refuse := func(cmd *cobra.Command, err error) error {
		return deliver(invalid(usageError(cmd, err)), wantsJSON(os.Args), nil, new(display.Live))
	}
	cmd.SetFlagErrorFunc(refuse)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
			return refuse(cmd, errors.New("name a session"))
		}
		if err := cmd.Flags().Parse(args[1:]); err != nil { // Flags may follow the name too.
			return refuse(cmd, err)
		}
		if asked, _ := cmd.Flags().GetBool("help"); asked {
			return cmd.Help()
		}
		return execIn(args[0], flags, cmd.Flags().Args())
	}
	return cmd
}

// borrowFlags gives cmd some of the flags of run.
func borrowFlags(cmd *cobra.Command, keys ...settings.Key) *runflags.Flags {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := runflags.Register(all, runflags.Options{Root: true, Output: true})
	for _, key := range keys {
		cmd.Flags().AddFlag(all.Lookup(string(key)))
	}
	return flags
}

func execIn(given string, flags *runflags.Flags, args []string) error {
	request, err := flags.Resolve()
	request.Command.Args = args
	name, badName := session.ParseName(given)
	var client *session.Client
	if badName == nil {
		client, badName = session.Dial(name)
	}
	writable := []string{"."} // The likeliest root, for the report of a session that is not there.
	if client != nil {
		defer client.Close()
		writable = client.Writable
	}
	var report *reportFile
	var reportErr error
	if request.Report != "" {
		report, reportErr = prepareReport(request.Report, writable)
	}
	live := new(display.Live)
	if err := cmp.Or(err, badName, reportErr); err != nil {
		return deliver(invalid(err), request.JSON, report, live)
	}
	return deliver(executeIn(client, request, live), request.JSON, report, live)
}

// workingFolder names a folder in the root from there, as with --overlay the session may run in a copy.
// The default is the caller's own, if that lies in the root.
func workingFolder(given, root string) string {
	dir := given
	if dir == "" {
		dir, _ = os.Getwd() // Without one, the session's is used.
	}
	if !filepath.IsAbs(dir) {
		return given
	}
	if inside, err := filepath.Rel(root, settings.RealPath(dir)); err == nil && filepath.IsLocal(inside) {
		return inside
	}
	return given
}

// executeIn is execute for a session, whose supervisor is given this process's streams.
func executeIn(client *session.Client, request settings.Resolved, live *display.Live) confine.Result {
	cmd := request.Command
	cmd.Dir = workingFolder(cmd.Dir, client.Writable[0])
	cmd.Stdin = os.Stdin
	if request.JSON {
		live = nil
	} else {
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		defer live.Stop()
	}
	signals := make(chan os.Signal, 16)
	cmd.Signals = signals
	catch(signals)
	attached, err := terminal.AttachWith(&cmd, signals, client.NewTerminal)
	if err != nil {
		return failure(plan.Setup, err)
	}
	var stopped func()
	if attached != nil {
		defer attached.Close()
		stopped = attached.Options().Stopped
		if live != nil && cmd.Stderr != os.Stderr {
			attached.ShowThrough(live)
		}
	}
	result, started, err := client.Exec(cmd, live, stopped)
	if err != nil {
		result = failure(plan.Internal, err)
		result.Started = started
	}
	return result
}
