package findings

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
)

// Object is a JSON object that keeps the order and the spelling of its
// members, which a map or a struct would lose.
type Object []member

type member struct {
	name       string
	key, value json.RawMessage
	offset     int // of value, in the text that was parsed
}

// ParseObject splits valid JSON. It reports false for anything but an object.
func ParseObject(valid []byte) (Object, bool) {
	if !startsWith(valid, '{') {
		return nil, false
	}
	object := Object{}
	var key json.RawMessage
	for offset, part := range parts(valid) {
		if key == nil {
			key = part
			continue
		}
		name, _ := Text(key) // A key of valid JSON is a string.
		object, key = append(object, member{name, key, part, offset}), nil
	}
	return object, true
}

// elements yields the offset and text of each element of a valid JSON array,
// and nothing for any other value.
func elements(valid []byte) iter.Seq2[int, json.RawMessage] {
	if !startsWith(valid, '[') {
		valid = nil
	}
	return parts(valid)
}

// parts yields the keys and values directly inside a valid object or array.
func parts(valid []byte) iter.Seq2[int, json.RawMessage] {
	return func(yield func(int, json.RawMessage) bool) {
		var state nesting
		start := 0
		for i, c := range valid {
			direct := state.depth == 1 && !state.inString
			state.step(c)
			if direct && (c == ',' || c == ':' || state.depth == 0) {
				part := bytes.TrimLeft(valid[start:i], space)
				if len(part) > 0 && !yield(i-len(part), bytes.TrimRight(part, space)) {
					return
				}
				start = i + 1
			} else if start == 0 && state.depth == 1 {
				start = i + 1
			}
		}
	}
}

const space = " \t\r\n"

func startsWith(text []byte, c byte) bool {
	text = bytes.TrimLeft(text, space)
	return len(text) > 0 && text[0] == c
}

// nesting follows the strings and brackets of JSON text.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) step(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case c == '"':
		n.inString = !n.inString
	case n.inString:
		n.escaped = c == '\\'
	case c == '{' || c == '[':
		n.depth++
	case c == '}' || c == ']':
		n.depth--
	}
}

// find returns the last member of that name, as JSON parsers do.
func (o Object) find(name string) member {
	for _, m := range slices.Backward(o) {
		if m.name == name {
			return m
		}
	}
	return member{}
}

// Get returns a member's value, or nil if it is missing or null.
func (o Object) Get(name string) json.RawMessage {
	if value := o.find(name).value; string(value) != "null" {
		return value
	}
	return nil
}

// Text returns a member's value if it is a string, and otherwise "".
func (o Object) Text(name string) string {
	text, _ := Text(o.Get(name))
	return text
}

// Object returns a member's value if it is an object, and otherwise nil.
func (o Object) Object(name string) Object {
	object, _ := ParseObject(o.Get(name))
	return object
}

// With returns the object with one member of that name, in its old place if it
// had one. A nil value removes the member.
func (o Object) With(name string, value json.RawMessage) Object {
	named := func(m member) bool { return m.name == name }
	at := slices.IndexFunc(o, named)
	if at < 0 {
		at = len(o)
	}
	rest := slices.DeleteFunc(slices.Clone(o), named)
	if value == nil {
		return rest
	}
	return slices.Insert(rest, at, member{name: name, key: Quote(name), value: value})
}

// JSON returns the object on one line.
func (o Object) JSON() json.RawMessage {
	out := bytes.NewBufferString("{")
	for i, m := range o {
		if i > 0 {
			out.WriteByte(',')
		}
		out.Write(m.key)
		out.WriteByte(':')
		_ = json.Compact(out, m.value) // Every value is valid.
	}
	out.WriteByte('}')
	return out.Bytes()
}

// Text decodes a JSON string, and reports false for any other value.
func Text(value json.RawMessage) (string, bool) {
	var text string
	ok := startsWith(value, '"') && json.Unmarshal(value, &text) == nil
	return text, ok
}

// Quote encodes a JSON string.
func Quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // Every string can be encoded.
	return quoted
}
