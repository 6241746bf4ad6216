package datadir

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestOneServerAtATime(t *testing.T) {
	dir := Dir(filepath.Join(t.TempDir(), "new", "data"))
	release, err := dir.Claim()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := dir.Claim(); err == nil || !strings.Contains(err.Error(), "another server") {
		t.Errorf("second claim: %v", err)
	}
	release()
	release, err = dir.Claim()
	if err != nil {
		t.Fatalf("claim after release: %v", err)
	}
	release()
}

func TestLaterFormatIsRefusedAndKept(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := os.WriteFile(dir.path(formatFile), []byte("confined data 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := dir.Claim(); err == nil || !strings.Contains(err.Error(), "confined data 2") {
		t.Errorf("claim: %v", err)
	}
	if got, _ := readLine(dir.path(formatFile)); got != "confined data 2" {
		t.Errorf("the format became %q", got)
	}
}

func TestTokenIsMadeOnceAndPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	first, err := EnsureToken(path)
	if err != nil || len(first) < 26 {
		t.Fatalf("token %q, %v", first, err)
	}
	if second, _ := EnsureToken(path); second != first {
		t.Errorf("the token changed from %q to %q", first, second)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func TestTokenFiles(t *testing.T) {
	for text, want := range map[string]string{
		"abc": "abc", "abc\n": "abc", "\ufeffabc\r\n": "abc", "  abc \n\n": "abc",
		"": "", "\n": "", "abc\ndef\n": "", "\xff\xfea\x00b\x00": "ab",
	} {
		path := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := EnsureToken(path); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}
