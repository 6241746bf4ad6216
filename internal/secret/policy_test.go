package secret

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func lookup(name string) (string, bool) {
	value, set := map[string]string{"TOKEN": "dummy-value", "EMPTY": "", "LINE": "dummy-value\n"}[name]
	return value, set
}

func TestBadFlagsAreRefusedWithoutQuotingAValue(t *testing.T) {
	for _, text := range []string{
		"TOKEN", "TOKEN@", "@a.test", "UNSET@a.test", "EMPTY@a.test", "LINE@a.test", "TOKEN=dummy-value@a.test", "dummy-value@a.test",
		"TOKEN@*.a.test", "TOKEN@https://a.test", "TOKEN@a.test:0", "TOKEN@a.test/path",
	} {
		if _, err := Parse([]string{text}, nil, lookup); err == nil || strings.Contains(err.Error(), "dummy-value") {
			t.Errorf("--secret %s: %v", text, err)
		}
	}
	for _, text := range []string{
		"", "GET", "a.test/a", "GET a.test", "GET /a", "get a.test/a", "GET,PUT a.test/a", "GET https://a.test/a", "GET *.a.test/a", "GET a.test/a b",
		"GET a.test/a?b", "GET a.test/../a", "GET a.test//a", "GET a.test/%", "GET a.test/***", "CONNECT a.test/**",
	} {
		if _, err := Parse(nil, []string{text}, lookup); err == nil {
			t.Errorf("--allow-http %q is accepted", text)
		}
	}
}

func TestARuleLimitsTheOtherPortsOfItsHost(t *testing.T) {
	p, err := Parse([]string{"TOKEN@A.test.:8443", "TOKEN@[::1]:1"}, []string{"GET a.test:443/a"}, lookup)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(p.Hosts, len(p.Secrets))
	for _, site := range p.Sites {
		got += fmt.Sprintf("; %s %v %v %d", site, site.Secrets, site.Limited, len(site.Rules))
	}
	const want = "[a.test:8443 [::1]:1 a.test:443] 1; a.test:8443 [TOKEN] true 0; [::1]:1 [TOKEN] false 0; a.test:443 [] true 1; a.test:80 [] true 0"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAValueThatHoldsAnotherIsMaskedWhole(t *testing.T) {
	p := Policy{Secrets: []Secret{{"USER", "dummy-user", "user"}, {"LOGIN", "dummy-user:dummy-password", "login"}}}
	if got := p.Mask("dummy-user:dummy-password, dummy-user"); got != "login, user" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAProgramThatNoOneElseCouldPlantIsStarted(t *testing.T) {
	spoilers := map[string]func(path string) error{
		"":                   func(string) error { return nil },
		"there is none":      os.Remove,
		"another user could": func(path string) error { return os.Chmod(path, 0o777) },
		"not a regular file": func(path string) error {
			_ = os.Remove(path) // Symlink fails if it is still there.
			return os.Symlink("confine", path)
		},
	}
	if os.Geteuid() == 0 && runtime.GOOS == "linux" {
		spoilers["could have written"] = func(path string) error { return os.Chown(path, 1234, 1234) }
	}
	for want, spoil := range spoilers {
		dir := t.TempDir()
		self, proxy := filepath.Join(dir, "confine"), filepath.Join(dir, "confined")
		for _, err := range []error{os.WriteFile(self, nil, 0o755), os.WriteFile(proxy, nil, 0o755), spoil(proxy)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		path, err := beside(self, func(string) bool { return false })
		if want == "" && path != proxy || want != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %q and %v, want %q", path, err, want)
		}
	}
}
