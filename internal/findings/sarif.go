package findings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

const (
	sarifVersion = "2.1.0"
	sarifSchema  = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	ownRunStart  = `{"tool":{"driver":{"name":"confine"}},"results":[`
)

func isLog(object Object) bool {
	hasRuns := startsWith(object.Get("runs"), '[') || string(object.find("runs").value) == "null"
	return hasRuns && object.Get(KeyPoC) == nil && (object.Get("version") != nil || object.Get("$schema") != nil)
}

// resultsOf lists the results of every run. The log was parsed from text, which begins on line.
func resultsOf(log Object, text []byte, line int) (list []Finding, tables []*runTables) {
	runs, counted := log.find("runs"), 0
	for runAt, runText := range elements(runs.value) {
		run, _ := ParseObject(runText) // Anything else has no results.
		results, own := run.find("results"), tablesOf(run)
		for resultAt, result := range elements(results.value) {
			at := runs.offset + runAt + results.offset + resultAt
			line, counted = line+bytes.Count(text[counted:at], []byte("\n")), at
			list, tables = append(list, newFinding(result, line)), append(tables, own)
		}
	}
	return list, tables
}

// newLogPrinter puts the answers back into the log that they came from.
func newLogPrinter(out io.Writer, log Object) printer {
	var answers []Object
	return printer{
		print: func(answer Object) error {
			answers = append(answers, answer)
			return nil
		},
		finish: func() error {
			var text bytes.Buffer
			if err := json.Indent(&text, refill(log, answers).JSON(), "", "  "); err != nil {
				return err
			}
			text.WriteByte('\n')
			_, err := text.WriteTo(out)
			return err
		},
	}
}

func refill(log Object, answers []Object) Object {
	var runs [][]byte
	for _, runText := range elements(log.Get("runs")) {
		run, _ := ParseObject(runText) // Anything else has no results.
		var results [][]byte
		for range elements(run.Get("results")) {
			if len(answers) > 0 {
				results, answers = append(results, asOriginalResult(answers[0])), answers[1:]
			}
		}
		if startsWith(run.Get("results"), '[') {
			runText = run.With("results", array(results)).JSON()
		}
		runs = append(runs, runText)
	}
	if len(answers) > 0 { // Findings followed the log in its file.
		var results [][]byte
		for _, answer := range answers {
			results = append(results, asNewResult(answer))
		}
		runs = append(runs, fmt.Appendf(nil, "%s%s]}", ownRunStart, bytes.Join(results, []byte(","))))
	}
	if runs == nil {
		return log
	}
	return log.With("runs", array(runs))
}

func array(items [][]byte) json.RawMessage {
	return fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(",")))
}

// asOriginalResult moves the verdict into the property bag, the only place
// where SARIF allows members of one's own.
func asOriginalResult(answer Object) json.RawMessage {
	if answer.Get("message") == nil {
		answer = answer.With("line", nil).With("message", messageOf(answer))
	}
	bag := answer.Object(KeyProperties)
	if answer.Get(KeyFixEvidence) != nil {
		bag = WithoutVerdict(bag, true)
	}
	for _, key := range []string{KeyTier, KeyEvidence, KeyOriginalFix, KeyFix, KeyFixEvidence} {
		if value := answer.Get(key); value != nil {
			bag, answer = bag.With(key, value), answer.With(key, nil)
		}
	}
	return answer.With(KeyProperties, bag.JSON()).JSON()
}

// newSARIFPrinter streams a log of its own, for input that was not SARIF.
func newSARIFPrinter(out io.Writer) printer {
	start := fmt.Sprintf(`{"$schema":%q,"version":%q,"runs":[%s`, sarifSchema, sarifVersion, ownRunStart)
	comma := ""
	return printer{
		print: func(answer Object) error {
			_, err := fmt.Fprintf(out, "%s%s\n%s", start, comma, asNewResult(answer))
			start, comma = "", ","
			return err
		},
		finish: func() error {
			_, err := fmt.Fprintf(out, "%s\n]}]}\n", start)
			return err
		},
	}
}

// asNewResult makes a result whose property bag is the whole finding.
func asNewResult(answer Object) json.RawMessage {
	var result Object
	if rule := cmp.Or(answer.Text("ruleId"), answer.Text("rule"), nameOf(answer)); rule != "" {
		result = result.With("ruleId", Quote(rule))
	}
	result = result.With("message", messageOf(answer))
	if where := placeOf(answer, nil); where.file != "" {
		region := ""
		if where.line > 0 {
			region = fmt.Sprintf(`,"region":{"startLine":%d}`, where.line)
		}
		result = result.With("locations", fmt.Appendf(nil, `[{"physicalLocation":{"artifactLocation":{"uri":%s}%s}}]`, Quote(where.uri()), region))
	}
	if tags := answer.find("tags").value; tags != nil && !areTags(tags) {
		answer = answer.With("tags", nil).With("findingTags", tags)
	}
	return result.With(KeyProperties, answer.JSON()).JSON()
}

// messageOf doubles braces, since SARIF takes {0} for a placeholder.
func messageOf(answer Object) json.RawMessage {
	own := answer.Object("message")
	if own.Text("text") != "" && startsWith(own.Get("arguments"), '[') {
		return own.JSON() // It is SARIF's already, and means its placeholders.
	}
	text := cmp.Or(answer.Text("message"), strings.NewReplacer("{{", "{", "}}", "}").Replace(own.Text("text")),
		answer.Text("title"), answer.Text("description"), answer.Object(KeyEvidence).Text("reason"))
	return Object{}.With("text", Quote(strings.NewReplacer("{", "{{", "}", "}}").Replace(text))).JSON()
}

// areTags reports whether value is what SARIF reserves "tags" for: distinct strings.
func areTags(value json.RawMessage) bool {
	seen := map[string]bool{}
	for _, element := range elements(value) {
		tag, ok := Text(element)
		if !ok || seen[tag] {
			return false
		}
		seen[tag] = true
	}
	return startsWith(value, '[')
}
