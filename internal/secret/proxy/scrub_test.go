package proxy

import (
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/confine/confine/internal/secret"
)

var token = secret.Secret{Name: "TOKEN", Value: "tok_Dummy0123456789abcdef", Placeholder: "confine_aaaaabbbbbcccccdd"}

func TestAValueIsReplacedWhereverTheStreamIsCut(t *testing.T) {
	longer := secret.Secret{Value: token.Value + " and more", Placeholder: "confine_longer"}
	forms := append(formsOf(token), formsOf(longer)...)
	reference := strings.NewReplacer(longer.Value, longer.Placeholder, token.Value, token.Placeholder)
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SampledFrom([]string{token.Value, longer.Value, token.Value[:9], token.Value[9:], " and", "t", "\n", "\xff"})
		text := strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), "")
		var pieces []io.Reader
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "cut")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		got, err := io.ReadAll(newScrubber(io.MultiReader(pieces...), forms))
		if want := reference.Replace(text); err != nil || string(got) != want {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	})
}

func TestOneValueDoesNotUncoverAnotherThatOverlapsIt(t *testing.T) {
	known := secret.Secret{Value: "the-robot", Placeholder: "confine_user"}
	forms, text := append(formsOf(known), formsOf(token)...), "the-robo"+token.Value+strings.Repeat("-", 500)
	for _, from := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		got, err := io.ReadAll(newScrubber(from, forms))
		if want := known.Placeholder + token.Placeholder[1:] + strings.Repeat("-", 500); err != nil || string(got) != want {
			t.Errorf("got %.60q, %v", got, err)
		}
	}
}

func TestAValueInBase64IsReplacedAtEveryOffset(t *testing.T) {
	for _, user := range []string{"a:", "ab:", "abc:"} {
		got, err := base64.StdEncoding.DecodeString(scrub(base64.StdEncoding.EncodeToString([]byte(user+token.Value+"!")), formsOf(token)))
		if err != nil || !strings.Contains(string(got), token.Placeholder[1:len(token.Placeholder)-1]) {
			t.Errorf("after %q: got %q, %v", user, got, err)
		}
	}
}

func TestAValueIsReplacedAsLibrariesEscapeIt(t *testing.T) {
	forms := formsOf(secret.Secret{Value: `aB/c+d='e"`, Placeholder: token.Placeholder})
	for _, echo := range []string{
		`Ab/C+D='E"`, `aB\/c+d='e\"`, `aB/c+d\u003d\u0027e\"`, `aB/c\u002Bd=\u0027e\u0022`, `aB%2fc%2bd%3d%27e%22`, `aB/c%2Bd%3D%27e%22`,
		`aB/c+d=&#39;e&#34;`, `aB/c+d=&#39;e&quot;`, `aB/c+d=&#x27;e&quot;`, `aB/c+d=&#039;e&quot;`,
	} {
		got, err := io.ReadAll(newScrubber(iotest.OneByteReader(strings.NewReader("<A "+echo+" Z>")), forms))
		if err != nil || string(got) != "<A "+token.Placeholder+" Z>" {
			t.Errorf("%s became %s (%v)", echo, got, err)
		}
	}
}

func TestWhatWaitsDoesNotDependOnTheValue(t *testing.T) {
	for _, pair := range [][2]string{{token.Value, "Zq9-other/56789+ABCDEFGHI"}, {"pass word {1}", "ünlike this!"}} {
		one, other := formsOf(secret.Secret{Value: pair[0], Placeholder: token.Placeholder}), formsOf(secret.Secret{Value: pair[1], Placeholder: token.Placeholder})
		guesses := []string{strings.Repeat("a", 1000), strings.Repeat(pair[0][:2], 500)}
		for b := range byte(255) {
			guesses = append(guesses, string([]byte{b}), pair[0][:1]+string([]byte{b}), pair[0][:7]+string([]byte{b}))
		}
		for _, guess := range guesses {
			if a, b := undecided([]byte(guess), one), undecided([]byte(guess), other); a != b {
				t.Fatalf("%.20q waits from %d for %q, and from %d for %q", guess, a, pair[0], b, pair[1])
			}
		}
	}
	for _, whole := range []string{"data: " + token.Value[:5] + "\n\n", `{"a":"tok"}`} {
		if undecided([]byte(whole), formsOf(token)) != len(whole) {
			t.Errorf("%q waits", whole)
		}
	}
}

func TestABrokenStreamKeepsTheStartOfAValue(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("> "+token.Value[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got, err := io.ReadAll(newScrubber(broken, formsOf(token))); string(got) != "> " || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAValueIsReplacedAsEachLanguageSpellsIt(t *testing.T) {
	for value, echoes := range map[string][]string{
		"p@ss!w*rd (~/)": {"p%40ss!w*rd%20(~%2F)", "p%40ss%21w*rd+%28%7E%2F%29", "p%40ss%21w%2Ard+%28%7E%2F%29"},
		"grün/\"🔑":       {`gr\u00fcn/\"\ud83d\udd11`, `gr\u00fcn\/\"\ud83d\udd11`},
		"grün/pass":      {"grÃ¼n/pass", `gr\u00c3\u00bcn/pass`},
	} {
		for _, echo := range echoes {
			got, err := io.ReadAll(newScrubber(iotest.OneByteReader(strings.NewReader(echo)), formsOf(secret.Secret{Value: value, Placeholder: token.Placeholder})))
			if err != nil || string(got) != token.Placeholder {
				t.Errorf("%s became %s (%v)", echo, got, err)
			}
		}
	}
}

// Three quarters of this value's base64 is +, which a host may write in six bytes.
func TestTheLongestFormIsReplacedInAStream(t *testing.T) {
	value := strings.Repeat("\uff83", 20)
	forms := formsOf(secret.Secret{Value: value, Placeholder: token.Placeholder})
	echo := strings.ReplaceAll(base64.StdEncoding.EncodeToString([]byte("a"+value+"ab")), "+", `\u002B`)
	got, err := io.ReadAll(newScrubber(iotest.OneByteReader(strings.NewReader(echo)), forms))
	if err != nil || strings.Count(string(got), `\u002B`) > 1 {
		t.Errorf("got %s (%v)", got, err)
	}
}
