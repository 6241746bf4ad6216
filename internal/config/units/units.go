// Package units reads and writes the sizes, durations and counts of limits.
// Every value is positive, and the word "none" stands for [None].
package units

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// None is the value of a limit that is lifted.
const None = math.MaxInt64

// maxLength bounds the arithmetic that a value from a file can cause.
const maxLength = 64

var (
	errMalformed   = errors.New("is malformed")
	errNotPositive = errors.New(`must be more than zero ("none" lifts a limit)`)
	errTooLarge    = errors.New(`is too large ("none" lifts a limit)`)
)

// ParseSize reads a number of bytes such as 4096, 256M, 256MB, 256MiB or
// "1.5 g". Every unit is a power of 1024.
func ParseSize(text string) (int64, error) {
	return parse(text, "a size, such as 512K, 256MiB or 1.5g", func(text string) (*big.Rat, error) {
		number, unit := cutNumber(text)
		scale := sizeUnit(unit)
		if number == nil || scale == 0 || (scale == 1 && !number.IsInt()) {
			return nil, errMalformed
		}
		return number.Mul(number, big.NewRat(scale, 1)), nil
	})
}

// ParseCount reads a whole number.
func ParseCount(text string) (int64, error) {
	return parse(text, "a whole number", func(text string) (*big.Rat, error) {
		number, rest := cutNumber(text)
		if number == nil || rest != "" || strings.Contains(text, ".") {
			return nil, errMalformed
		}
		return number, nil
	})
}

// ParseDuration reads a time such as 500ms, 1m30s or "2 min". A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	n, err := parse(text, "a duration, such as 500ms, 30s or 1h30m", func(text string) (*big.Rat, error) {
		if number, rest := cutNumber(text); number != nil && rest == "" {
			return number.Mul(number, big.NewRat(int64(time.Second), 1)), nil
		}
		total := new(big.Rat)
		for text != "" {
			number, rest := cutNumber(text)
			end := strings.IndexAny(rest+" ", "0123456789. ")
			scale := timeUnit(rest[:end])
			if number == nil || scale == 0 {
				return nil, errMalformed
			}
			total.Add(total, number.Mul(number, big.NewRat(int64(scale), 1)))
			text = strings.TrimSpace(rest[end:])
		}
		return total, nil
	})
	return time.Duration(n), err
}

// parse does what all kinds of value share. The arithmetic is exact, so that
// nothing rounds or wraps into a value that was not written.
func parse(text, want string, read func(string) (*big.Rat, error)) (int64, error) {
	clean := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if clean == "none" {
		return None, nil
	}
	unsigned, negative := strings.CutPrefix(clean, "-")
	if unsigned == "" || len(unsigned) > maxLength {
		return 0, fmt.Errorf("%.64q is not %s", text, want)
	}
	exact, err := read(unsigned)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not %s", text, want)
	}
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	switch {
	case negative || whole.Sign() == 0:
		return 0, fmt.Errorf("%.64q %w", text, errNotPositive)
	case !whole.IsInt64() || whole.Int64() == None:
		return 0, fmt.Errorf("%.64q %w", text, errTooLarge)
	}
	return whole.Int64(), nil
}

// cutNumber splits off a leading decimal number, which is nil if there is none.
func cutNumber(text string) (*big.Rat, string) {
	rest := strings.TrimLeft(text, "0123456789.")
	number, ok := new(big.Rat).SetString(text[:len(text)-len(rest)])
	if !ok {
		return nil, rest
	}
	return number, strings.TrimSpace(rest)
}

func sizeUnit(unit string) int64 {
	switch unit {
	case "", "b", "byte", "bytes":
		return 1
	}
	power := strings.IndexByte("kmgtp", unit[0]) + 1
	if suffix := unit[1:]; power == 0 || (suffix != "" && suffix != "b" && suffix != "i" && suffix != "ib") {
		return 0
	}
	return 1 << (10 * power)
}

func timeUnit(unit string) time.Duration {
	switch unit {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

// FormatSize writes n in the largest unit that keeps it exact.
func FormatSize(n int64) string {
	if n == None {
		return "none"
	}
	suffix := ""
	for _, unit := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, suffix = n/1024, unit
	}
	return strconv.FormatInt(n, 10) + suffix
}

// FormatCount writes n as [ParseCount] reads it.
func FormatCount(n int64) string {
	if n == None {
		return "none"
	}
	return strconv.FormatInt(n, 10)
}

// FormatDuration writes d as [ParseDuration] reads it.
func FormatDuration(d time.Duration) string {
	if d == None {
		return "none"
	}
	return d.String()
}
