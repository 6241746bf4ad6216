// Package job reads requests, and runs them under the operator's ceiling.
package job

import (
	"bytes"
	"cmp"
	"encoding/base64"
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

// Request asks for one command, one batch or one proof. It has no way to name a root or a grant.
type Request struct {
	Args        []string `json:"args,omitempty"`
	Stdin       string   `json:"stdin,omitempty"`
	StdinBase64 []byte   `json:"stdinBase64,omitempty"`
	// Dir is the working folder, which only the MCP server offers.
	Dir string `json:"dir,omitempty"`
	// Files fills the root of a command, or is the target of a finding.
	Files   Files `json:"files,omitempty"`
	Env     Env   `json:"env,omitempty"`
	Collect Globs `json:"collect,omitzero"`
	// Cases make it a batch, in which Args and Limits are those of each case.
	Build   *Build          `json:"build,omitempty"`
	Cases   Cases           `json:"cases,omitempty"`
	Finding json.RawMessage `json:"finding,omitempty"`
	Patch   string          `json:"patch,omitempty"`
	Limits
}

// ErrNoArgs refuses a request with neither a program nor a finding.
var ErrNoArgs = errors.New(`args: name a program, as in ["sh", "-c", "echo hello"]`)

// Parse reads and checks a request that may hold only the given keys.
func Parse(body []byte, keys []string) (Request, error) {
	if !utf8.Valid(body) {
		return Request{}, errors.New("the request is not UTF-8")
	}
	req, err := decode("request", text.Decode(body), keys)
	if err != nil {
		return Request{}, err
	}
	if string(req.Finding) == "null" {
		req.Finding = nil
	}
	return req, req.validate()
}

func decode(what string, body []byte, keys []string) (req Request, err error) {
	if err := checkKeys(what, body, keys); err != nil {
		return req, err
	}
	err = json.Unmarshal(body, &req)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return req, fmt.Errorf("%s: want %s, got %s", wrong.Field, describe(wrong.Type), wrong.Value)
	}
	if _, bare := err.(base64.CorruptInputError); bare { //nolint:errorlint // One that is wrapped names its key already.
		return req, fmt.Errorf("stdinBase64: %w", err)
	}
	return req, err
}

func describe(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Map:
		return "an object from names to strings"
	case t == reflect.TypeFor[[]string](), t == reflect.TypeFor[Globs]():
		return "a list of strings"
	}
	return "a string"
}

// checkKeys is stricter than the decoder, which ignores case, and reads a null
// argument or variable as an empty one.
func checkKeys(what string, body []byte, keys []string) error {
	members, err := text.Members("the "+what, body)
	for _, m := range members {
		if !slices.Contains(keys, m.Key) {
			return fmt.Errorf("unknown key %.40q: a %s takes %s", m.Key, what, strings.Join(keys, ", "))
		}
		if (m.Key == "args" || m.Key == "files" || m.Key == "env") && holdsNull(m.Value) {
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
	if err := tree.CheckFiles(r.Files.contents()); err != nil {
		return fmt.Errorf("files: %w", err)
	}
	if r.Finding != nil {
		if r.Args != nil || r.Stdin != "" || r.StdinBase64 != nil {
			return errors.New("a finding takes no args or stdin")
		}
		if r.Env != nil || r.Collect != nil || r.Build != nil || r.Cases != nil {
			return errors.New("a finding takes no env, collect, build or cases: its variables go in poc.env")
		}
		if err := prover.Check(proof.Finding{JSON: r.Finding}); err != nil {
			return fmt.Errorf("finding: %w", err)
		}
		return nil
	}
	if r.Patch != "" {
		return cmp.Or(checkArgs(r.Args), errors.New("patch: only a finding takes one"))
	}
	return cmp.Or(checkArgs(r.Args), r.checkInput(), r.Env.check(), r.Collect.check(), r.checkBatch())
}

func checkArgs(args []string) error {
	switch {
	case len(args) == 0 || args[0] == "":
		return ErrNoArgs
	case slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsRune(arg, 0) }):
		return errors.New("args: an argument holds a NUL byte")
	}
	return nil
}

func (r Request) checkInput() error {
	if r.Stdin != "" && r.StdinBase64 != nil {
		return errors.New("give stdin or stdinBase64, not both")
	}
	return nil
}

// Command returns ceiling with the request's arguments, input, variables and
// narrower limits, and a warning for each that the ceiling overrules.
func (r Request) Command(ceiling confine.Command) (cmd confine.Command, warnings []string, err error) {
	cmd = ceiling
	cmd.Args = r.Args
	if r.Stdin != "" {
		cmd.Stdin = strings.NewReader(r.Stdin)
	} else if len(r.StdinBase64) > 0 {
		cmd.Stdin = bytes.NewReader(r.StdinBase64)
	}
	cmd.Limits, warnings, err = r.narrow(ceiling.Limits, confine.Limits{})
	var ignored []string
	cmd.Env, ignored = r.Env.under(ceiling)
	return cmd, append(warnings, ignored...), err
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
