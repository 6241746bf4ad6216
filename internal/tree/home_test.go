//go:build unix

package tree

import (
	"os"
	"slices"
	"testing"
)

func TestFillHomeLinksAndCompletesPaths(t *testing.T) {
	home := t.TempDir()
	files := map[string]string{OwnFolder + "ca": "", "rc": "ca=" + InHome("ca"), "a/link": LinkTo("/elsewhere")}
	env, err := FillHome(home, files, []string{"CA=" + InHome("ca"), "OTHER=~/ca"})
	if want := []string{"CA=" + home + "/.confine/ca", "OTHER=~/ca"}; err != nil || !slices.Equal(env, want) {
		t.Errorf("the variables are %q (%v), want %q", env, err, want)
	}
	if rc, _ := os.ReadFile(home + "/rc"); string(rc) != "ca="+home+"/.confine/ca" {
		t.Errorf("rc is %q", rc)
	}
	if target, _ := os.Readlink(home + "/a/link"); target != "/elsewhere" {
		t.Errorf("the link leads to %q", target)
	}
}

func TestFillHomeWritesNothingThroughALink(t *testing.T) {
	outside := t.TempDir()
	for _, content := range []string{"text", LinkTo("/")} {
		_, err := FillHome(t.TempDir(), map[string]string{"a": LinkTo(outside), "a/b": content}, nil)
		if made, _ := os.ReadDir(outside); err == nil || len(made) > 0 {
			t.Errorf("the error is %v, and %v was made", err, made)
		}
	}
}
