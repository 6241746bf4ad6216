package confine

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/confine/confine/internal/report/printable"
)

const resultVersion = 1

// resultFields is Result without its methods, so that embedding it does not recurse.
type resultFields Result

type resultJSON struct {
	resultFields
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	StdoutBase64 []byte `json:"stdoutBase64,omitempty"`
	StderrBase64 []byte `json:"stderrBase64,omitempty"`
}

// MarshalJSON writes the streams as text, and in base64 as well if they are
// not UTF-8. Lists are never null, and characters that a terminal would obey
// or hide are escaped.
func (r Result) MarshalJSON() ([]byte, error) {
	if r.Version == 0 {
		r.Version = resultVersion
	}
	r.Unsupported, r.Denials, r.Warnings = list(r.Unsupported), list(r.Denials), list(r.Warnings)
	data, err := json.Marshal(resultJSON{
		resultFields: resultFields(r),
		Stdout:       string(r.Stdout),
		Stderr:       string(r.Stderr),
		StdoutBase64: unlessText(r.Stdout),
		StderrBase64: unlessText(r.Stderr),
	})
	return printable.EscapeJSON(data), err
}

// UnmarshalJSON reads a result of this or an earlier version, ignoring keys
// that it does not know.
func (r *Result) UnmarshalJSON(data []byte) error {
	var in resultJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	if in.Version > resultVersion {
		return fmt.Errorf("read result: version %d is newer than this release knows (%d)", in.Version, resultVersion)
	}
	*r = Result(in.resultFields)
	r.Stdout, r.Stderr = exactBytes(in.Stdout, in.StdoutBase64), exactBytes(in.Stderr, in.StderrBase64)
	return nil
}

func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func unlessText(stream []byte) []byte {
	if utf8.Valid(stream) {
		return nil
	}
	return stream
}

func exactBytes(text string, exact []byte) []byte {
	if exact != nil || text == "" {
		return exact
	}
	return []byte(text)
}
