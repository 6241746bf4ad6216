package replica

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// holdsLayers rules out a folder on which overlayfs would mount and then fail.
// It marks replaced folders with an attribute.
func holdsLayers(dir string) bool {
	return withProbe(dir, func(fd int) error {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || !isOwn(&stat) {
			return errors.ErrUnsupported
		}
		return unix.Fsetxattr(fd, "user.confine", []byte("y"), 0)
	}) == nil
}

// isOwn reports whether a run's namespace maps the file's owners. overlayfs copies up no other.
func isOwn(stat *unix.Stat_t) bool { return int(stat.Uid) == ids.user && int(stat.Gid) == ids.group }

var ids = struct{ user, group int }{os.Geteuid(), os.Getegid()}

// survey lists all in dir but folders. It fails if a run would find an overlay of dir to differ from a copy.
func survey(ctx context.Context, dir string) ([]string, error) {
	top, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer top.close()
	var stat unix.Stat_t
	if err := top.stat(".", &stat); err != nil {
		return nil, err
	}
	if !isPlain(&stat) || isMarked(top, ".") {
		return nil, ErrNeedsCopy
	}
	s := surveyor{top: stat}
	err = s.walk(ctx, top, "")
	return s.files, err
}

type surveyor struct {
	top   unix.Stat_t
	files []string
}

func (s *surveyor) walk(ctx context.Context, dir folder, prefix string) error {
	names, err := dir.names(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		var stat unix.Stat_t
		if err := dir.stat(name, &stat); err != nil {
			return err
		}
		if !isPlain(&stat) || isMarked(dir, name) {
			return ErrNeedsCopy
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			s.files = append(s.files, prefix+name)
			continue
		}
		if stat.Dev != s.top.Dev { // overlayfs does not show a mount below its layer.
			return ErrNeedsCopy
		}
		sub, err := dir.open(name)
		if err != nil {
			return err
		}
		err = s.walk(ctx, sub, prefix+name+"/")
		sub.close()
		if err != nil {
			return err
		}
	}
	return nil
}

// isPlain reports whether a copy of the file would be just like it.
func isPlain(stat *unix.Stat_t) bool {
	var needed uint32
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		needed = 0o700
	case unix.S_IFREG, unix.S_IFLNK:
		needed = 0o400
	default:
		return false
	}
	return isOwn(stat) && stat.Mode&needed == needed && stat.Mode&(unix.S_ISUID|unix.S_ISGID|unix.S_ISVTX) == 0
}

// isMarked reports whether a file may have a flag or attribute that a copy would
// lack, and that overlayfs obeys or cannot copy up.
func isMarked(dir folder, name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(dir.fd, name, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	if err != nil || stat.Attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0 {
		return true
	}
	var buffer [1024]byte
	n, err := unix.Llistxattr(filepath.Join(dir.root.Name(), name), buffer[:])
	if err != nil {
		return !errors.Is(err, unix.ENOTSUP)
	}
	names := string(buffer[:n])
	return strings.Contains(names, "user.overlay.") || strings.Contains(names, "security.capability")
}

func isWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == 0
}

func makeWhiteout(path string) error { return unix.Mknod(path, unix.S_IFCHR, 0) }

func isOpaque(path string) bool {
	var value [1]byte
	_, err := unix.Lgetxattr(path, "user.overlay.opaque", value[:])
	return err == nil && value[0] == 'y'
}
