package findings

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// place is where a finding is. What it does not say is zero.
type place struct {
	// file is a path with forward slashes, or an address that is no file's.
	file         string
	line, column int
}

func (p place) String() string {
	if p.file == "" || p.line == 0 {
		return p.file
	}
	return p.file + ":" + strconv.Itoa(p.line)
}

// spelt returns the first member that has one of the names, which are in lower
// case, however it is spelt: ruleId, rule_id and RuleID are all "ruleid".
func (o Object) spelt(names ...string) json.RawMessage {
	for _, name := range names {
		for _, m := range o {
			if string(m.value) != "null" && string(m.value) != `""` && strings.EqualFold(separators.Replace(m.name), name) {
				return m.value
			}
		}
	}
	return nil
}

var separators = strings.NewReplacer("_", "", "-", "")

// word returns a string, or a number as it is written.
func word(value json.RawMessage) string {
	var number json.Number
	if text, ok := Text(value); ok || json.Unmarshal(value, &number) != nil {
		return text
	}
	return number.String()
}

// whole reads a number that is not negative, even one written as "7" or 7.0.
func whole(value json.RawMessage) (int, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(word(value)), 64)
	if err != nil || !(n >= 0 && n < 1<<31) || n != float64(int(n)) {
		return 0, false
	}
	return int(n), true
}

func firstObject(list json.RawMessage) Object {
	for _, element := range elements(list) {
		object, _ := ParseObject(element) // Anything else has no members.
		return object
	}
	return nil
}

// runTables holds what the results of a SARIF run may name by an index.
type runTables struct{ rules, files []string }

func tablesOf(run Object) *runTables {
	tables := &runTables{}
	for _, text := range elements(run.Object("tool").Object("driver").Get("rules")) {
		rule, _ := ParseObject(text) // Anything else has no members.
		tables.rules = append(tables.rules, rule.Text("id"))
	}
	for _, text := range elements(run.Get("artifacts")) {
		artifact, _ := ParseObject(text) // Anything else has no members.
		tables.files = append(tables.files, artifact.Object("location").Text("uri"))
	}
	return tables
}

func lookUp(table []string, index json.RawMessage) string {
	if i, ok := whole(index); ok && i < len(table) {
		return table[i]
	}
	return ""
}

func ruleOf(finding Object, run *runTables) string {
	rule := finding.Object("rule")
	name := cmp.Or(word(finding.spelt("ruleid", "rule", "checkid", "testid")), rule.Text("id"))
	if name != "" || run == nil || rule.Get("toolComponent") != nil {
		return name
	}
	return cmp.Or(lookUp(run.rules, finding.Get("ruleIndex")), lookUp(run.rules, rule.Get("index")))
}

func lineOf(finding Object) json.RawMessage {
	return finding.spelt("line", "startline", "linenumber", "lineno")
}

// placeOf reads a SARIF result's first location, or a plain finding's own members.
func placeOf(finding Object, run *runTables) place {
	var p place
	region := finding
	if physical := firstObject(finding.Get("locations")).Object("physicalLocation"); physical != nil {
		artifact := physical.Object("artifactLocation")
		uri := artifact.Text("uri")
		if uri == "" && run != nil {
			uri = lookUp(run.files, artifact.Get("index"))
		}
		p.file, region = pathOf(uri), physical.Object("region")
	} else if file := word(finding.spelt("file", "path", "filename", "filepath")); file == "" || address.MatchString(file) {
		p.file = pathOf(cmp.Or(file, word(finding.spelt("uri"))))
	} else {
		p.file = file
	}
	if !address.MatchString(p.file) {
		p.file = strings.ReplaceAll(p.file, `\`, "/")
	}
	p.line, _ = whole(lineOf(region))                          // Anything else is no line,
	p.column, _ = whole(region.spelt("column", "startcolumn")) // and no column.
	return p
}

var (
	address = regexp.MustCompile(`^(?i:file:/|[a-z][a-z0-9+.-]+://)`)
	drive   = regexp.MustCompile(`^/?[A-Za-z]:/`)
)

// pathOf decodes a URI. Some scanners write a plain path for one, which stays as it is.
func pathOf(uri string) string {
	name := uri
	if len(uri) > 5 && strings.EqualFold(uri[:5], "file:") {
		name = uri[5:]
		if strings.HasPrefix(name, "///") || drive.MatchString(strings.TrimPrefix(name, "/")) {
			name = strings.TrimPrefix(name, "//")
		} else if rest, ok := strings.CutPrefix(name, "//localhost/"); ok {
			name = "/" + rest
		}
	} else if address.MatchString(uri) {
		return uri
	}
	if decoded, err := url.PathUnescape(name); err == nil {
		name = decoded
	}
	if drive.MatchString(name) {
		return strings.TrimPrefix(name, "/")
	}
	return name
}

func isAbsolute(file string) bool { return strings.HasPrefix(file, "/") || drive.MatchString(file) }

// uri is the file as SARIF wants it: a relative reference, or an address with a scheme.
func (p place) uri() string {
	uri := &url.URL{Path: p.file}
	switch {
	case address.MatchString(p.file):
		if parsed, err := url.Parse(p.file); err == nil {
			uri = parsed
		}
	case strings.HasPrefix(p.file, "//") && !strings.HasPrefix(p.file, "///"):
		host, rest, _ := strings.Cut(p.file[2:], "/")
		uri = &url.URL{Scheme: "file", Host: host, Path: "/" + rest}
	case isAbsolute(p.file):
		uri = &url.URL{Scheme: "file", Path: "/" + strings.TrimLeft(p.file, "/")}
	}
	return uri.String()
}
