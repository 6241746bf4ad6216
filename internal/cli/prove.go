package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/cli/provecmd"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/core/scratch"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/report/printable"
	"github.com/confine/confine/proof"
)

const (
	maxPatch = 16 << 20
	maxJobs  = 1024
)

type proveRequest struct {
	provecmd.Batch
	flags *runflags.Flags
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
input. The exit status is 0 whatever the tiers, and 1 if a finding is malformed.
With --fail-on it is 3 if a finding is one of those named, and 125 if there is no
sandbox, no proof ran, or the patch does not apply.`,
		Example: `  confine prove findings.jsonl --target ./app
  confine prove findings.jsonl --target ./app --patch fix.diff
  confine prove findings.jsonl --target ./app --fail-on proven,undecided
  confine prove scan.sarif --target ./app --sarif > proved.sarif`,
		Args: oneArgument("the file of findings, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error { return req.run(cmd, args[0]) },
	}
	req.Register(cmd, runtime.GOMAXPROCS(0), "prove `N` findings at once")
	req.flags = runflags.Register(cmd.Flags(), runflags.Options{Defaults: findings.ProofDefaults()})
	return cmd
}

func (req *proveRequest) run(cmd *cobra.Command, name string) error {
	opts, err := req.options(cmd)
	if err != nil {
		return err
	}
	if err := req.Open(cmd, name); err != nil {
		return err
	}
	defer req.Close()

	// Without a temporary folder, each finding reports that it cannot be set up.
	if cache, err := scratch.Make(os.TempDir(), rand.Text()); err == nil {
		defer cache.Remove() //nolint:errcheck // What stays, the next process removes.
		opts.BuildCache = cache.Path
	}

	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, done := prover.Share(ctx)
	defer done()
	if opts.Patch != nil {
		if err := req.NotePatch(cmd, prover.CheckPatch(ctx, opts)); err != nil {
			return err
		}
	}
	status, err := req.Run(ctx, cmd, func(ctx context.Context, finding findings.Finding) (json.RawMessage, error) {
		result := proof.Prove(ctx, proof.Finding(finding), opts)
		req.NoteUnsupported(result.Evidence.Unsupported)
		return printable.EscapeJSON(result.JSON), nil
	})
	if status != 0 {
		return exitStatus(status)
	}
	return err
}

func (req *proveRequest) options(cmd *cobra.Command) (proof.Options, error) {
	opts := proof.Options{Target: req.Target}
	var err error
	opts.Command, err = req.flags.Command()
	if err != nil {
		return opts, err
	}
	if req.Jobs < 1 || req.Jobs > maxJobs {
		return opts, fmt.Errorf("--jobs %d: use a number from 1 to %d", req.Jobs, maxJobs)
	}
	if cmd.Flags().Changed("target") {
		if info, err := os.Stat(req.Target); err != nil {
			return opts, fmt.Errorf("--target: %w", err)
		} else if !info.IsDir() {
			return opts, fmt.Errorf("--target: %q is not a folder", req.Target)
		}
	}
	if cmd.Flags().Changed("patch") {
		opts.Patch, err = req.ReadPatch(maxPatch)
		if err != nil {
			return opts, fmt.Errorf("--patch: %w", err)
		}
	}
	return opts, nil
}
