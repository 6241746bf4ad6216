//go:build unix

package proof

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/confine/confine"
)

func TestPathLosesWhatCommandsCanWrite(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(
		os.MkdirAll(at("root/bin"), 0o700), os.MkdirAll(at("tools/cache"), 0o700), os.Mkdir(at("single"), 0o700),
		os.WriteFile(at("single/node"), nil, 0o700), os.Symlink(at("tools"), at("root/out")), os.Symlink(at("root/bin"), at("in")),
	); err != nil {
		t.Fatal(err)
	}
	opts := Options{Target: at("root"), Command: confine.Command{Policy: confine.Policy{Write: []string{at("tools/cache"), at("single/node")}}}}
	for name, kept := range map[string]bool{
		"tools": true, "root2": true,
		"root": false, "root/bin": false, "root/absent": false, "root/out": false, "in": false, "tools/cache/bin": false, "single": false,
	} {
		if got := trimPath(at(name), opts); (got == at(name)) != kept {
			t.Errorf("%s became %q", name, got)
		}
	}
}
