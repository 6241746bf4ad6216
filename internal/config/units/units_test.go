package units

import (
	"strings"
	"testing"
	"time"
)

func parseDuration(text string) (int64, error) {
	d, err := ParseDuration(text)
	return int64(d), err
}

var kinds = map[string]struct {
	parse  func(string) (int64, error)
	format func(int64) string
	good   map[string]int64
	bad    []string
}{
	"size": {ParseSize, FormatSize,
		map[string]int64{"1": 1, "010": 10, "256M": 256 << 20, "256MB": 256 << 20, "256MiB": 256 << 20, "256Mi": 256 << 20,
			"1.5g": 3 << 29, " 1 gb ": 1 << 30, "1\u00a0GB": 1 << 30, ".5k": 512, "9007199254740993": 1<<53 + 1},
		[]string{"1.5", "1,5g", "1e3", "1 2", "1gg", "g", "8192P", "0.0001k", "1s"}},
	"count": {ParseCount, FormatCount, map[string]int64{"50": 50, " 7 ": 7}, []string{"1.5", "1.000", "1k", "1,000"}},
	"duration": {parseDuration, func(n int64) string { return FormatDuration(time.Duration(n)) },
		map[string]int64{"60": 60e9, "0.25": 25e7, "500ms": 5e8, "1m30s": 90e9, "1m 30s": 90e9, "2 min": 120e9, "1D": 86400e9},
		[]string{"1m30", "s", "1 2", "1:30", "9999999999", "1y"}},
}

func TestParse(t *testing.T) {
	for name, kind := range kinds {
		kind.good["none"], kind.good["None"] = None, None
		for text, want := range kind.good {
			if got, err := kind.parse(text); got != want || err != nil {
				t.Errorf("%s %q = %d, %v; want %d", name, text, got, err, want)
			}
		}
		common := []string{"", "0", "-1", "-", ".", "-none", "9; touch x", "NaN", "inf", "0x10", "1/2", "9223372036854775807", "18446744073709551617", strings.Repeat("9", 1000)}
		for _, text := range append(common, kind.bad...) {
			if got, err := kind.parse(text); err == nil {
				t.Errorf("%s %q = %d, want an error", name, text, got)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, kind := range kinds {
		for text := range kind.good {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, kind := range kinds {
			n, err := kind.parse(text)
			if err != nil {
				continue
			}
			if n <= 0 || n == None && !strings.EqualFold(strings.TrimSpace(text), "none") {
				t.Errorf("%s %q = %d", name, text, n)
			}
			if again, err := kind.parse(kind.format(n)); again != n {
				t.Errorf("%s %d is written %q, which reads as %d, %v", name, n, kind.format(n), again, err)
			}
		}
	})
}
