package findings

import (
	"fmt"
	"strings"
	"testing"
)

func TestAScannersOwnJSONIsNamedOnce(t *testing.T) {
	for input, want := range map[string]string{
		`{"version":"1.90.0","results":[{"check_id":"r","path":"a.py"}],"errors":[]}`: "Semgrep",
		`{"errors":[],"generated_at":"x","metrics":{"_totals":{}},"results":[]}`:      "Bandit",
		`{"Golang errors":{},"Issues":[{"rule_id":"G204"}],"Stats":{}}`:               "gosec",
		`[{"filePath":"/a.js","messages":[]},{"filePath":"/b.js","messages":[]}]`:     "ESLint",
		`{"SchemaVersion":2,"ArtifactName":"."}`:                                      "Trivy",
		`{"auditReportVersion":2,"vulnerabilities":{}}`:                               "npm audit",
		`{"ok":false,"vulnerabilities":[{"id":"S"}]}`:                                 "Snyk",
		`{"findings":[{"id":"a"}]}`:                                                   "a list of findings",
	} {
		if _, notes := printed(t, JSONLines, input); !strings.Contains(notes, want) || strings.Count(notes, "\n") != 1 {
			t.Errorf("%s: %q", input, notes)
		}
	}
	if _, notes := printed(t, JSONLines, a+withProof(`{"filePath":"a","messages":[],@}`)); notes != "" {
		t.Errorf("findings were taken for a report: %q", notes)
	}
}

func TestSARIFHasAddressesAndNoPlaceholders(t *testing.T) {
	for file, uri := range map[string]string{
		"/src/my app.py": "file:///src/my%20app.py", `C:\src\a.py`: "file:///C:/src/a.py", `\\host\share\a.py`: "file://host/share/a.py",
		"file:///src/a%20b.py": "file:///src/a%20b.py", "https://example.test/a?b=1": "https://example.test/a?b=1",
		"a#1?é%.py": "a%231%3F%C3%A9%25.py", "a:b.py": "./a:b.py",
	} {
		out, _ := printed(t, SARIF, fmt.Sprintf(`{"file":%s,"line":"4","message":"{0} {{x}}"}`, Quote(file)))
		if want := `{"text":"{{0}} {{{{x}}}}"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"` + uri + `"},"region":{"startLine":4}`; !strings.Contains(out, want) {
			t.Errorf("no %s in\n%s", want, out)
		}
	}
}

func TestTableShowsWhere(t *testing.T) {
	out, _ := printed(t, Table, scanLog+`{"file":"plain.py","line":2}`)
	for _, want := range []string{" my app/a.py:3 ", " /ci/src/b.py:3 ", " lib/c.js:9 ", " plain.py:2 "} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestAFindingsOwnFixIsKept(t *testing.T) {
	for _, row := range []struct {
		finding  string
		replaced bool
		want     string
	}{
		{`{"fix":{"text":"quote it"}}`, true, `{"originalFix":{"text":"quote it"}}`},
		{`{"fix":"quote it"}`, false, `{"fix":"quote it"}`},
		{`{"fix":"closed"}`, false, `{"originalFix":"closed"}`},
		{`{"originalFix":"quote it","fix":"open","fixEvidence":{}}`, true, `{"originalFix":"quote it"}`},
	} {
		finding, _ := ParseObject([]byte(row.finding))
		if got := WithoutVerdict(finding, row.replaced).JSON(); string(got) != row.want {
			t.Errorf("%s became %s", row.finding, got)
		}
	}
}
