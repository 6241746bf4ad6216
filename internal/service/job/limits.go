package job

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/units"
)

// Limits are the limits that a request may lower.
type Limits struct {
	Timeout     Amount `json:"timeout,omitempty"`
	MaxCPU      Amount `json:"maxCpu,omitempty"`
	MaxMemory   Amount `json:"maxMemory,omitempty"`
	MaxProcs    Amount `json:"maxProcs,omitempty"`
	MaxFileSize Amount `json:"maxFileSize,omitempty"`
	MaxOutput   Amount `json:"maxOutput,omitempty"`
}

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

// The ceilings where the operator sets none: the defaults of a run and of a proof.
var (
	runDefaults   = confine.Limits{Timeout: time.Minute, MaxProcs: 1024, MaxFileSize: 1 << 30, MaxOutput: 8 << 20}
	proofDefaults = confine.Limits{Timeout: 45 * time.Second, MaxMemory: 2 << 30, MaxProcs: 1024, MaxFileSize: 1 << 30, MaxOutput: 1 << 20}
)

type unit struct {
	parse  func(string) (int64, error)
	format func(int64) string
}

// narrow cuts a limit above the ceiling down to it, and does not refuse it,
// because the workers of one queue may have different ceilings.
func (l Limits) narrow(limits, defaults confine.Limits) (_ confine.Limits, warnings []string, _ error) {
	size, count := unit{units.ParseSize, units.FormatSize}, unit{units.ParseCount, units.FormatCount}
	duration := unit{
		func(text string) (int64, error) { d, err := units.ParseDuration(text); return int64(d), err },
		func(n int64) string { return units.FormatDuration(time.Duration(n)) },
	}
	for _, row := range []struct {
		key      string
		asked    Amount
		unit     unit
		limit    *int64
		fallback int64
	}{
		{"timeout", l.Timeout, duration, (*int64)(&limits.Timeout), int64(defaults.Timeout)},
		{"maxCpu", l.MaxCPU, duration, (*int64)(&limits.MaxCPU), int64(defaults.MaxCPU)},
		{"maxMemory", l.MaxMemory, size, &limits.MaxMemory, defaults.MaxMemory},
		{"maxProcs", l.MaxProcs, count, &limits.MaxProcs, defaults.MaxProcs},
		{"maxFileSize", l.MaxFileSize, size, &limits.MaxFileSize, defaults.MaxFileSize},
		{"maxOutput", l.MaxOutput, size, &limits.MaxOutput, defaults.MaxOutput},
	} {
		if row.asked == "" {
			continue
		}
		asked, err := row.unit.parse(string(row.asked))
		if err != nil {
			return limits, nil, fmt.Errorf("%s: %w", row.key, err)
		}
		if ceiling := cmp.Or(*row.limit, row.fallback, confine.Unlimited); asked > ceiling {
			warnings = append(warnings, fmt.Sprintf("%s is %s, the most that the operator allows", row.key, row.unit.format(ceiling)))
		} else {
			*row.limit = asked
		}
	}
	return limits, warnings, nil
}

// Check reports the first limit that cannot be read.
func (l Limits) Check() error {
	_, _, err := l.narrow(confine.Limits{}, runDefaults)
	return err
}
