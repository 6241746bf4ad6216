package control

import (
	"os"
	"testing"
)

func TestOnlyAPrivateFolderIsOpened(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"private": 0o700, "open": 0o750} {
		if os.Mkdir(dir+"/"+name, mode) != nil || os.Chmod(dir+"/"+name, mode) != nil {
			t.Fatal("make", name)
		}
	}
	if err := os.Symlink("private", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"private": true, "open": false, "link": false} {
		folder, err := Open(dir + "/" + name)
		folder.Close()
		if (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
