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

func (b Batch) newPrinter(reader *Reader) printer {
	out, format, log := b.Output, b.Format, reader.log
	switch {
	case format == SARIF && log != nil:
		return newLogPrinter(out, log)
	case format == SARIF:
		return newSARIFPrinter(out)
	case format == JSONLines:
		return newLinePrinter(out)
	}
	return newTablePrinter(out, reader, b.Patched, b.PatchRefused)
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
func newTablePrinter(out io.Writer, reader *Reader, patched, patchRefused bool) printer {
	row := func(name, tier, fix, where, reason string) string {
		if patched {
			return fmt.Sprintf("%-20s  %-16s  %-7s  %-16s  %s\n", name, tier, fix, where, reason)
		}
		return fmt.Sprintf("%-20s  %-16s  %-16s  %s\n", name, tier, where, reason)
	}
	heading, count := row("FINDING", "TIER", "FIX", "LOCATION", "REASON"), 0
	return printer{
		print: func(answer Object) error {
			run := reader.tables(count)
			count++
			fix, reason := "-", answer.Object(KeyEvidence).Text("reason")
			if evidence := answer.Object(KeyFixEvidence); evidence != nil {
				fix = answer.Text(KeyFix)
				if said := evidence.Text("reason"); !patchRefused || !RefusesPatch(said) {
					reason = said
				}
			}
			name := cmp.Or(nameOf(answer), ruleOf(answer, run), "#"+strconv.Itoa(count))
			where := cmp.Or(placeOf(answer, run).String(), "-")
			_, err := io.WriteString(out, heading+row(cell(name, 60), cell(answer.Text(KeyTier), 30), cell(fix, 7), cell(where, 300), cell(reason, 400)))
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
