package plan

import (
	"os/exec"
	"testing"
)

func TestCanWrite(t *testing.T) {
	view := View{
		Writable: []string{"/root"}, Private: []string{"/tmp"},
		Protected: []Restriction{{Path: "/root/.git/hooks"}}, Hidden: []Restriction{{Path: "/root/secret"}},
	}
	for path, want := range map[string]bool{
		"/root": true, "/root/a/b": true, "/tmp/x": true, "/root/.git/hooksmith": true, "/root/secrets": true,
		"/": false, "/rootless": false, "/root/.git/hooks/pre-commit": false, "/root/secret": false, "pipe:[1]": false,
	} {
		if view.CanWrite(path) != want {
			t.Errorf("CanWrite(%q) is not %t", path, want)
		}
	}
}

func TestCoveringPrefersARuleThatNoGrantLifts(t *testing.T) {
	builtin, asked := Restriction{Path: "/a", Builtin: true}, Restriction{Path: "/a/b", Builtin: false}
	for _, list := range [][]Restriction{{builtin, asked}, {asked, builtin}} {
		if found, _ := Covering(list, "/a/b/c"); found != asked {
			t.Errorf("in %v it found %v", list, found)
		}
	}
}

func TestAShellReadsAFlagBackUnchanged(t *testing.T) {
	for _, value := range []string{"/plain", "/a b", "/it's", "/a/$(echo x)/b", "/a;b", "/a\nb", "~x", "/*"} {
		out, err := exec.Command("/bin/sh", "-c", "printf '%s|' "+Flag("--write", value)).Output()
		if string(out) != "--write|"+value+"|" || err != nil {
			t.Errorf("%q came back as %q, %v", value, out, err)
		}
	}
}
