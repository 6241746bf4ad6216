package text

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyAMarkChangesTheBytes(t *testing.T) {
	for saved, want := range map[string]string{
		"":                         "",
		"a":                        "a",
		"\ufeff":                   "",
		"\ufeffé\r\n":              "é\r\n",
		"a\ufeff":                  "a\ufeff",
		"caf\xe9\x00":              "caf\xe9\x00",
		"\ufeffcaf\xe9":            "caf\xe9",
		"\xff\xfea\x00\xe9\x00":    "aé",
		"\xfe\xff\xd8\x3d\xde\x00": "\U0001f600",
		"\xff\xfea\x00b":           "a\ufffd",
		"\xff\xfea\x00\x3d\xd8":    "a\ufffd",
	} {
		if got := Decode([]byte(saved)); string(got) != want {
			t.Errorf("Decode(%q) = %q, want %q", saved, got, want)
		}
		got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(saved))))
		if err != nil || string(got) != want {
			t.Errorf("reading %q gave %q, %v, want %q", saved, got, err, want)
		}
	}
}
