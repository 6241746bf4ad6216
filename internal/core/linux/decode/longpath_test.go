//go:build linux && (amd64 || arm64)

package decode

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The list of mappings prints a newline as \012, which is a valid name too.
func TestDeepFileIsNotTakenForItsNamesake(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]*Handle{}
	for _, first := range []string{"a\nb", `a\012b`, "plain"} {
		name := top + "/" + first
		for len(name) < 2*unix.PathMax {
			short, release := Shorten(name)
			err := unix.Mkdir(short, 0o700)
			release()
			if err != nil {
				t.Fatal(err)
			}
			name += "/" + strings.Repeat("d", 200)
		}
		short, release := Shorten(name)
		fd, err := unix.Open(short, unix.O_CREAT|unix.O_RDONLY|unix.O_CLOEXEC, 0o600)
		release()
		if err != nil {
			t.Fatal(err)
		}
		files[name] = &Handle{FD: fd}
		t.Cleanup(files[name].Close)
	}
	for want, file := range files {
		if got, err := pathOf(file.Name()); got != want {
			t.Errorf("%.20q... is named %.20q... (%v)", want[len(top):], strings.TrimPrefix(got, top), err)
		}
	}
}
