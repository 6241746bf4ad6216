package findings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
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
	// Jobs is how many calls of Prove may be under way at once.
	Jobs int
	// Prove returns the JSON of proof.Prove's result. It is called for a finding
	// with a Problem too. An error ends the batch.
	Prove func(context.Context, Finding) (json.RawMessage, error)
}

// Summary counts the answers of a batch.
type Summary struct {
	Total, Malformed int
	tiers, fixes     map[string]int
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
	summary := Summary{tiers: map[string]int{}, fixes: map[string]int{}}
	bar, err := newProgress(b.Notes, b.Input)
	if err != nil {
		return summary, err
	}
	defer bar.clear()
	bar.draw(0)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader := NewReader(b.Input)
	pending := make(chan chan outcome, max(b.Jobs, 1)+backlog)
	running.Go(func() { b.dispatch(ctx, reader, pending, &running) })

	var out printer
	for slot := range pending {
		done := <-slot
		if done.err == nil {
			done.err = ctx.Err() // An interrupted proof is not an answer.
		}
		if done.err != nil && !errors.Is(done.err, errEnd) {
			return summary, done.err
		}
		if out.print == nil { // The first read has told whether the input is a log.
			out = newPrinter(b.Output, b.Format, reader.log, b.Patched)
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
		b.count(&summary, answer)
		if err := out.print(answer); err != nil {
			return summary, err
		}
		bar.draw(summary.Total)
	}
	return summary, ctx.Err()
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

func (b Batch) count(summary *Summary, answer Object) {
	summary.Total++
	tier := answer.Text(KeyTier)
	if tier != "execution-proven" && tier != "proof-failed" {
		tier = "undecided"
	}
	summary.tiers[tier]++
	if answer.Get(KeyFixEvidence) != nil {
		summary.fixes[answer.Text(KeyFix)]++
	}
	if evidence := answer.Object(KeyEvidence); string(evidence.Get("malformed")) == "true" {
		summary.Malformed++
		fmt.Fprintf(b.Notes, "%s: %s: %s\n", b.Program, b.Name, cell(evidence.Text("reason"), 400))
	}
}

func (s Summary) String() string {
	tally := func(counts map[string]int) string {
		var items []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			items = append(items, fmt.Sprintf("%d %s", counts[name], cell(name, 30)))
		}
		return strings.Join(items, ", ")
	}
	switch {
	case s.Total == 0:
		return "no findings"
	case len(s.fixes) == 0:
		return tally(s.tiers)
	}
	return tally(s.tiers) + "; with the patch: " + tally(s.fixes)
}
