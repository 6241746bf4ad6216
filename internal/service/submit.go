package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/cli/provecmd"
	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/target"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/proof"
)

const (
	// maxPatch is small because the patch travels with every finding.
	maxPatch  = 1 << 20
	maxWindow = 4096
)

type submission struct {
	provecmd.Batch
	nats natsFlags
	// template is every job, less its finding.
	template job.Job
}

func newSubmitCommand() *cobra.Command {
	s := &submission{}
	cmd := &cobra.Command{
		Use:   "submit FILE",
		Short: "Prove a file of findings on the workers",
		Long: `submit spreads the findings in FILE over the workers, and prints what
"confine prove" would. The policy is each worker's; the limit flags only lower it.`,
		Example: "  confined submit findings.jsonl --target ./app --patch fix.diff",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one file of findings, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return s.run(cmd, args[0]) },
	}
	set, limits := cmd.Flags(), job.Limits{}
	s.template.Request.Limits = limits
	s.Register(cmd, 128, "keep `N` findings in the queue at once")
	for _, row := range limit.Served() {
		if row.Name != "maxOutput" { // A proof's output is not returned.
			help, _, _ := strings.Cut(row.Help, " (default")
			set.Func(row.Flag, fmt.Sprintf("lower each run's limit to `%s`: %s", row.Unit, help), func(text string) error {
				limits[row.Name] = job.Amount(text)
				return nil
			})
		}
	}
	s.nats.registerClient(set)
	return cmd
}

func (s *submission) run(cmd *cobra.Command, name string) error {
	ctx := cmd.Context()
	if err := s.check(cmd); err != nil {
		return err
	}
	if err := s.Open(cmd, name); err != nil {
		return err
	}
	defer s.Close()

	conn, q, err := s.nats.open(ctx, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	if err != nil {
		return err
	}
	defer conn.Close()
	if s.Target != "" {
		remove, err := s.share(ctx, q)
		if err != nil {
			return err
		}
		defer remove()
	}
	defer watchForWorkers(ctx, q)()
	if s.template.Patch != nil {
		if err := s.tryPatch(ctx, cmd, q); err != nil {
			return err
		}
	}
	status, err := s.Run(ctx, cmd, func(ctx context.Context, finding findings.Finding) (json.RawMessage, error) {
		return s.prove(ctx, q, s.template, finding)
	})
	if status != 0 {
		return exitStatus(status)
	}
	return err
}

func (s *submission) check(cmd *cobra.Command) (err error) {
	if s.Jobs < 1 || s.Jobs > maxWindow {
		return fmt.Errorf("--jobs must be from 1 to %d", maxWindow)
	}
	if cmd.Flags().Changed("target") {
		if info, err := os.Stat(s.Target); err != nil || !info.IsDir() {
			return fmt.Errorf("--target: %q is not a folder that can be read", s.Target)
		}
		dir, err := tree.Resolve(s.Target)
		if err != nil {
			return fmt.Errorf("--target: %w", err)
		}
		for _, secret := range s.nats.secrets() {
			if _, err := os.Lstat(secret); err == nil && tree.Overlaps([]string{secret}, dir) {
				return fmt.Errorf("--target overlaps %q, which jobs must not read", secret)
			}
		}
	}
	if cmd.Flags().Changed("patch") {
		s.template.Patch, err = s.ReadPatch(maxPatch)
		if err == nil && len(s.template.Patch) == 0 {
			err = fmt.Errorf("%q is empty", s.Patch)
		}
		if err != nil {
			return fmt.Errorf("--patch: %w", err)
		}
	}
	return s.template.Request.Check()
}

func (s *submission) share(ctx context.Context, q *queue.Queue) (remove func(), err error) {
	archive, packed := io.Pipe()
	defer archive.Close()
	go func() { packed.CloseWithError(target.Pack(packed, s.Target)) }()
	s.template.Target, remove, err = q.Share(ctx, archive)
	return remove, err
}

// tryPatch has a worker try the patch, since this host may have no sandbox.
func (s *submission) tryPatch(ctx context.Context, cmd *cobra.Command, q *queue.Queue) error {
	next := s.template
	next.CheckPatch = true
	answer, err := s.prove(ctx, q, next, findings.Finding{JSON: json.RawMessage("{}")})
	if ctx.Err() != nil {
		return errors.New("interrupted; findings answered: 0")
	} else if err != nil {
		return err
	}
	fields, _ := findings.ParseObject(answer) // prove has checked it.
	return s.NotePatch(cmd, errors.New(fields.Object(findings.KeyEvidence).Text("reason")))
}

func (s *submission) prove(ctx context.Context, q *queue.Queue, next job.Job, finding findings.Finding) (json.RawMessage, error) {
	next.Finding, next.Line, next.Problem = finding.JSON, finding.Line, finding.Problem
	body, err := next.Encode()
	if err != nil {
		return nil, err
	}
	answer, err := q.Do(ctx, body)
	if err != nil {
		return nil, err
	}
	if !json.Valid(answer) {
		return nil, errors.New("a worker's answer is not JSON")
	}
	fields, _ := findings.ParseObject(answer) // Anything else has no evidence.
	var evidence proof.Evidence
	if json.Unmarshal(fields.Get(findings.KeyEvidence), &evidence) != nil {
		// A worker that could not read the job did not know that it was a finding.
		return next.Failure(errors.New("the workers could not read the job")), nil
	}
	s.NoteUnsupported(evidence.Unsupported)
	return answer, nil
}

// watchForWorkers says so, once, if jobs wait and none is running, since a
// queue without workers otherwise looks like a hang.
func watchForWorkers(ctx context.Context, q *queue.Queue) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for idle := 0; queue.Pause(ctx, 2*time.Second); {
			idle++
			if counts, err := q.Count(ctx); err != nil || counts.Queued == 0 || counts.Running > 0 {
				idle = 0
			}
			if idle == 2 {
				note("waiting: no worker is taking jobs")
				return
			}
		}
	}()
	return stop
}
