package limit

import (
	"time"

	"github.com/confine/confine/internal/config/units"
)

// Unit is the kind of a limit's value, as help shows it.
type Unit string

// The units.
const (
	Time  Unit = "TIME"
	Size  Unit = "SIZE"
	Count Unit = "N"
)

// Parse reads a value as a flag gives it.
func (u Unit) Parse(text string) (int64, error) {
	switch u {
	case Time:
		d, err := units.ParseDuration(text)
		return int64(d), err
	case Size:
		return units.ParseSize(text)
	default:
		return units.ParseCount(text)
	}
}

// Format writes a value as a flag would give it.
func (u Unit) Format(value int64) string {
	switch u {
	case Time:
		return units.FormatDuration(time.Duration(value))
	case Size:
		return units.FormatSize(value)
	default:
		return units.FormatCount(value)
	}
}
