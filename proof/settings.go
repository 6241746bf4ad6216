package proof

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine/internal/config/units"
	"github.com/confine/confine/internal/findings"
)

// maxEnv bounds poc.env, well within what a kernel lets a program start with.
const maxEnv = 64 << 10

// settings are the optional members of a proof of concept.
type settings struct {
	// benign is code that uses the same feature innocently, or empty.
	benign string
	// timeout can shorten the operator's, and is zero if there is none.
	timeout time.Duration
	// env holds KEY=value pairs, which are taken literally.
	env []string
}

func parseSettings(poc findings.Object) (s settings, err error) {
	if s.benign = poc.Text("benign"); poc.Get("benign") != nil && strings.TrimSpace(s.benign) == "" {
		return s, errors.New("poc.benign must be a string that holds code")
	}
	if value := poc.Get("timeout"); value != nil {
		text, quoted := findings.Text(value)
		if !quoted {
			text = string(value)
		}
		if s.timeout, err = units.ParseDuration(text); err != nil {
			return s, fmt.Errorf("poc.timeout: %w", err)
		}
	}
	if value := poc.Get("env"); value != nil {
		s.env, err = parseEnv(value)
	}
	return s, err
}

func parseEnv(object json.RawMessage) ([]string, error) {
	var values map[string]json.RawMessage
	if json.Unmarshal(object, &values) != nil {
		return nil, errors.New("poc.env must be an object from names to strings")
	}
	var env []string
	size := 0
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, isText := findings.Text(values[name])
		size += len(name) + len(value) + len("=\x00")
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return nil, fmt.Errorf("poc.env: %.100q is not a variable's name", name)
		case !isText || string(values[name]) == "null":
			return nil, fmt.Errorf("poc.env: the value of %.100q must be a string", name)
		case strings.Contains(value, "\x00"):
			return nil, fmt.Errorf("poc.env: the value of %.100q holds a NUL byte", name)
		case size > maxEnv:
			return nil, fmt.Errorf("poc.env is larger than %d KiB", maxEnv>>10)
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}
