package findings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
)

// Batch proves a stream of findings, several at a time, and prints the answers
// in the order of the input. Its memory does not grow with their number,
// except for a SARIF log.
type Batch struct {
	Input  io.Reader
	Output io.Writer
	// Notes gets a line for each malformed finding, the table's totals and, if
	// it is a terminal, a progress bar.
	Notes io.Writer
	// Program and Name begin each note: "confine: findings.json: line 3: ...".
	Program, Name string
	Format        Format
	// Patched adds the table's column for the fix.
	Patched bool
	// PatchRefused says that the user has been told why, so the table does not repeat it.
	PatchRefused bool
	// PoCs are attached to the findings first, which are then all held in memory.
	// PoCsName begins the notes on them, and paths are taken from Target.
	PoCs             []PoC
	PoCsName, Target string
	// Jobs is how many calls of Prove may be under way at once.
	Jobs int
	// Prove returns the JSON of proof.Prove's result. It is called for a finding
	// with a Problem too. An error ends the batch.
	Prove func(context.Context, Finding) (json.RawMessage, error)
}

type outcome struct {
	answer json.RawMessage
	err    error
}

// backlog is how many answers may wait behind a slow finding before the other
// jobs wait too.
const backlog = 64

// Run returns when every finding is answered and no call of Prove is under way.
func (b Batch) Run(ctx context.Context) (Summary, error) {
	summary := Summary{Tiers: map[string]int{}, Fixes: map[string]int{}}
	bar, err := newProgress(b.Notes, b.Input)
	if err != nil {
		return summary, err
	}
	reader := NewReader(b.Input)
	if len(b.PoCs) > 0 {
		summary.Ambiguous, err = b.attach(ctx, reader)
		if err != nil {
			return summary, err
		}
	}
	defer bar.clear()
	bar.draw(0)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pending := make(chan chan outcome, max(b.Jobs, 1)+backlog)
	running.Go(func() { b.dispatch(ctx, reader, pending, &running) })

	var out printer
	advised := map[string]bool{}
	for slot := range pending {
		done := <-slot
		if done.err == nil {
			done.err = ctx.Err() // An interrupted proof is not an answer.
		}
		if done.err != nil && !errors.Is(done.err, errEnd) {
			return summary, done.err
		}
		if out.print == nil { // The first read has told whether the input is a log.
			out = b.newPrinter(reader)
		}
		bar.clear()
		if done.err != nil {
			if b.Format == Table {
				fmt.Fprintf(b.Notes, "%s: %s\n", b.Program, summary)
			}
			return summary, out.finish()
		}
		answer, ok := Object(nil), json.Valid(done.answer)
		if ok {
			answer, ok = ParseObject(done.answer)
		}
		if !ok {
			return summary, errors.New("print findings: an answer is not a JSON object")
		}
		summary.add(answer)
		if isMalformed(answer) {
			fmt.Fprintf(b.Notes, "%s: %s: %s\n", b.Program, b.Name, cell(answer.Object(KeyEvidence).Text("reason"), 400))
		}
		if advice := nativeAdvice(answer); advice != "" && !advised[advice] {
			advised[advice] = true
			fmt.Fprintf(b.Notes, "%s: %s: %s\n", b.Program, b.Name, advice)
		}
		if err := out.print(answer); err != nil {
			return summary, err
		}
		bar.draw(summary.Total)
	}
	return summary, ctx.Err()
}

// attach reports each proof that is left over, and counts the ambiguous ones.
func (b Batch) attach(ctx context.Context, reader *Reader) (int, error) {
	var result attachment
	done := make(chan error, 1)
	go func() { // A read of a pipe cannot be interrupted.
		var err error
		result, err = reader.attach(b.PoCs, b.Target)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case err := <-done:
		if err != nil {
			return 0, fmt.Errorf("read %s: %w", b.Name, err)
		}
	}
	for _, note := range result.notes {
		fmt.Fprintf(b.Notes, "%s: %s: %s\n", b.Program, b.PoCsName, note)
	}
	return result.ambiguous, nil
}

var errEnd = errors.New("end of the findings")

// dispatch queues a slot for each finding's outcome, and a last one for why
// there are no more.
func (b Batch) dispatch(ctx context.Context, reader *Reader, pending chan<- chan outcome, running *sync.WaitGroup) {
	defer close(pending)
	type read struct {
		finding Finding
		err     error
	}
	jobs, reads := make(chan struct{}, max(b.Jobs, 1)), make(chan read, 1)
	for {
		// A read of a pipe cannot be interrupted, so nothing may wait for it alone.
		go func() {
			finding, err := reader.Next()
			reads <- read{finding, err}
		}()
		var next read
		select {
		case next = <-reads:
		case <-ctx.Done():
			return
		}
		slot := make(chan outcome, 1)
		select {
		case pending <- slot:
		case <-ctx.Done():
			return
		}
		if errors.Is(next.err, io.EOF) {
			slot <- outcome{err: errEnd}
			return
		}
		if named := (*fs.PathError)(nil); errors.As(next.err, &named) {
			next.err = named.Err // The message names the input already.
		}
		if next.err != nil {
			slot <- outcome{err: fmt.Errorf("read %s: %w", b.Name, next.err)}
			return
		}
		jobs <- struct{}{}
		running.Go(func() {
			defer func() { <-jobs }()
			answer, err := b.Prove(ctx, next.finding)
			slot <- outcome{answer, err}
		})
	}
}
