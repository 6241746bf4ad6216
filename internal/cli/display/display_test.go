package display

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/confine/confine"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"/a b/é'\"日本":        "/a b/é'\"日本",
		"a\nb\r\x1b[2J\x7f":  `a\nb\r\x1b[2J\x7f`,
		"\u009b\u202e\u2028": `\u009b\u202e\u2028`,
		"\x9b\xff":           `\x9b\xff`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("a\x1b\n\xff\u202e")
	f.Fuzz(func(t *testing.T, text string) {
		got := Escape(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !strconv.IsGraphic(r) }) || Escape(got) != got {
			t.Errorf("Escape(%q) = %q", text, got)
		}
	})
}

func TestResult(t *testing.T) {
	var out strings.Builder
	Result(&out, confine.Result{
		Status: confine.StatusError,
		Denials: []confine.Denial{
			{Op: confine.OpWrite, Target: "/srv/data/out.csv", Count: 1, Hint: "--write /srv/data"},
			{Op: confine.OpWrite, Target: "/harmless", Count: 1, Tolerated: true},
			{Op: confine.OpLimit, Target: "maxProcs", Count: 3},
		},
		Unsupported: []confine.Feature{confine.FeatureMaxProcs, confine.FeatureTreeKill},
		Warnings:    []string{"a\nb"},
		Reason:      &confine.Reason{Message: "canceled", Hint: "try again"},
	})
	want := `confine: blocked: write to /srv/data/out.csv (allow it with --write /srv/data)
confine: blocked: limit maxProcs, 3 times
confine: not enforceable here: maxProcs, treeKill
confine: warning: a\nb
confine: error: canceled; try again
`
	if out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}
