package overlay

import (
	"crypto/sha1" //nolint:gosec,nolintlint // For its size.
	"strings"
	"testing"
)

// A command writes the index that is parsed.
func FuzzDigestIndex(f *testing.F) {
	fixed := strings.Repeat("\x01", 40+sha1.Size) + "\x00\x02"
	for _, index := range []string{
		"DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + fixed + "ab" + strings.Repeat("\x00", 8),
		"DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + fixed + "\x00ab\x00" + fixed + "\x01c\x00",
	} {
		if digestIndex([]byte(index), sha1.Size) == "" {
			f.Errorf("%q is not understood", index)
		}
		for end := range len(index) {
			if digestIndex([]byte(index[:end]), sha1.Size) != "" {
				f.Errorf("%q is understood", index[:end])
			}
		}
		f.Add([]byte(index))
	}
	f.Fuzz(func(_ *testing.T, index []byte) { digestIndex(index, sha1.Size) })
}
