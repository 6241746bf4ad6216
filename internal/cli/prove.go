package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/report/printable"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/proof"
)

const (
	// exitMalformed says that every finding came back, but some could not be used.
	exitMalformed exitStatus = 1

	maxPatch = 16 << 20
	maxJobs  = 1024
)

type proveRequest struct {
	target, patch   string
	jobs            int
	asJSON, asSARIF bool
	flags           *runflags.Flags
}

func newProveCommand() *cobra.Command {
	var req proveRequest
	cmd := &cobra.Command{
		Use:   "prove FILE",
		Short: "Tell whether scanner findings are real by running their proofs",
		Long: `Prove runs each finding's proof of concept, confined, in a fresh copy of the
target. A finding is execution-proven if its proof creates the file PROVEN, and
does not in a control run without the target.

FILE is a JSON object, a JSON array, JSON Lines or SARIF 2.1.0; - is standard
input. The exit status is 0 whatever the tiers, and 1 if a finding is malformed.`,
		Example: `  confine prove findings.jsonl --target ./app
  confine prove findings.jsonl --target ./app --patch fix.diff
  confine prove scan.sarif --target ./app --sarif > proved.sarif`,
		Args: oneArgument("the file of findings, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error { return req.run(cmd, args[0]) },
	}
	set := cmd.Flags()
	set.StringVar(&req.target, "target", "", "the `DIR` that the findings are about (default: each finding's own files)")
	set.StringVar(&req.patch, "patch", "", "run proven findings again with the unified diff in `FILE` applied")
	set.IntVar(&req.jobs, "jobs", runtime.GOMAXPROCS(0), "prove `N` findings at once")
	set.BoolVar(&req.asJSON, "json", false, "print JSON Lines")
	set.BoolVar(&req.asSARIF, "sarif", false, "print SARIF 2.1.0")
	req.flags = runflags.Register(set, runflags.Options{Defaults: confine.Command{
		Policy: confine.Policy{ReadScope: confine.ReadSystem},
		Limits: confine.Limits{Timeout: 45 * time.Second, MaxMemory: 2 << 30, MaxOutput: 1 << 20},
	}})
	cmd.MarkFlagsMutuallyExclusive("json", "sarif")
	return cmd
}

func (req *proveRequest) run(cmd *cobra.Command, name string) error {
	opts, err := req.options(cmd)
	if err != nil {
		return err
	}
	input := cmd.InOrStdin()
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}

	// Without a temporary folder, each finding reports that it cannot be set up.
	opts.BuildCache, err = os.MkdirTemp("", "confine-proof-")
	if err == nil {
		defer tree.Remove(opts.BuildCache) //nolint:errcheck // What stays is litter, and no part of a verdict.
	}

	var mu sync.Mutex
	var unsupported []confine.Feature
	batch := findings.Batch{
		Input: input, Output: cmd.OutOrStdout(), Notes: cmd.ErrOrStderr(), Program: "confine", Name: display.Escape(name),
		Patched: opts.Patch != nil, Jobs: req.jobs,
		Prove: func(ctx context.Context, finding findings.Finding) (json.RawMessage, error) {
			result := proof.Prove(ctx, proof.Finding(finding), opts)
			mu.Lock()
			defer mu.Unlock()
			unsupported = append(unsupported, result.Evidence.Unsupported...)
			slices.Sort(unsupported)
			unsupported = slices.Compact(unsupported)
			return printable.EscapeJSON(result.JSON), nil
		},
	}
	if req.asJSON {
		batch.Format = findings.JSONLines
	} else if req.asSARIF {
		batch.Format = findings.SARIF
	}
	// Catching SIGPIPE too lets the copies be removed when the output is cut short.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	summary, err := batch.Run(ctx)
	display.Unsupported(cmd.ErrOrStderr(), unsupported)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("interrupted; findings answered: %d", summary.Total)
	case errors.Is(err, syscall.EPIPE):
		return exitRefused
	case err == nil && summary.Malformed > 0:
		return exitMalformed
	}
	return err
}

func (req *proveRequest) options(cmd *cobra.Command) (proof.Options, error) {
	opts := proof.Options{Target: req.target}
	var err error
	opts.Command, err = req.flags.Command()
	if err != nil {
		return opts, err
	}
	if req.jobs < 1 || req.jobs > maxJobs {
		return opts, fmt.Errorf("--jobs %d: use a number from 1 to %d", req.jobs, maxJobs)
	}
	if cmd.Flags().Changed("target") {
		if info, err := os.Stat(req.target); err != nil {
			return opts, fmt.Errorf("--target: %w", err)
		} else if !info.IsDir() {
			return opts, fmt.Errorf("--target: %q is not a folder", req.target)
		}
	}
	if cmd.Flags().Changed("patch") {
		opts.Patch, err = readPatch(req.patch)
		if err != nil {
			return opts, fmt.Errorf("--patch: %w", err)
		}
	}
	return opts, nil
}

func readPatch(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	patch, err := io.ReadAll(io.LimitReader(findings.AsUTF8(file), maxPatch+1))
	if err == nil && len(patch) > maxPatch {
		err = fmt.Errorf("%q is larger than the limit of %d MiB", name, maxPatch>>20)
	}
	return patch, err
}
