//go:build unix

package scratch

import (
	"os"
	"testing"
)

func TestASweepTakesOnlyAbandonedFolders(t *testing.T) {
	parent := t.TempDir()
	live, err := Make(parent, "a run")
	if err != nil {
		t.Fatal(err)
	}
	live.sweeping.Wait()
	abandoned, other, elsewhere := parent+"/confine-s0123abcd", parent+"/confine-scratch-notes", t.TempDir()
	older, short, word := parent+"/confine-scratch-1", parent+"/confine-s3", parent+"/confine-snapshots"
	for _, err := range []error{
		os.MkdirAll(abandoned+"/deep", 0o700), os.Mkdir(other, 0o700), os.Symlink(elsewhere, parent+"/confine-s00000002"),
		os.Mkdir(older, 0o700), os.Mkdir(short, 0o700), os.Mkdir(word, 0o700),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	sweep(parent)
	for path, want := range map[string]bool{abandoned: false, older: false, short: true, word: true, live.Path: true, other: true, elsewhere: true} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	if err := live.Remove(); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(live.Path); err == nil {
		t.Error("the folder outlived Remove")
	}
}
