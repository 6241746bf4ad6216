package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type recorder struct {
	testing.TB
	said []string
}

func (r *recorder) Skipf(format string, args ...any) {
	r.said = append(r.said, "skip: "+fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.said = append(r.said, "fail: "+fmt.Sprintf(format, args...))
}

func TestASkipIsListed(t *testing.T) {
	list := filepath.Join(TempDir(t), "skips")
	t.Setenv(skipsVar, list)
	Skip(&recorder{TB: t}, "no %s", "moon")
	if text, err := os.ReadFile(list); err != nil || !strings.Contains(string(text), t.Name()) || !strings.HasSuffix(string(text), ": no moon\n") {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestARequiredThingCannotBeSkipped(t *testing.T) {
	t.Setenv(skipsVar, "")
	for required, want := range map[string]string{
		"":                       "skip: SKIPPED, NOT PASSED: ",
		"no-such":                "skip: SKIPPED, NOT PASSED: ",
		"landlock, no-such-tool": "fail: no-such-tool is required",
		"tools":                  "fail: tools is required",
	} {
		t.Setenv(RequireVar, required)
		r := &recorder{TB: t}
		Tool(r, "no-such-tool")
		if len(r.said) == 0 || !strings.HasPrefix(r.said[0], want) {
			t.Errorf("%s=%q: got %q, want %q", RequireVar, required, r.said, want)
		}
	}
}

func TestAsUserReallyRunsTheTest(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Setenv("MARKS", UserDir(t))
	} else if os.Getenv("MARKS") == "" {
		t.Setenv("MARKS", TempDir(t))
	}
	mark := filepath.Join(os.Getenv("MARKS"), "uid")
	if AsUser(t) {
		if err := os.WriteFile(mark, fmt.Append(nil, os.Geteuid()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if uid, err := os.ReadFile(mark); err != nil || string(uid) == "0" {
		t.Errorf("the body ran as uid %q: %v", uid, err)
	}
}
