package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/confine/confine/internal/text"
)

const (
	callVersion = 1
	maxCallSize = 256 << 20
	callOrigin  = "--request"
)

// Call is what --request reads: a whole run, as one JSON object.
type Call struct {
	Args     []string
	Stdin    []byte
	Settings []Setting
	// File is where it was read, if a run could replace that.
	File string
}

// ReadCall reads the file called name, or standard input for "-".
func ReadCall(name string) (Call, error) {
	call, err := readCall(name)
	if err != nil {
		return Call{}, fmt.Errorf("%s: %w", callOrigin, err)
	}
	return call, nil
}

func readCall(name string) (call Call, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return call, err
		}
		defer file.Close()
		if call.File, err = filepath.Abs(name); err != nil {
			return call, err
		}
		if isOwnStream(call.File) {
			call.File = ""
		}
	}
	data, err := io.ReadAll(io.LimitReader(file, maxCallSize+1))
	if err != nil {
		return call, err
	}
	if len(data) > maxCallSize {
		return call, fmt.Errorf("the request is larger than %d MiB", maxCallSize>>20)
	}
	members, err := text.Members("the request", text.Decode(data))
	if err != nil {
		return call, err
	}
	err = call.fill(slices.DeleteFunc(members, isAbsent))
	return call, err
}

func isNull(m text.Member) bool { return string(m.Value) == "null" }

// isAbsent keeps an unknown key, so that a slip shows whatever its value.
func isAbsent(m text.Member) bool {
	return isNull(m) && (isKey(m.Key) || m.Key == "args" || m.Key == "stdin" || m.Key == "stdinBase64")
}

func (c *Call) fill(members []text.Member) error {
	var first error
	for _, m := range members {
		// A later version explains any other fault, so it is reported first.
		if m.Key == versionKey && string(m.Value) != strconv.Itoa(callVersion) {
			return fmt.Errorf("version %.64s is not one that this release reads (%d)", m.Value, callVersion)
		}
		if err := c.set(m); err != nil {
			first = firstError(first, fmt.Errorf("%.64s: %w", m.Key, err))
		}
	}
	switch {
	case first != nil:
		return first
	case !slices.ContainsFunc(c.Settings, func(s Setting) bool { return s.Key == Root }):
		return errors.New("root is required: name the one folder that the command may write to")
	}
	return nil
}

func (c *Call) set(m text.Member) (err error) {
	switch m.Key {
	case versionKey:
		return nil
	case "args":
		c.Args, err = listOf(m.Value, stringOf)
		return err
	case "stdin", "stdinBase64":
		return c.setStdin(m)
	}
	spec, known := Lookup(Key(m.Key))
	if !known {
		return fmt.Errorf("unknown key (did you mean %q?)", Nearest(m.Key))
	}
	values, err := spec.valuesOf(m.Value)
	for _, value := range values {
		// A program may pass on a name that it found, and a folder called ~ must not become the home.
		if spec.Key == Root && strings.HasPrefix(value, "~") {
			return errors.New("~ is not expanded here: write the path in full, or ./ before a name that starts with ~")
		}
		c.Settings = append(c.Settings, Setting{spec.Key, value, callOrigin})
	}
	return err
}

func (c *Call) setStdin(m text.Member) error {
	switch {
	case c.Stdin != nil:
		return errors.New("give stdin or stdinBase64, not both")
	case m.Key == "stdin" || m.Value[0] != '"':
		input, err := stringOf(m.Value)
		c.Stdin = []byte(input)
		return err
	}
	return json.Unmarshal(m.Value, &c.Stdin)
}

// valuesOf returns a key's values as they would be written after its flag.
func (s Spec) valuesOf(value json.RawMessage) ([]string, error) {
	one := scalarOf
	if s.takesText() {
		one = stringOf
	}
	switch {
	case value[0] == '{' && s.Key == Env:
		return variablesOf(value)
	case value[0] == '[' && s.Arity == List:
		return listOf(value, one)
	case value[0] == '[':
		return nil, errors.New("want one value, not a list")
	}
	single, err := one(value)
	return []string{single}, err
}

func variablesOf(object json.RawMessage) (pairs []string, err error) {
	members, err := text.Members("it", object)
	for _, m := range slices.DeleteFunc(members, isNull) {
		if m.Key == "" || strings.Contains(m.Key, "=") {
			return nil, fmt.Errorf("%.64q is not a variable's name", m.Key)
		}
		value, err := scalarOf(m.Value)
		if err != nil {
			return nil, fmt.Errorf("%.64q: %w", m.Key, err)
		}
		pairs = append(pairs, m.Key+"="+value)
	}
	return pairs, err
}

func listOf(list json.RawMessage, one func(json.RawMessage) (string, error)) (values []string, err error) {
	var items []json.RawMessage
	if json.Unmarshal(list, &items) != nil {
		return nil, errors.New("want a list")
	}
	for _, item := range items {
		value, err := one(item)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func scalarOf(value json.RawMessage) (string, error) {
	written := string(value)
	if written == "true" || written == "false" {
		return written, nil
	}
	number, err := strconv.ParseFloat(written, 64)
	switch {
	case err != nil:
		return stringOf(value)
	case strings.ContainsAny(written, "eE"):
		return strconv.FormatFloat(number, 'f', -1, 64), nil
	}
	return written, nil
}

func stringOf(value json.RawMessage) (decoded string, err error) {
	if value[0] != '"' || json.Unmarshal(value, &decoded) != nil {
		return "", errors.New("want a string")
	}
	// The decoder turns half a surrogate pair into U+FFFD, which would name another file.
	const mark = string(utf8.RuneError)
	if marks := strings.Count(decoded, mark); marks > 0 && marks > bytes.Count(value, []byte(mark))+bytes.Count(bytes.ToLower(value), []byte(`\ufffd`)) {
		return "", errors.New("a string holds half a surrogate pair")
	}
	return decoded, nil
}
