package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/cli/terminal"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command confined",
		Long: `Run a command that can write only in its root, has no network and cannot read
your credentials.

Without --root it is project mode: the root is the current folder, HOME and
TMPDIR are a throwaway folder, your toolchains are found read-only, and there is
no time or file-size limit.

The exit status is 0 only if the command succeeded and nothing was refused.
Otherwise it is the command's own, or 128 plus a signal's number, or:
  123  something was refused, and the command exited 0
  124  the time limit ended the run
  125  bad usage, no backend, or a failed set-up
  126  the program cannot be run
  127  there is no such program`,
		Example: `  confine run -- go test ./...
  confine run --preset node --allow-host registry.example.org -- npm ci
  confine run --root ./work --timeout 5s --max-memory 256M --json -- ./submission`,
	}
	flags := addRunFlags(cmd, true)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown := (*pflag.NotExistError)(nil); errors.As(err, &unknown) && len(unknown.GetSpecifiedName()) > 1 {
			err = fmt.Errorf("%w (did you mean --%s?)", err, settings.Nearest(unknown.GetSpecifiedName()))
		}
		// Parsing stopped at the fault, and --json may come after it.
		return deliver(invalid(usageError(cmd, err)), wantsJSON(os.Args), nil, new(display.Live))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return run(cmd.Context(), flags, args)
	}
	return cmd
}

// addRunFlags gives cmd the flags of run, which end at the first other argument.
func addRunFlags(cmd *cobra.Command, withRequest bool) *runflags.Flags {
	cmd.DisableFlagsInUseLine = true
	cmd.Flags().SetInterspersed(false)
	flags := runflags.Register(cmd.Flags(), runflags.Options{Root: true, Project: true, Output: true, Call: withRequest})
	for _, key := range []settings.Key{settings.Preset, settings.ReadScope, settings.Observe, settings.Backend} {
		choices := cobra.FixedCompletions(settings.Choices(key), cobra.ShellCompDirectiveNoFileComp)
		_ = cmd.RegisterFlagCompletionFunc(string(key), choices) // It fails only for a flag that is missing.
	}
	return flags
}

// wantsJSON looks for --json or --request in arguments that could not be parsed.
func wantsJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		return arg == "--json" || arg == "--json=true" || arg == "--request" || strings.HasPrefix(arg, "--request=")
	})
}

func run(ctx context.Context, flags *runflags.Flags, args []string) error {
	request, err := flags.Resolve()
	err = cmp.Or(err, checkInherited(request.Command.Policy.PassFDs))
	writable := append([]string{request.Command.Root}, request.Command.Policy.Write...)
	var report *reportFile
	var events *eventFile
	var reportErr, eventsErr error
	if request.Report != "" {
		report, reportErr = prepareReport(request.Report, writable)
	}
	if request.Events != "" {
		events, eventsErr = openEvents(request.Events, writable)
	}
	err = cmp.Or(err, reportErr, eventsErr)
	live := new(display.Live)
	request.Command.Args = args
	if request.Call != nil {
		request.Command.Args = request.Call.Args
		if len(args) > 0 {
			err = errors.New("--request: the command goes in the request's args, and not after the flags")
		}
	}
	if events != nil {
		request.Command.OnEvent = events.add
	}
	result := extended.Announced(request.Command, func(cmd confine.Command) confine.Result {
		if err != nil {
			return invalid(err)
		}
		request.Command = cmd
		result := execute(ctx, request, live)
		result.Warnings = append(request.Warnings, result.Warnings...)
		return result
	})
	status := deliver(result, request.JSON, report, live)
	if err := events.finish(readerPatience); err != nil {
		display.Error(os.Stderr, err)
	}
	return status
}

// checkInherited keeps a number that the caller did not open from naming a descriptor of confine's own.
func checkInherited(passed []int) error {
	for _, fd := range passed {
		if !isInherited(fd) {
			return fmt.Errorf("--pass-fd: descriptor %d is not open", fd)
		}
	}
	return nil
}

// execute connects the command to this process's streams, signals and terminal, and runs it.
func execute(ctx context.Context, request settings.Resolved, live *display.Live) (result confine.Result) {
	cmd := request.Command
	cmd.Stdin = os.Stdin
	if !request.JSON {
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	}
	signals := make(chan os.Signal, 16)
	if request.Call == nil {
		cmd.Signals = signals
	} else {
		cmd.Stdin = nil
		if len(request.Call.Stdin) > 0 {
			cmd.Stdin = bytes.NewReader(request.Call.Stdin)
		}
		var release context.CancelFunc
		ctx, release = cancelOn(ctx, signals)
		defer release()
	}
	listen := sync.OnceFunc(func() { catch(signals) })
	defer listen()

	session, err := terminal.Attach(&cmd, signals)
	if err != nil {
		return failure(plan.Setup, err)
	}
	opts := engine.Options{}
	if session != nil {
		listen() // The terminal's modes must be restored from here on.
		defer session.Close()
		opts = session.Options()
	}
	if cmd.Policy.Ask && !cmd.Policy.AllowNetwork {
		listen() // As above.
		if asker, err := terminal.NewAsker(&cmd, session, live); err == nil {
			defer asker.Close()
		} else {
			defer func() { result.Warnings = append(result.Warnings, "--ask asked nothing: "+err.Error()) }()
		}
	}
	if !request.JSON {
		showLive(&cmd, session, live)
		record := cmd.OnEvent // It only queues, so a reader that is blocked holds nothing up.
		cmd.OnEvent = func(event confine.Event) {
			if event.Denial != nil {
				live.Add(*event.Denial)
			}
			if record != nil {
				record(event)
			}
		}
		defer live.Stop()
	}
	opts.Meanwhile = listen // It starts threads, which takes a while.
	if request.Overlay != "" {
		return extended.RunInOverlay(ctx, cmd, request.Overlay, opts)
	}
	return extended.Run(ctx, cmd, opts)
}

// showLive routes the command's standard error through live, which must know where its lines end.
func showLive(cmd *confine.Command, session *terminal.Session, live *display.Live) {
	if cmd.Stderr != os.Stderr {
		session.ShowThrough(live)
		return
	}
	live.Between(cmd)
}

// cancelOn returns a context that ends with the first signal.
func cancelOn(parent context.Context, signals <-chan os.Signal) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		select {
		case <-signals:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// catch sends to signals those that are passed on to the command.
func catch(signals chan<- os.Signal) {
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	// A reader that goes away must not kill confine before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

func invalid(err error) confine.Result { return failure(plan.Invalid, err) }

// failure is the result of a request that never reached a backend.
func failure(code plan.Code, err error) confine.Result {
	return extended.Refusal(confine.BackendDisabled, &plan.Failure{Code: code, Message: err.Error()})
}

// deliver prints the result, writes the report if there is one, and returns the exit status.
func deliver(result confine.Result, asJSON bool, report *reportFile, live *display.Live) error {
	if !asJSON {
		live.Result(os.Stderr, result)
	}
	if asJSON || report != nil {
		data, err := result.MarshalJSON() // json.Marshal would parse it all again, which is slow.
		if err != nil {
			return err
		}
		data = append(data, '\n')
		var printErr error
		if asJSON {
			_, printErr = os.Stdout.Write(data)
		}
		if report != nil {
			if err := report.write(data); err != nil {
				return err
			}
		}
		if printErr != nil {
			return fmt.Errorf("print the result: %w", printErr)
		}
	}
	if status := statusOf(result); status != 0 {
		return status
	}
	return nil
}

func statusOf(result confine.Result) exitStatus {
	switch {
	case result.Status == confine.StatusOK:
		return 0
	case result.Reason != nil && result.Reason.Code == confine.ReasonNotFound:
		return exitNotFound
	case result.Reason != nil && result.Reason.Code == confine.ReasonNotExecutable:
		return exitNotExecutable
	case result.Status == confine.StatusDisabled || result.Status == confine.StatusError:
		return exitRefused
	case result.Status == confine.StatusTimeout:
		return exitTimeout
	case result.ExitCode != nil && *result.ExitCode != 0:
		return exitStatus(*result.ExitCode)
	case result.Signal != nil && signalNumber(*result.Signal) != 0:
		return exitStatus(128 + signalNumber(*result.Signal))
	case result.Status == confine.StatusBlocked:
		return exitBlocked
	}
	return exitRefused
}
