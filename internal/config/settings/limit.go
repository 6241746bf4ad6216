package settings

import (
	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/units"
)

// Limit returns the value of key in limits as a flag would give it. It is
// empty if key is not a limit or the limit is not set.
func Limit(limits confine.Limits, key Key) string {
	switch key {
	case Timeout:
		return unlessZero(limits.Timeout, units.FormatDuration)
	case MaxCPU:
		return unlessZero(limits.MaxCPU, units.FormatDuration)
	case MaxMemory:
		return unlessZero(limits.MaxMemory, units.FormatSize)
	case MaxProcs:
		return unlessZero(limits.MaxProcs, units.FormatCount)
	case MaxFileSize:
		return unlessZero(limits.MaxFileSize, units.FormatSize)
	case MaxAddressSpace:
		return unlessZero(limits.MaxAddressSpace, units.FormatSize)
	case MaxOpenFiles:
		return unlessZero(limits.MaxOpenFiles, units.FormatCount)
	case MaxOutput:
		return unlessZero(limits.MaxOutput, units.FormatSize)
	}
	return ""
}

func unlessZero[T ~int64](n T, format func(T) string) string {
	if n == 0 {
		return ""
	}
	return format(n)
}
