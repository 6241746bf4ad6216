package settings

import (
	"os"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, name := range Choices(Preset) {
		data, err := presetFiles.ReadFile("presets/" + name + ".toml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte("\xff\xfea\x00"))
	f.Add([]byte("env = {a.b = [1]}\n[env]\nA = 1979-05-27\n[[x]]\n= 1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := parse("f", data)
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error names no line: %v", err)
		}
		for _, s := range list {
			if _, ok := Lookup(s.Key); !ok {
				t.Errorf("unknown key %q was accepted", s.Key)
			}
		}
	})
}

func TestTheManualNamesEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range Specs {
		if flag := "`--" + string(spec.Key); !strings.Contains(string(manual), flag+" ") && !strings.Contains(string(manual), flag+"`") {
			t.Errorf("docs/cli.md lacks --%s", spec.Key)
		}
	}
}

func TestAKeyBelowTheEnvTableIsNoVariable(t *testing.T) {
	for _, line := range []string{`hide = ".env"`, "timeout = 5", "version = 2"} {
		if _, err := parse("f", []byte("[env]\nCI = 1\n"+line)); err == nil || !strings.HasPrefix(err.Error(), "f:3: ") {
			t.Errorf("%s: %v", line, err)
		}
	}
	for _, text := range []string{"[env]\nTIMEOUT = 5", "[env]\nhttp_proxy = 5", `env = "timeout=5"`, "env.timeout = 5"} {
		if list, err := parse("f", []byte(text)); err != nil || len(list) != 1 || list[0].Key != Env {
			t.Errorf("%q: %v, %v", text, list, err)
		}
	}
}

func TestOnlyHalfACharacterIsDroppedFromTheEnd(t *testing.T) {
	for text, accepted := range map[string]bool{
		"\xff\xfej\x00s\x00o\x00n\x00=\x001\x00\n":       true,
		"\xfe\xff\x00j\x00s\x00o\x00n\x00=\x001\n":       true,
		"\xff\xfej\x00s\x00o\x00n\x00=\x001\x00\x00\xd8": false,
		"json=1\ufffd": false,
	} {
		if list, err := parse("f", []byte(text)); (err == nil && len(list) == 1) != accepted {
			t.Errorf("%q: %v, %v", text, list, err)
		}
	}
}
