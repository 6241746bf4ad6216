package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/tree"
)

// folder is open twice, as os.Root has no descriptor to give to system calls.
type folder struct {
	root *os.Root
	file *os.File
	fd   int
}

func openFolder(path string) (folder, error) { return folderOf(os.OpenRoot(path)) }

func (f folder) open(name string) (folder, error) { return folderOf(f.root.OpenRoot(name)) }

func folderOf(root *os.Root, err error) (folder, error) {
	if err != nil {
		return folder{}, err
	}
	file, err := root.Open(".")
	if err != nil {
		return folder{}, errors.Join(err, root.Close())
	}
	return folder{root, file, int(file.Fd())}, nil
}

func (f folder) close() {
	f.file.Close()
	f.root.Close()
}

func (f folder) stat(name string, stat *unix.Stat_t) error {
	return unix.Fstatat(f.fd, name, stat, unix.AT_SYMLINK_NOFOLLOW)
}

// names lists the folder, sorted. It works once.
func (f folder) names(ctx context.Context) ([]string, error) {
	names, err := f.file.Readdirnames(-1)
	slices.Sort(names)
	return names, errors.Join(err, ctx.Err())
}

func (f folder) remove(name string) error {
	if err := f.root.Remove(name); err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return tree.Remove(filepath.Join(f.root.Name(), name))
}

// attributes sums up what a folder's owner can set beside its mode and times:
// its group, its flags, and its extended attributes, which include ACLs.
func (f folder) attributes() (string, error) {
	const maxSize = 1024
	var stat unix.Stat_t
	if err := f.stat(".", &stat); err != nil {
		return "", err
	}
	flags, _ := unix.IoctlGetUint32(f.fd, unix.FS_IOC_GETFLAGS) // Where they cannot be read, they cannot be set.
	const indexed = 0x1000                                      // ext4 sets FS_INDEX_FL by itself.
	sum := fmt.Sprint(stat.Uid, stat.Gid, flags&^indexed)
	var buffer [maxSize]byte
	n, err := unix.Flistxattr(f.fd, buffer[:])
	if errors.Is(err, unix.ENOTSUP) {
		return sum, nil
	} else if err != nil {
		return "", err
	}
	for name := range strings.FieldsFuncSeq(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Fgetxattr(f.fd, name, buffer[:])
		if err != nil {
			return "", err
		}
		sum += fmt.Sprintf(" %q=%q", name, buffer[:n])
	}
	return sum, nil
}
