package findings

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Format is a way of printing answers.
type Format int

// The formats.
const (
	Table Format = iota
	JSONLines
	SARIF
)

// printer prints answers: findings with their verdict.
type printer struct {
	print  func(answer Object) error
	finish func() error
}

func (b Batch) newPrinter(log Object) printer {
	out, format := b.Output, b.Format
	switch {
	case format == SARIF && log != nil:
		return newLogPrinter(out, log)
	case format == SARIF:
		return newSARIFPrinter(out)
	case format == JSONLines:
		return newLinePrinter(out)
	}
	return newTablePrinter(out, b.Patched, b.PatchRefused)
}

func newLinePrinter(out io.Writer) printer {
	return printer{
		print: func(answer Object) error {
			_, err := out.Write(append(answer.JSON(), '\n'))
			return err
		},
		finish: func() error { return nil },
	}
}

// newTablePrinter uses fixed widths, so that each row appears as soon as it is known.
func newTablePrinter(out io.Writer, patched, patchRefused bool) printer {
	row := func(name, tier, fix, reason string) string {
		if patched {
			return fmt.Sprintf("%-20s  %-16s  %-7s  %s\n", name, tier, fix, reason)
		}
		return fmt.Sprintf("%-20s  %-16s  %s\n", name, tier, reason)
	}
	heading, count := row("FINDING", "TIER", "FIX", "REASON"), 0
	return printer{
		print: func(answer Object) error {
			count++
			fix, reason := "-", answer.Object(KeyEvidence).Text("reason")
			if evidence := answer.Object(KeyFixEvidence); evidence != nil {
				fix = answer.Text(KeyFix)
				if said := evidence.Text("reason"); !patchRefused || !RefusesPatch(said) {
					reason = said
				}
			}
			name := cmp.Or(nameOf(answer), "#"+strconv.Itoa(count))
			_, err := io.WriteString(out, heading+row(cell(name, 60), cell(answer.Text(KeyTier), 30), cell(fix, 7), cell(reason, 400)))
			heading = ""
			return err
		},
		finish: func() error { return nil },
	}
}

func nameOf(answer Object) string {
	for _, holder := range []Object{answer, answer.Object(KeyProperties)} {
		if id := holder.Get("id"); id != nil {
			if text, ok := Text(id); ok {
				return text
			}
			return string(id)
		}
	}
	return cmp.Or(answer.Text("ruleId"), answer.Text("guid"))
}

// cell shortens text from a finding and escapes what a terminal would act on.
func cell(text string, width int) string {
	var out strings.Builder
	for _, r := range text {
		width--
		if width < 0 {
			return out.String() + "..."
		}
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
