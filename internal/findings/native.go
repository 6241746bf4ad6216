package findings

import (
	"fmt"
	"slices"
	"strings"
)

// nativeFormat is a scanner's own JSON, which would pass for a finding with no proof.
type nativeFormat struct {
	scanner string
	// toSARIF is how to get SARIF in its place, or empty if the scanner writes none.
	toSARIF string
	// signs are sets of members. A report has every member of one set. In
	// "results.path", path belongs to results, or to its first element.
	signs []string
}

var nativeFormats = []nativeFormat{
	{"Semgrep", "semgrep --sarif", []string{"results.check_id", "results errors paths"}},
	{"Bandit", "bandit -f sarif", []string{"results.test_id", "results metrics._totals", "results metrics generated_at"}},
	{"gosec", "gosec -fmt sarif", []string{"Issues.rule_id", "Issues Stats", "GosecVersion"}},
	{"golangci-lint", "golangci-lint run --output.sarif.path stdout", []string{"Issues.FromLinter", "Issues Report"}},
	{"ESLint", "eslint -f @microsoft/eslint-formatter-sarif", []string{"filePath messages", "results.filePath results.messages"}},
	{"Trivy", "trivy --format sarif", []string{"SchemaVersion ArtifactName", "SchemaVersion Results", "Results.Target", "Target Vulnerabilities"}},
	{"npm audit", "", []string{"auditReportVersion", "advisories metadata", "vulnerabilities metadata.vulnerabilities"}},
	{"Snyk", "snyk test --sarif", []string{"vulnerabilities ok", "vulnerabilities packageManager", "vulnerabilities dependencyCount", "infrastructureAsCodeIssues"}},
	{"Grype", "grype -o sarif", []string{"matches.vulnerability", "matches descriptor"}},
	{"OSV-Scanner", "osv-scanner --format sarif", []string{"results.source results.packages"}},
	{"govulncheck", "govulncheck -format sarif", []string{"config.scanner_name"}},
	{"Gitleaks", "gitleaks --report-format sarif", []string{"RuleID Secret"}},
	{"TruffleHog", "", []string{"DetectorName SourceMetadata"}},
	{"Brakeman", "brakeman -f sarif", []string{"scan_info warnings"}},
	{"Checkov", "checkov -o sarif", []string{"check_type results"}},
	{"Ruff", "ruff check --output-format sarif", []string{"noqa_row filename"}},
	{"pip-audit", "", []string{"dependencies.vulns"}},
	{"cargo audit", "", []string{"lockfile vulnerabilities"}},
	{"Nuclei", "nuclei -sarif-export FILE", []string{"template-id info"}},
	{"ZAP", "", []string{"site.alerts", "@programName site"}},
	{"SonarQube", "", []string{"issues.component issues.rule"}},
	{"GitLab", "", []string{"vulnerabilities scan.scanner"}},
}

func hasPath(object Object, path string) bool {
	name, rest, nested := strings.Cut(path, ".")
	value := object.find(name).value
	if !nested || value == nil {
		return value != nil
	}
	inner, ok := ParseObject(value)
	if !ok {
		inner = firstObject(value)
	}
	return hasPath(inner, rest)
}

// nativeAdvice says what to do if a finding is really a scanner's report, and is otherwise empty.
func nativeAdvice(finding Object) string {
	if hasProof(finding) {
		return ""
	}
	fits := func(sign string) bool {
		return !slices.ContainsFunc(strings.Fields(sign), func(path string) bool { return !hasPath(finding, path) })
	}
	for _, format := range nativeFormats {
		if !slices.ContainsFunc(format.signs, fits) {
			continue
		}
		remedy := "convert it to SARIF 2.1.0 or to one finding a line"
		if format.toSARIF != "" {
			remedy = fmt.Sprintf("write SARIF with %q", format.toSARIF)
		}
		return fmt.Sprintf("this is %s's own JSON, which holds no proofs: %s, and attach proofs with --pocs", format.scanner, remedy)
	}
	for _, name := range []string{"findings", "results", "issues", "vulnerabilities"} {
		if firstObject(finding.spelt(name)) != nil {
			return fmt.Sprintf("this looks like a report with a list of %s, and is read as one finding: give the list itself, or SARIF 2.1.0", name)
		}
	}
	return ""
}
