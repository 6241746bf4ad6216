package findings

import (
	"bytes"
	"strings"
	"testing"
)

const scanLog = `{"version":"2.1.0","runs":[{"tool":{"driver":{"name":"s","rules":[{"id":"eval"}]}},"artifacts":[{"location":{"uri":"lib/c.js"}}],"results":[
{"properties":{"id":"A"},"ruleId":"sql","partialFingerprints":{"hash":"h1","column":"4"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"my%20app/a.py"},"region":{"startLine":3,"startColumn":1}}}]},
{"properties":{"id":"B"},"ruleId":"xss","partialFingerprints":{"hash":"h1"},"fingerprints":{"v1":"fb"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"file:///ci/src/b.py"},"region":{"startLine":3}}}]},
{"properties":{"id":"C"},"ruleIndex":0,"guid":"g","locations":[{"physicalLocation":{"artifactLocation":{"index":0},"region":{"startLine":9}}}]},
{"properties":{"id":"D"},"ruleId":"sql","partialFingerprints":{"hash":"h2","column":"4"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"my%20app/a.py"},"region":{"startLine":3,"startColumn":8}}}]},
{"properties":{"id":"E"},"ruleId":"path","locations":[{"physicalLocation":{"artifactLocation":{"uri":"file:///target/lib/e.py"},"region":{"startLine":1}}}]}
]}]}`

// withProof puts a proof in place of each @.
func withProof(text string) string {
	return strings.ReplaceAll(text, "@", `"poc":{"lang":"sh","code":"x"}`)
}

func TestAProofGoesToItsFindingOrIsReported(t *testing.T) {
	for _, row := range []struct{ pocs, attached, note string }{
		{`{@,"fingerprint":"fb"}`, "B", ""},
		{`{@,"fingerprint":"fb","file":"moved.py","line":70}`, "B", ""},
		{`{@,"fingerprint":"h1","rule":"sql"}`, "A", ""},
		{`{@,"partialFingerprints":{"hash":"h2","column":"4"}}`, "D", ""},
		{`{@,"fingerprint":"stale","rule_id":"eval","path":"./lib/c.js","line":"9"}`, "C", ""},
		{`{@,"ruleId":"eval","file":"lib\\c.js","startLine":9}`, "C", ""},
		{`{@,"ruleId":"eval","file":"/target/lib/c.js","line":9}`, "C", ""},
		{`{@,"ruleId":"xss","file":"src/b.py","line":3}`, "B", ""},
		{`{@,"ruleId":"path","file":"lib/e.py","line":1}`, "E", ""},
		{`{@,"ruleId":"sql","uri":"my%20app/a.py","line":3,"column":8}`, "D", ""},
		{`[{@,"guid":"g"},{"fingerprint":"fb","lang":"sh","code":"x"}]`, "BC", ""},
		{`{"version":1,"pocs":[{@,"fingerprint":"fb"}]}`, "B", ""},
		{`{"fb":{@},"g":{"lang":"sh","code":"x"}}`, "BC", ""},
		{strings.Replace(scanLog, `"id":"C"`, "@", 1), "C", ""},
		{`{@,"fingerprint":"h1"}`, "", "matches 2 findings"},
		{`{@,"ruleId":"sql","file":"my app/a.py","line":3}`, "", "matches 2 findings"},
		{`{@,"fingerprint":"fb"}` + "\n" + `{@,"rule":"xss"}`, "B", "line 2: not run: the proof for xss is ambiguous"},
		{`{@,"fingerprint":"stale","rule":"xss"}`, "", "matches no finding"},
		{`{@,"ruleId":"eval","file":"lib/c.js","line":8}`, "", "eval, lib/c.js:8 matches no finding"},
		{`{@,"ruleId":"sql","file":"lib/c.js","line":9}`, "", "matches no finding"},
		{`{@,"ruleId":"eval","file":"c.js","line":9}`, "", "matches no finding"},
		{`{@,"ruleId":"path","file":"e.py","line":1}`, "", "matches no finding"},
	} {
		pocs, err := ReadPoCs(strings.NewReader(withProof(row.pocs)))
		if err != nil {
			t.Fatalf("%s: %v", row.pocs, err)
		}
		var out, notes bytes.Buffer
		batch := Batch{Input: strings.NewReader(scanLog), Output: &out, Notes: &notes, Format: JSONLines, PoCs: pocs, Target: "/target", Prove: judge}
		summary, err := batch.Run(t.Context())
		attached := ""
		for line := range bytes.Lines(out.Bytes()) {
			if answer, _ := ParseObject(line); hasProof(answer) {
				attached += nameOf(answer)
			}
		}
		if err != nil || summary.Total != 5 || attached != row.attached || !strings.Contains(notes.String(), row.note) || (notes.Len() == 0) != (row.note == "") {
			t.Errorf("%s: attached to %q, %v\n%s", row.pocs, attached, err, &notes)
		}
	}
}

func TestAFaultyFileOfProofsIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{@,"fingerprint":"f"}` + "\n{oops": "line 2: invalid JSON",
		`{@}`:                               `needs "fingerprint"`,
		`{"fingerprint":"f"}`:               `needs "poc"`,
		`{"fingerprint":"f","poc":"x"}`:     `needs "poc"`,
		`{@,"file":"a","line":"ten"}`:       "not a whole number",
		`{"version":2,"pocs":[]}`:           "version is 2",
	} {
		if _, err := ReadPoCs(strings.NewReader(withProof(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
