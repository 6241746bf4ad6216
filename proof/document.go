package proof

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/tree"
)

// document is a finding's JSON.
type document struct {
	top findings.Object
	// bag is the properties of a SARIF result that keeps its proof or tier there.
	bag findings.Object
}

// concept is a proof of concept.
type concept struct {
	lang, code string
	files      map[string]string
	settings
}

// parse returns a document that can be answered even if the finding is malformed.
func parse(finding Finding) (doc document, poc *concept, err error) {
	doc, err = parseDocument(finding)
	if err == nil {
		poc, err = doc.concept()
	}
	if err != nil && finding.Line > 0 {
		err = fmt.Errorf("line %d: %w", finding.Line, err)
	}
	return doc, poc, err
}

// parseDocument gives a finding that cannot be read a stand-in that holds its line.
func parseDocument(finding Finding) (document, error) {
	top, err := findings.Parse(finding.JSON)
	if finding.Problem != "" {
		top, err = nil, errors.New(finding.Problem)
	}
	if err != nil && finding.Line > 0 {
		top = top.With("line", json.RawMessage(strconv.Itoa(finding.Line)))
	}
	doc := document{top: top}
	bag := top.Object(findings.KeyProperties)
	if top.Get(findings.KeyPoC) == nil && (bag.Get(findings.KeyPoC) != nil || bag.Get(findings.KeyTier) != nil) {
		doc.bag = bag
	}
	return doc, err
}

// concept returns nil if no proof is attached.
func (d document) concept() (*concept, error) {
	text := d.top.Get(findings.KeyPoC)
	if text == nil {
		text = d.bag.Get(findings.KeyPoC)
	}
	if text == nil {
		return nil, nil
	}
	fields, ok := findings.ParseObject(text)
	if !ok {
		return nil, errors.New(`poc must be an object with "lang" and "code"`)
	}
	if len(fields) == 0 {
		return nil, nil
	}
	poc := &concept{lang: cmp.Or(fields.Text("lang"), fields.Text("language")), code: fields.Text("code")}
	if poc.lang == "" {
		return nil, errors.New("poc.lang must be a string that names a language")
	}
	if strings.TrimSpace(poc.code) == "" {
		return nil, errors.New("poc.code must be a string that holds the proof")
	}
	var err error
	if poc.settings, err = parseSettings(fields); err != nil {
		return nil, err
	}
	var files map[string]*string // A null would otherwise read as an empty file.
	if text := fields.Get("files"); text != nil && json.Unmarshal(text, &files) != nil {
		return nil, errors.New("poc.files must be an object from paths to strings")
	}
	poc.files = make(map[string]string, len(files))
	for name, content := range files {
		if content == nil {
			return nil, fmt.Errorf("poc.files must hold strings, and %.100q is null", name)
		}
		poc.files[name] = *content
	}
	if err := tree.CheckFiles(poc.files); err != nil {
		return nil, fmt.Errorf("poc.files is refused: %w", err)
	}
	return poc, nil
}

// staticTier is the tier that the finding came with, unless only a run can give it.
func (d document) staticTier() Tier {
	claimed := cmp.Or(d.top.Text(findings.KeyTier), d.bag.Text(findings.KeyTier))
	switch Tier(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(claimed)))) {
	case "", TierProven, TierFailed:
		return TierUnproven
	}
	return Tier(claimed)
}

// complete gives a result its JSON and, if it is undecided, the static tier.
func (d document) complete(result Result) Result {
	result.Tier = cmp.Or(result.Tier, d.staticTier())
	result.JSON = d.answer(result)
	return result
}

// answer writes the verdict at the top, and over any claim in the bag.
func (d document) answer(result Result) json.RawMessage {
	top := d.top
	if d.bag != nil {
		top = top.With(findings.KeyProperties, withVerdict(d.bag, result).JSON())
	}
	return withVerdict(top, result).JSON()
}

func withVerdict(object findings.Object, result Result) findings.Object {
	encode := func(evidence Evidence) json.RawMessage {
		text, _ := json.Marshal(evidence) // Evidence is plain data.
		return text
	}
	object = object.With(findings.KeyTier, findings.Quote(string(result.Tier))).With(findings.KeyEvidence, encode(result.Evidence))
	object = findings.WithoutVerdict(object, result.FixEvidence != nil)
	if result.FixEvidence == nil {
		return object
	}
	return object.With(findings.KeyFix, findings.Quote(string(result.Fix))).With(findings.KeyFixEvidence, encode(*result.FixEvidence))
}
