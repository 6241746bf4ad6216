package settings

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/config/limit"
)

// field is where a key's value lives, and how it is read, merged and shown.
type field struct {
	Arity   Arity
	IsLimit bool
	// Show returns the values that explain lists.
	Show func(*Resolved) []string

	choices []string
	// set stores one value. It leaves repeats in a list, for tidy.
	set func(r *Resolved, text string) error
	// tidy, if not nil, drops the repeats. It makes a new array, so that appending
	// never writes into one that the defaults share.
	tidy func(*Resolved)
	// merge sets the field of to, from a caller's own value and one that was found.
	merge func(to, own, found *Resolved)
}

type place[T any] func(*Resolved) *T

// unlisted is for a key that is no part of a policy, or whose rules explain gets from the core.
func (f field) unlisted() field {
	f.Show = func(*Resolved) []string { return nil }
	return f
}

// one is a field whose last value wins.
func one[T comparable](arity Arity, at place[T], parse func(string) (T, error), format func(T) string) field {
	return field{
		Arity: arity,
		set: func(r *Resolved, text string) (err error) {
			*at(r), err = parse(text)
			return err
		},
		merge: func(to, own, found *Resolved) { *at(to) = cmp.Or(*at(own), *at(found)) },
		Show: func(r *Resolved) []string {
			return slices.DeleteFunc([]string{format(*at(r))}, func(text string) bool { return text == "" })
		},
	}
}

// many is a field whose values add up.
func many[T comparable](at place[[]T], parse func(string) (T, error)) field {
	return field{
		Arity: List,
		set: func(r *Resolved, text string) error {
			value, err := parse(text)
			if err == nil {
				*at(r) = append(*at(r), value)
			}
			return err
		},
		tidy:  func(r *Resolved) { *at(r) = distinct(*at(r)) },
		merge: func(to, _, found *Resolved) { *at(to) = *at(found) },
	}
}

func asGiven(text string) (string, error) { return text, nil }
func asItIs(text string) string           { return text }

func single(at place[string]) field { return one(Single, at, asGiven, asItIs) }
func toggle(at place[bool]) field   { return one(Switch, at, parseSwitch, strconv.FormatBool) }

func list(at place[[]string]) field {
	f := many(at, asGiven)
	f.Show = func(r *Resolved) []string { return *at(r) }
	return f
}

func numbers(key Key, at place[[]int], parse func(string) (int, error)) field {
	f := many(at, parse)
	f.Show = func(r *Resolved) []string { return r.Values(key) } // As given, so that each can be traced to its origin.
	return f
}

func amount(row limit.Row) field {
	f := one(Single, func(r *Resolved) *int64 { return row.In(&r.Command.Limits) }, row.Unit.Parse, func(value int64) string {
		if value == 0 {
			return ""
		}
		return row.Unit.Format(value)
	})
	f.IsLimit = true
	return f
}

// choice is one of a few words. usual is what the zero value means.
func choice[T ~string](key Key, at place[T], usual T, words ...string) field {
	f := one(Single, at, func(text string) (T, error) { return choose[T](key, text, words) }, func(word T) string { return string(cmp.Or(word, usual)) })
	f.choices = words
	return f
}

// layers is for words that each stand for settings of their own.
func layers(key Key, words ...string) field {
	return field{
		Arity: List, choices: words,
		set: func(_ *Resolved, text string) error {
			_, err := choose[string](key, text, words)
			return err
		},
		merge: func(_, _, _ *Resolved) {},
		Show:  func(r *Resolved) []string { return r.Values(key) },
	}
}

func variables() field {
	return field{
		Arity: List,
		set: func(r *Resolved, text string) (err error) {
			r.Command.Env, err = setVariable(r.Command.Env, text)
			return err
		},
		tidy: func(r *Resolved) { r.Command.Env = lastValues(r.Command.Env) },
		merge: func(to, own, found *Resolved) {
			to.Command.Env = lastValues(slices.Concat(found.Command.Env, own.Command.Env))
		},
	}.unlisted()
}

func choose[T ~string](key Key, text string, words []string) (T, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(words, word) {
		return "", fmt.Errorf("unknown %s %.64q: use one of %s", key, text, strings.Join(words, ", "))
	}
	return T(word), nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.64q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func parseDescriptor(text string) (int, error) {
	fd, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not the number of a descriptor", text)
	}
	return int(fd), nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.64q is neither true nor false", text)
}

// setVariable takes K=V, or K for the caller's value if the caller has one.
func setVariable(env []string, text string) ([]string, error) {
	name, value, set := strings.Cut(text, "=")
	if name == "" {
		return env, errors.New("the variable has no name: use K=V or K")
	}
	if !set {
		value, set = os.LookupEnv(name)
		if !set {
			return env, nil
		}
	}
	return append(env, name+"="+value), nil
}
