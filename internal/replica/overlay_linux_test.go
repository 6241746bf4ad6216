package replica

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/tree"
)

// setFlag gives a file an inode flag until the test ends.
func setFlag(t *testing.T, path string, flag uint32) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	fd := int(file.Fd())
	before, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	t.Cleanup(func() {
		_ = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(before)) // It fails only if the flag could not be set.
		file.Close()
	})
	return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(before|flag))
}

// Through an overlay, a run could not change a file with any of these marks.
func TestAMarkedSourceIsNoLayer(t *testing.T) {
	const immutable, appendOnly = 0x10, 0x20
	noCapabilities := append([]byte{0, 0, 0, 2}, make([]byte, 16)...)
	for _, row := range []struct {
		name   string
		mark   func(t *testing.T, path string) error
		copied bool
	}{
		{"another attribute", func(_ *testing.T, path string) error { return unix.Setxattr(path, "user.note", nil, 0) }, false},
		{"overlayfs's own", func(_ *testing.T, path string) error { return unix.Setxattr(path, "user.overlay.metacopy", nil, 0) }, true},
		{"capabilities", func(_ *testing.T, path string) error {
			return unix.Setxattr(path, "security.capability", noCapabilities, 0)
		}, true},
		{"immutable", func(t *testing.T, path string) error { return setFlag(t, path, immutable) }, true},
		{"append-only", func(t *testing.T, path string) error { return setFlag(t, path, appendOnly) }, true},
	} {
		t.Run(row.name, func(t *testing.T) {
			source := testenv.TempDir(t)
			if err := tree.WriteFiles(source, map[string]string{"lib/a": "a"}); err != nil {
				t.Fatal(err)
			}
			if err := row.mark(t, source+"/lib/a"); err != nil {
				testenv.Skip(t, "the file cannot be marked: %v", err)
			}
			layer, err := NewStore(testenv.TempDir(t), source, nil).findLower(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if copied := layer.path != source; copied != row.copied {
				t.Errorf("copied: %v, want %v", copied, row.copied)
			}
		})
	}
}
