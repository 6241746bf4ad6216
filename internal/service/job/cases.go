package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/confine/confine/internal/config/limit"
)

const maxCases = 1000

// Build is the command that prepares a batch's root: its args and limits.
type Build struct{ Request }

// Cases are the runs of a batch: the input and limits of each.
type Cases []Request

var errNoCases = errors.New(`cases: give at least one, as in [{"stdin": "1 2"}]`)

// ParseBatch is Parse for a request that must be a batch.
func ParseBatch(body []byte, keys []string) (Request, error) {
	req, err := Parse(body, keys)
	if err == nil && req.Cases == nil {
		return Request{}, errNoCases
	}
	return req, err
}

// parseStep reads a build or a case, which takes the limits beside keys.
func parseStep(what string, data []byte, keys ...string) (Request, error) {
	for _, row := range limit.Served() {
		keys = append(keys, string(row.Name))
	}
	step, err := decode(what, data, keys)
	if err != nil {
		return step, err
	}
	return step, errors.Join(step.Check(), step.checkInput())
}

// UnmarshalJSON refuses any key but args and the limits.
func (b *Build) UnmarshalJSON(data []byte) (err error) {
	b.Request, err = parseStep("build", data, "args")
	if err == nil {
		err = checkArgs(b.Args)
	}
	if err != nil {
		return fmt.Errorf("build: %w", err)
	}
	return nil
}

// UnmarshalJSON stops at the first case too many, before the rest take any memory.
func (c *Cases) UnmarshalJSON(data []byte) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	if open, _ := dec.Token(); open != json.Delim('[') { // An error is not a list either.
		return errors.New("cases: want a list of objects")
	}
	for dec.More() {
		if len(*c) == maxCases {
			return fmt.Errorf("cases: there are more than the limit of %d", maxCases)
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return err
		}
		next, err := parseStep("case", value, "stdin", "stdinBase64")
		if err != nil {
			return fmt.Errorf("cases[%d]: %w", len(*c), err)
		}
		*c = append(*c, next)
	}
	if len(*c) == 0 {
		return errNoCases
	}
	return nil
}

func (r Request) checkBatch() error {
	switch {
	case r.Build != nil && r.Cases == nil:
		return errNoCases
	case r.Cases != nil && (r.Stdin != "" || r.StdinBase64 != nil):
		return errors.New("stdin: in a batch, each case has its own")
	}
	return nil
}
