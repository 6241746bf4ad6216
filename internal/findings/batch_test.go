package findings

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func judge(_ context.Context, finding Finding) (json.RawMessage, error) {
	object, _ := ParseObject(finding.JSON)
	evidence := fmt.Appendf(nil, `{"reason":%s,"malformed":%t}`, Quote("why"+finding.Problem), finding.Problem != "")
	return object.With(KeyTier, Quote("proof-failed")).With(KeyEvidence, evidence).JSON(), nil
}

func printed(t *testing.T, format Format, input string) (output, notes string) {
	t.Helper()
	var out, errs bytes.Buffer
	batch := Batch{Input: strings.NewReader(input), Output: &out, Notes: &errs, Program: "p", Name: "f", Format: format, Jobs: 2, Prove: judge}
	if _, err := batch.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return out.String(), errs.String()
}

func TestBatchKeepsOrderAndBoundsJobs(t *testing.T) {
	var input strings.Builder
	for i := range 200 {
		fmt.Fprintf(&input, "{\"id\":%d}\n", i)
	}
	var out bytes.Buffer
	var running, full, over atomic.Int32
	batch := Batch{Input: strings.NewReader(input.String()), Output: &out, Notes: io.Discard, Format: JSONLines, Jobs: 4,
		Prove: func(_ context.Context, finding Finding) (json.RawMessage, error) {
			if n := running.Add(1); n == 4 {
				full.Add(1)
			} else if n > 4 {
				over.Add(1)
			}
			defer running.Add(-1)
			time.Sleep(time.Duration(finding.Line%4) * time.Millisecond)
			return finding.JSON, nil
		}}
	summary, err := batch.Run(t.Context())
	if err != nil || summary.Total != 200 || out.String() != input.String() || full.Load() == 0 || over.Load() > 0 {
		t.Errorf("%v, %+v, full %d, over %d\n%s", err, summary, full.Load(), over.Load(), &out)
	}
}

func TestBatchEndsWhileItsInputIsOpen(t *testing.T) {
	in, feed := io.Pipe()
	defer feed.Close()
	go fmt.Fprintln(feed, a) // The pipe closes with the test.
	ctx, cancel := context.WithCancel(t.Context())
	var out bytes.Buffer
	batch := Batch{Input: in, Output: &out, Notes: io.Discard, Format: JSONLines,
		Prove: func(ctx context.Context, finding Finding) (json.RawMessage, error) {
			cancel()
			return judge(ctx, finding)
		}}
	if _, err := batch.Run(ctx); !errors.Is(err, context.Canceled) || out.Len() > 0 {
		t.Errorf("got %v and %q", err, &out)
	}
}

func TestTableEscapesAndNotes(t *testing.T) {
	out, notes := printed(t, Table, `{"id":"x\u001b[2J\ny"}`+"\nnope")
	if !strings.Contains(out, `x\x1b[2J\ny`) || strings.Count(out, "\n") != 3 || !strings.Contains(out, "#2") {
		t.Errorf("table:\n%s", out)
	}
	if !strings.HasPrefix(notes, "p: f: whyinvalid JSON") || !strings.HasSuffix(notes, "p: 2 proof-failed\n") {
		t.Errorf("notes:\n%s", notes)
	}
}

func TestSARIFKeepsItsLog(t *testing.T) {
	out, _ := printed(t, SARIF, sampleLog)
	var flat bytes.Buffer
	if err := json.Compact(&flat, []byte(out)); err != nil {
		t.Fatal(err)
	}
	const verdict = `"proofTier":"proof-failed","proofEvidence":{"reason":"why","malformed":false}`
	for _, want := range []string{
		`"big":12345678901234567890`,
		`{"ruleId":"a","message":{"text":"<m>"},"properties":{"own":1.50,` + verdict + `}}`,
		`{"message":{"text":"whya finding must be a JSON object"},"properties":{`,
		`{"tool":{"driver":{"name":"idle"}}}`,
		`[{"ruleId":"b","message":{"text":"m"},"properties":{` + verdict + `}}]`,
	} {
		if !strings.Contains(flat.String(), want) {
			t.Errorf("no %s in\n%s", want, &flat)
		}
	}
}

func TestSARIFFromPlainFindings(t *testing.T) {
	out, _ := printed(t, SARIF, `{"id":"a","file":"my app/x.py","line":3,"title":"T","tags":"web"}`+"\n"+b)
	for _, want := range []string{`"ruleId":"a","message":{"text":"T"}`, `"uri":"my%20app/x.py"},"region":{"startLine":3}`, `"findingTags":"web"`} {
		if !strings.Contains(out, want) {
			t.Errorf("no %s in\n%s", want, out)
		}
	}
	if got, err := readAll(strings.NewReader(out)); got != "a@2 b@3" || err != nil {
		t.Errorf("read back as %q, %v", got, err)
	}
	if empty, _ := printed(t, SARIF, ""); !json.Valid([]byte(empty)) {
		t.Errorf("with no findings: %s", empty)
	}
}
