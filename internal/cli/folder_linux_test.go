package cli

import (
	"os"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

// A session's processes can swap a folder for a link between any two checks of a report's path.
func TestAFolderThatBecomesALinkIsNotFollowed(t *testing.T) {
	root, outside := testenv.TempDir(t), testenv.TempDir(t)
	out := root + "/out"
	if strays(out, out, []string{root}) || !strays(out, outside, []string{root}) {
		t.Error("only a path that was found outside the root has strayed")
	}
	if err := os.Symlink(outside, root+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{out + "/made", root + "/link/made"} {
		if folder, err := openWithoutLinks(path, true); err == nil {
			folder.Close()
		}
	}
	if _, err := os.Stat(out + "/made"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(outside + "/made"); err == nil {
		t.Error("the link was followed")
	}
}
