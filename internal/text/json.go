package text

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// Member is one key of a JSON object, with its value.
type Member struct {
	Key   string
	Value json.RawMessage
}

// Members splits a JSON object. It is stricter than the decoder, which mends
// broken UTF-8 and lets a repeated key replace the first. Errors begin with what.
func Members(what string, object []byte) ([]Member, error) {
	if !utf8.Valid(object) {
		return nil, fmt.Errorf("%s is not UTF-8", what)
	}
	dec := json.NewDecoder(bytes.NewReader(object))
	if open, _ := dec.Token(); open != json.Delim('{') { // An error is not an object either.
		return nil, fmt.Errorf("%s is not a JSON object", what)
	}
	var members []Member
	for seen := map[string]bool{}; ; {
		token, err := dec.Token()
		key, isKey := token.(string)
		var value json.RawMessage
		if err == nil && isKey {
			err = dec.Decode(&value)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s is not valid JSON: %w", what, err)
		case !isKey:
			if _, err := dec.Token(); !errors.Is(err, io.EOF) {
				return nil, fmt.Errorf("%s goes on after its closing brace", what)
			}
			return members, nil
		case seen[key]:
			return nil, fmt.Errorf("key %.64q is given twice", key)
		}
		members, seen[key] = append(members, Member{key, value}), true
	}
}
