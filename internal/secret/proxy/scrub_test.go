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

func TestAValueInBase64IsReplacedAtEveryOffset(t *testing.T) {
	for _, user := range []string{"a:", "ab:", "abc:"} {
		got, err := base64.StdEncoding.DecodeString(scrub(base64.StdEncoding.EncodeToString([]byte(user+token.Value+"!")), formsOf(token)))
		if err != nil || !strings.Contains(string(got), token.Placeholder[1:len(token.Placeholder)-1]) {
			t.Errorf("after %q: got %q, %v", user, got, err)
		}
	}
}

func TestWhatWaitsDoesNotConfirmAGuess(t *testing.T) {
	forms := formsOf(token)
	for n := 3; n < len(token.Value); n++ {
		right, wrong := "> "+token.Value[:n], "> "+token.Value[:n-1]+"~"
		if a, b := undecided([]byte(right), forms), undecided([]byte(wrong), forms); a != 2 || b != 2 {
			t.Errorf("%q waits from %d, and %q from %d", right, a, wrong, b)
		}
	}
	if event := "data: " + token.Value[:5] + "\n\n"; undecided([]byte(event), forms) != len(event) {
		t.Error("an event waits")
	}
}

func TestABrokenStreamKeepsTheStartOfAValue(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("> "+token.Value[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got, err := io.ReadAll(newScrubber(broken, formsOf(token))); string(got) != "> " || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}
