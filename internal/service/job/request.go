// Package job reads requests, and runs them under the operator's ceiling.
package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/text"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/proof"
)

// Request asks for one command or one proof. It has no way to name a root or a grant.
type Request struct {
	Args        []string `json:"args,omitempty"`
	Stdin       string   `json:"stdin,omitempty"`
	StdinBase64 []byte   `json:"stdinBase64,omitempty"`
	// Dir is the working folder, which only the MCP server offers.
	Dir string `json:"dir,omitempty"`
	// Files fills the root of a command, or is the target of a finding.
	Files   map[string]string `json:"files,omitempty"`
	Finding json.RawMessage   `json:"finding,omitempty"`
	Patch   string            `json:"patch,omitempty"`
	Limits
}

// ErrNoArgs refuses a request with neither a program nor a finding.
var ErrNoArgs = errors.New(`args: name a program, as in ["sh", "-c", "echo hello"]`)

// Parse reads and checks a request that may hold only the given keys.
func Parse(body []byte, keys []string) (Request, error) {
	if !utf8.Valid(body) {
		return Request{}, errors.New("the request is not UTF-8")
	}
	body = text.Decode(body)
	if err := checkKeys(body, keys); err != nil {
		return Request{}, err
	}
	var req Request
	if err := json.Unmarshal(body, &req); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return Request{}, fmt.Errorf("%s: want %s, got %s", wrong.Field, describe(wrong.Type), wrong.Value)
		}
		return Request{}, fmt.Errorf("stdinBase64: %w", err) // The syntax is checked, and no other key can fail.
	}
	if string(req.Finding) == "null" {
		req.Finding = nil
	}
	return req, req.validate()
}

func describe(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Map:
		return "an object from paths to strings"
	case t == reflect.TypeFor[[]string]():
		return "a list of strings"
	}
	return "a string"
}

// checkKeys is stricter than the decoder, which ignores case, and reads a null
// argument or file as an empty one.
func checkKeys(body []byte, keys []string) error {
	members, err := text.Members("the request", body)
	for _, m := range members {
		if !slices.Contains(keys, m.Key) {
			return fmt.Errorf("unknown key %.40q: a request takes %s", m.Key, strings.Join(keys, ", "))
		}
		if (m.Key == "args" || m.Key == "files") && holdsNull(m.Value) {
			return fmt.Errorf("%s: want strings, got null", m.Key)
		}
	}
	return err
}

func holdsNull(value json.RawMessage) bool {
	if !bytes.Contains(value, []byte("null")) {
		return false
	}
	var list []*string
	var object map[string]*string
	return json.Unmarshal(value, &list) == nil && slices.Contains(list, nil) ||
		json.Unmarshal(value, &object) == nil && slices.Contains(slices.Collect(maps.Values(object)), nil)
}

func (r Request) validate() error {
	if err := r.Check(); err != nil {
		return err
	}
	if err := tree.CheckFiles(r.Files); err != nil {
		return fmt.Errorf("files: %w", err)
	}
	if r.Finding != nil {
		if r.Args != nil || r.Stdin != "" || r.StdinBase64 != nil {
			return errors.New("a finding takes no args or stdin")
		}
		if err := prover.Check(proof.Finding{JSON: r.Finding}); err != nil {
			return fmt.Errorf("finding: %w", err)
		}
		return nil
	}
	switch {
	case len(r.Args) == 0 || r.Args[0] == "":
		return ErrNoArgs
	case slices.ContainsFunc(r.Args, func(arg string) bool { return strings.ContainsRune(arg, 0) }):
		return errors.New("args: an argument holds a NUL byte")
	case r.Stdin != "" && r.StdinBase64 != nil:
		return errors.New("give stdin or stdinBase64, not both")
	case r.Patch != "":
		return errors.New("patch: only a finding takes one")
	}
	return nil
}

// Command returns ceiling with the request's arguments, input and narrower
// limits, and a warning for each limit that the ceiling holds lower.
func (r Request) Command(ceiling confine.Command) (cmd confine.Command, warnings []string, err error) {
	cmd = ceiling
	cmd.Args = r.Args
	if r.Stdin != "" {
		cmd.Stdin = strings.NewReader(r.Stdin)
	} else if len(r.StdinBase64) > 0 {
		cmd.Stdin = bytes.NewReader(r.StdinBase64)
	}
	cmd.Limits, warnings, err = r.narrow(ceiling.Limits, confine.Limits{})
	return cmd, warnings, err
}

// Options is Command for a finding.
func (r Request) Options(ceiling confine.Command) (opts proof.Options, err error) {
	opts.Command = ceiling
	if r.Patch != "" {
		opts.Patch = []byte(r.Patch)
	}
	opts.Command.Limits, _, err = r.narrow(ceiling.Limits, findings.ProofDefaults().Limits) // Evidence has no place for warnings.
	return opts, err
}
