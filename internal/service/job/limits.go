package job

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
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

// requestFields is Request without its methods.
type requestFields Request

// MarshalJSON writes the limits beside the other keys.
func (r Request) MarshalJSON() ([]byte, error) {
	rest, err := json.Marshal(requestFields(r))
	if err != nil || len(r.Limits) == 0 {
		return rest, err
	}
	limits, err := json.Marshal(r.Limits)
	if err != nil || string(rest) == "{}" {
		return limits, err
	}
	return append(append(rest[:len(rest)-1], ','), limits[1:]...), nil
}

// limitFields is a struct with a field for each row, so that decoding copies nothing else of a large request.
var limitFields = sync.OnceValue(func() reflect.Type {
	fields := make([]reflect.StructField, len(limit.Rows))
	for i, row := range limit.Rows {
		fields[i] = reflect.StructField{Name: row.Field, Type: reflect.TypeFor[Amount](), Tag: reflect.StructTag(fmt.Sprintf("json:%q", row.Name))}
	}
	return reflect.StructOf(fields)
})

// UnmarshalJSON is the reverse of MarshalJSON.
func (r *Request) UnmarshalJSON(data []byte) error {
	given := reflect.New(limitFields())
	if err := cmp.Or(json.Unmarshal(data, (*requestFields)(r)), json.Unmarshal(data, given.Interface())); err != nil {
		return err
	}
	r.Limits = Limits{}
	for i, row := range limit.Rows {
		if asked := given.Elem().Field(i).String(); asked != "" && row.Served {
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
