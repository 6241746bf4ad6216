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
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range Specs {
		if flag := "`--" + string(spec.Key); !strings.Contains(string(manual), flag+" ") && !strings.Contains(string(manual), flag+"`") {
			t.Errorf("docs/cli.md lacks --%s", spec.Key)
		}
	}
}
