// Package provecmd is what "confine prove" and "confined submit" share: their
// flags, their input and output, and their exit statuses.
package provecmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/text"
)

const (
	// exitMalformed says that every finding came back, but some could not be used.
	exitMalformed = 1
	// exitGate says that a finding is one of those that --fail-on names.
	exitGate     = 3
	exitCutShort = 125
)

// Batch is one command's file of findings, and its flags.
type Batch struct {
	Target, Patch   string
	Jobs            int
	asJSON, asSARIF bool
	failOn          gate
	patchRefused    bool

	pocsFile string
	pocs     []findings.PoC

	name  string
	input io.Reader
	// file is nil for standard input.
	file *os.File

	mu          sync.Mutex
	unsupported []confine.Feature
}

// Register adds the flags to cmd.
func (b *Batch) Register(cmd *cobra.Command, jobs int, jobsUsage string) {
	set := cmd.Flags()
	set.StringVar(&b.Target, "target", "", "the `DIR` that the findings are about (default: each finding's own files)")
	set.StringVar(&b.Patch, "patch", "", "run proven findings again with the unified diff in `FILE` applied")
	set.StringVar(&b.pocsFile, "pocs", "", "attach the proofs in `FILE` to the findings, by fingerprint or by rule, file and line")
	set.Func("fail-on", "exit 3 if a finding is one of `LIST`: proven, open, unknown, undecided", b.failOn.add)
	set.IntVar(&b.Jobs, "jobs", jobs, jobsUsage)
	set.BoolVar(&b.asJSON, "json", false, "print JSON Lines")
	set.BoolVar(&b.asSARIF, "sarif", false, "print SARIF 2.1.0")
	cmd.MarkFlagsMutuallyExclusive("json", "sarif")
}

// ReadPatch reads the file that --patch names. The limit is a whole number of MiB.
func (b *Batch) ReadPatch(limit int) ([]byte, error) {
	file, err := os.Open(b.Patch)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	patch, err := io.ReadAll(io.LimitReader(text.NewReader(file), int64(limit)+1))
	if err == nil && len(patch) > limit {
		err = fmt.Errorf("%q is larger than the limit of %d MiB", b.Patch, limit>>20)
	}
	return patch, err
}

// NotePatch takes the result of trying the patch, before any proof has run. An
// error ends the command. Whatever else kept the patch from being tried is left
// for the findings to report.
func (b *Batch) NotePatch(cmd *cobra.Command, tried error) error {
	if tried == nil || !findings.RefusesPatch(tried.Error()) {
		return nil
	}
	if len(b.failOn) > 0 {
		return fmt.Errorf("--patch %s: %w", b.Patch, tried)
	}
	b.patchRefused = true
	note(cmd, fmt.Sprintf("--patch %s: %v", b.Patch, tried))
	return nil
}

func note(cmd *cobra.Command, text string) {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", cmd.Root().Name(), display.Escape(text))
}

func (b *Batch) readPoCs(cmd *cobra.Command) error {
	file, err := os.Open(b.pocsFile)
	if err != nil {
		return fmt.Errorf("--pocs: %w", err)
	}
	defer file.Close()
	b.pocs, err = findings.ReadPoCs(file)
	if err != nil {
		return fmt.Errorf("--pocs %s: %w", b.pocsFile, err)
	}
	if len(b.pocs) == 0 {
		note(cmd, fmt.Sprintf("warning: --pocs %s holds no proof", b.pocsFile))
	}
	return nil
}

// Open reads the file of proofs, and opens that of findings. The name - is standard input.
func (b *Batch) Open(cmd *cobra.Command, name string) error {
	if cmd.Flags().Changed("pocs") {
		if err := b.readPoCs(cmd); err != nil {
			return err
		}
	}
	if name == "-" {
		b.input, b.name = cmd.InOrStdin(), "standard input"
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	b.input, b.file, b.name = file, file, display.Escape(name)
	return nil
}

// Close closes what Open opened.
func (b *Batch) Close() {
	if b.file != nil {
		_ = b.file.Close() // It was only read.
	}
}

// NoteUnsupported adds to the features that Run names once, at its end. It is
// safe for concurrent use.
func (b *Batch) NoteUnsupported(features []confine.Feature) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unsupported = append(b.unsupported, features...)
	slices.Sort(b.unsupported)
	b.unsupported = slices.Compact(b.unsupported)
}

// Run prints prove's answer to each finding. It returns an exit status that
// needs no message, or an error.
func (b *Batch) Run(ctx context.Context, cmd *cobra.Command, prove func(context.Context, findings.Finding) (json.RawMessage, error)) (int, error) {
	batch := findings.Batch{
		Input: b.input, Output: cmd.OutOrStdout(), Notes: cmd.ErrOrStderr(), Program: cmd.Root().Name(), Name: b.name,
		Patched: b.Patch != "", PatchRefused: b.patchRefused, Jobs: b.Jobs, Prove: prove,
		PoCs: b.pocs, PoCsName: display.Escape(b.pocsFile), Target: b.Target,
	}
	if b.asJSON {
		batch.Format = findings.JSONLines
	} else if b.asSARIF {
		batch.Format = findings.SARIF
	}
	if b.failOn.needsPatch() && b.Patch == "" {
		note(cmd, "warning: without --patch no finding is open or unknown; add proven to --fail-on")
	}
	// Copies must be removed, and jobs withdrawn, when the output is cut short too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	summary, err := batch.Run(ctx)
	display.Unsupported(cmd.ErrOrStderr(), b.unsupported)
	switch {
	case err != nil && ctx.Err() != nil:
		return 0, fmt.Errorf("interrupted; findings answered: %d", summary.Total)
	case errors.Is(err, syscall.EPIPE):
		return exitCutShort, nil
	case err != nil:
		return 0, err
	}
	failures, err := b.failOn.judge(summary)
	switch {
	case err != nil:
		return 0, fmt.Errorf("--fail-on: %w", err)
	case failures != nil:
		note(cmd, "--fail-on: "+strings.Join(failures, ", "))
		return exitGate, nil
	case summary.Malformed > 0, summary.Ambiguous > 0 && len(b.failOn) > 0:
		return exitMalformed, nil
	}
	return 0, nil
}
