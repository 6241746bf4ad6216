package findings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const pocsVersion = 1

// PoC is a proof of concept from a file of its own, and what it says of its finding.
type PoC struct {
	identity
	// label tells the user which entry this is.
	label     string
	poc, tier json.RawMessage
}

// ReadPoCs reads a file of proofs. Any fault in it is an error, so that no proof is lost.
func ReadPoCs(in io.Reader) ([]PoC, error) {
	reader := NewReader(in)
	entries, err := reader.all()
	if err != nil {
		return nil, err
	}
	var pocs []PoC
	for i, entry := range entries {
		label := fmt.Sprintf("line %d", entry.Line)
		if entry.Problem != "" {
			return nil, fmt.Errorf("%s: %s", label, entry.Problem)
		}
		object, _ := ParseObject(entry.JSON) // The reader has checked it.
		if reader.log != nil && !hasProof(object) {
			continue // A log may hold results that nobody has a proof for.
		}
		found, err := pocsIn(object, reader.tables(i), label)
		if err != nil {
			return nil, err
		}
		pocs = append(pocs, found...)
	}
	return pocs, nil
}

// proofIn returns an entry's proof, which may be the entry itself.
func proofIn(entry Object) json.RawMessage {
	if poc := entry.spelt(KeyPoC, "proof"); poc != nil {
		return poc
	}
	if entry.Get("code") != nil && entry.spelt("lang", "language") != nil {
		return entry.JSON()
	}
	return entry.Object(KeyProperties).Get(KeyPoC)
}

// pocsIn reads one entry, a list of them under "pocs", or an object from fingerprints to proofs.
func pocsIn(object Object, run *runTables, label string) ([]PoC, error) {
	if version := object.Get("version"); version != nil {
		if n, _ := whole(version); n != pocsVersion { // Anything else is no version.
			return nil, fmt.Errorf("%s: the format's version is %.20s, and this confine knows %d", label, version, pocsVersion)
		}
	}
	if proofIn(object) != nil {
		poc, err := newPoC(object, run, label)
		return []PoC{poc}, err
	}
	var pocs []PoC
	list := object.spelt("pocs", "proofs")
	for _, text := range elements(list) {
		entry, _ := ParseObject(text) // Anything else has no proof.
		poc, err := newPoC(entry, nil, fmt.Sprintf("proof %d", len(pocs)+1))
		if err != nil {
			return nil, err
		}
		pocs = append(pocs, poc)
	}
	if startsWith(list, '[') {
		return pocs, nil
	}
	if inner, ok := ParseObject(list); ok {
		object = inner
	}
	for _, m := range object.With("version", nil) {
		entry, _ := ParseObject(m.value) // Anything else has no proof.
		poc, err := newPoC(entry.With("fingerprint", m.key), nil, label)
		if err != nil {
			return nil, err
		}
		pocs = append(pocs, poc)
	}
	return pocs, nil
}

func newPoC(entry Object, run *runTables, label string) (PoC, error) {
	poc := PoC{identity: identityOf(entry, run), label: label, poc: proofIn(entry), tier: entry.Get(KeyTier)}
	fields, _ := ParseObject(poc.poc) // Anything else has no members.
	var err error
	switch line := lineOf(entry); {
	case len(fields) == 0:
		err = errors.New(`an entry needs "poc", an object with "lang" and "code"`)
	case line != nil && poc.line == 0:
		err = fmt.Errorf("the line %.40s is not a whole number from 1", line)
	case len(poc.prints) == 0 && cmp.Or(poc.rule, poc.file, poc.id) == "":
		err = errors.New(`an entry needs "fingerprint", or "ruleId", "file" and "line"`)
	}
	if err != nil {
		return PoC{}, fmt.Errorf("%s: %w", label, err)
	}
	return poc, nil
}

// describe repeats what the entry asks for.
func (p PoC) describe() string {
	var parts []string
	if len(p.prints) > 0 {
		parts = append(parts, "fingerprint "+p.prints[0].value)
	}
	if name := cmp.Or(p.rule, p.id); name != "" {
		parts = append(parts, name)
	}
	if p.file != "" {
		parts = append(parts, p.String())
	}
	return cell(strings.Join(parts, ", "), 300)
}
