// Package settings turns flags, policy files, presets and project mode into a
// confine.Command, and remembers where each value came from.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/confine/confine"
)

// Setting is one value of one key.
type Setting struct {
	Key   Key
	Value string
	// Origin is where the value came from, such as "--write" or "ci.toml:3".
	Origin string
}

// Request is what to resolve. From weakest to strongest, the layers are
// Defaults, project mode, presets, files, Call and Given.
type Request struct {
	Defaults confine.Command
	// Call is what --request has read, or nil.
	Call *Call
	// Given holds the flags, in order.
	Given []Setting
	// Project turns project mode on if nothing names a root.
	Project bool
	// ProjectRoot is the root in project mode. The default is the working folder.
	ProjectRoot string
	// Refused lists the keys that the caller cannot honour. A file may still
	// hold JSON, Report and Events, which are no part of a policy.
	Refused []Key
	// MayGoOnline says that network grants can be added after the start.
	MayGoOnline bool
	// Dry makes no cache folder.
	Dry bool
}

// Resolved is the outcome of a [Request].
type Resolved struct {
	Command confine.Command
	JSON    bool
	Report  string
	Events  string
	Overlay string
	// Call is the request's.
	Call *Call
	// Applied holds every setting, weakest first.
	Applied []Setting
	// Unmade lists the write grants that a dry request left to be made.
	Unmade []string
	// Warnings says what works less well than was asked for.
	Warnings []string

	ownFiles map[string]string // the HomeFiles of the defaults
}

// Resolve applies the request. JSON and Report are set even with an error, so
// that the error can be delivered where the result was expected.
func Resolve(req Request) (Resolved, error) {
	named, fileErr := req.withFiles()
	plain := Resolved{Command: req.Defaults}
	if err := firstError(fileErr, plain.apply(named)); err != nil {
		return plain, err
	}
	project := req.Project && plain.Command.Root == ""
	presets := plain.Values(Preset)
	if !project && len(presets) == 0 {
		return plain, nil
	}

	full := Resolved{Command: req.Defaults, ownFiles: req.Defaults.Policy.HomeFiles}
	site := siteOf(plain.Command)
	site.MayGoOnline = req.MayGoOnline
	root := plain.Command.Root
	if project {
		root = cmp.Or(req.ProjectRoot, ".")
	}
	site.Paths = derivedFor(root, plain.Command.Policy.Write)
	if project {
		if err := full.enterProject(req.ProjectRoot, &site); err != nil {
			return plain, err
		}
	}
	for _, name := range presets {
		if err := full.addPreset(name, site, req.Dry); err != nil {
			return plain, err
		}
	}
	err := full.apply(named)
	if !full.Command.Policy.Scratch {
		full.dropHome()
	}
	return full, err
}

// Values lists the distinct values that were given for key, in lower case.
func (r *Resolved) Values(key Key) []string {
	var values []string
	for _, s := range r.Applied {
		if s.Key == key {
			values = append(values, strings.ToLower(strings.TrimSpace(s.Value)))
		}
	}
	return distinct(values)
}

// apply stores every good setting, and returns the error of the first bad one.
func (r *Resolved) apply(list []Setting) error {
	r.tidy()
	defer r.tidy()
	var first error
	for _, s := range list {
		value, err := checkValue(s)
		if spec, known := Lookup(s.Key); known && err == nil {
			s.Value = value
			err = spec.set(r, value)
		}
		if err != nil {
			first = firstError(first, fmt.Errorf("%s: %w", s.label(), err))
			continue
		}
		r.Applied = append(r.Applied, s)
	}
	return first
}

// label names the setting in an error.
func (s Setting) label() string {
	if s.Origin == "--"+string(s.Key) {
		return s.Origin
	}
	return s.Origin + ": " + string(s.Key)
}

// checkValue refuses what no key accepts, and expands a leading ~.
func checkValue(s Setting) (string, error) {
	spec, _ := Lookup(s.Key) // An unknown key is refused where it is read.
	switch {
	case s.Value == "":
		return "", errors.New("the value is empty")
	case strings.ContainsRune(s.Value, 0):
		return "", errors.New("the value holds a NUL byte")
	case spec.IsPath() || s.Key == Tolerate:
		return expandHome(s.Value)
	}
	return s.Value, nil
}

// withFiles returns the settings of every named file, and then the flags.
func (req Request) withFiles() ([]Setting, error) {
	var loaded []string
	var expand func(list []Setting) ([]Setting, error)
	expand = func(list []Setting) (all []Setting, first error) {
		var own []Setting
		for _, s := range list {
			if slices.Contains(req.Refused, s.Key) {
				if s.Key != JSON && s.Key != Report && s.Key != Events {
					first = firstError(first, fmt.Errorf(`%s: only "confine run" takes this key`, s.label()))
				}
				continue
			}
			if s.Key != Policy {
				own = append(own, s)
				continue
			}
			file, err := loadFile(s, &loaded)
			included, innerErr := expand(file.settings)
			all, first = append(all, included...), firstError(first, err, innerErr)
			if file.path != "" {
				own = append(own, Setting{Policy, file.path, s.Origin})
			}
		}
		return append(all, own...), first
	}
	if req.Call == nil {
		return expand(req.Given)
	}
	all, err := expand(slices.Concat(req.Call.Settings, req.Given))
	if req.Call.File != "" { // It is the next run's policy too.
		all = append(all, Setting{Policy, req.Call.File, callOrigin})
	}
	return all, err
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
