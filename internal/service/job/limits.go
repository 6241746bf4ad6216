package job

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
)

// Limits are the limits that a request lowers. In JSON each is a key of the request itself.
type Limits map[plan.Feature]Amount

// Amount is a limit as its flag would spell it, from a JSON string or number.
type Amount string

// UnmarshalJSON keeps any other value as text, for the limit's parser to refuse by name.
func (a *Amount) UnmarshalJSON(text []byte) error {
	if number, err := strconv.ParseFloat(string(text), 64); err == nil {
		*a = Amount(strconv.FormatFloat(number, 'f', -1, 64)) // Many encoders write 100.0 or 1e9.
	} else if json.Unmarshal(text, (*string)(a)) != nil || string(text) == `""` {
		*a = Amount(text)
	}
	return nil
}

// flatRequest is a Request as JSON has it: its other fields, and then one for each served limit.
var flatRequest = sync.OnceValue(func() reflect.Type {
	fields := slices.DeleteFunc(slices.Collect(reflect.TypeFor[Request]().Fields()), func(f reflect.StructField) bool { return f.Anonymous })
	for _, row := range limit.Served() {
		fields = append(fields, reflect.StructField{Name: row.Field, Type: reflect.TypeFor[Amount](), Tag: reflect.StructTag(`json:"` + row.Name + `,omitempty"`)})
	}
	return reflect.StructOf(fields)
})

// copyShared copies the fields that two structs have in common.
func copyShared(to, from reflect.Value) {
	for field, value := range to.Fields() {
		if source := from.FieldByName(field.Name); source.IsValid() {
			value.Set(source)
		}
	}
}

// MarshalJSON writes the limits beside the other keys.
func (r Request) MarshalJSON() ([]byte, error) {
	flat := reflect.New(flatRequest()).Elem()
	copyShared(flat, reflect.ValueOf(r))
	for _, row := range limit.Served() {
		flat.FieldByName(row.Field).SetString(string(r.Limits[row.Name]))
	}
	return json.Marshal(flat.Interface())
}

// UnmarshalJSON refuses a key that it does not know, which may be a limit of a later release.
func (r *Request) UnmarshalJSON(data []byte) error {
	flat, decoder := reflect.New(flatRequest()), json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(flat.Interface()); err != nil {
		return err
	}
	copyShared(reflect.ValueOf(r).Elem(), flat.Elem())
	r.Limits = Limits{}
	for _, row := range limit.Served() {
		if asked := flat.Elem().FieldByName(row.Field).String(); asked != "" {
			r.Limits[row.Name] = Amount(asked)
		}
	}
	return nil
}

// narrow cuts a limit above the ceiling down to it, and does not refuse it,
// because the workers of one queue may have different ceilings. Where the
// operator sets none, the ceiling is in defaults, or else is a run's default.
func (l Limits) narrow(limits, defaults confine.Limits) (_ confine.Limits, warnings []string, _ error) {
	for _, row := range limit.Rows {
		if l[row.Name] == "" {
			continue
		}
		asked, err := row.Unit.Parse(string(l[row.Name]))
		if err != nil {
			return limits, nil, fmt.Errorf("%s: %w", row.Name, err)
		}
		value := row.In(&limits)
		if ceiling := cmp.Or(*value, *row.In(&defaults), row.Default, confine.Unlimited); asked > ceiling {
			warnings = append(warnings, fmt.Sprintf("%s is %s, the most that the operator allows", row.Name, row.Unit.Format(ceiling)))
		} else {
			*value = asked
		}
	}
	return limits, warnings, nil
}

// Check reports the first limit that cannot be read.
func (l Limits) Check() error {
	_, _, err := l.narrow(confine.Limits{}, confine.Limits{})
	return err
}
