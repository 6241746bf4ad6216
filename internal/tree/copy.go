package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Copy copies what is in src into the empty folder dst: folders, regular files
// and links, with their permissions and modification times. It leaves out
// special files and the setuid, setgid and sticky bits. The paths in
// hollow, which are named as they lie in dst, are made empty.
//
// The copy is the caller's own, so root is refused what it can read only by its
// capabilities, which no run has.
func Copy(ctx context.Context, dst, src string, hollow ...string) error {
	from, err := os.OpenRoot(src)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(dst)
	if err != nil {
		return err
	}
	defer to.Close()
	top, err := to.Stat(".")
	if err != nil {
		return err
	}
	source, err := from.Stat(".")
	if err != nil {
		return err
	}
	if isPrivate(source) {
		return fmt.Errorf("copy %q: %w", src, errPrivate)
	}
	return copier{top, hollow}.copyFolder(ctx, to, from)
}

var errPrivate = errors.New("it is private to another user, and a run has none of root's capabilities")

type copier struct {
	// top is the folder that the copy goes in.
	top    fs.FileInfo
	hollow []string
}

func (c copier) copyFolder(ctx context.Context, to, from *os.Root) error {
	entries, err := List(from, ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if err := c.copyEntry(ctx, to, from, info); err != nil {
			return err
		}
	}
	return nil
}

func (c copier) copyEntry(ctx context.Context, to, from *os.Root, info fs.FileInfo) (err error) {
	switch {
	case slices.Contains(c.hollow, filepath.Join(to.Name(), info.Name())):
		err = makeEmpty(to, info)
	case isPrivate(info):
		err = errPrivate
	case info.IsDir():
		return c.copySubfolder(ctx, to, from, info)
	default:
		err = copyLeaf(to, from, info)
	}
	if err != nil {
		return fmt.Errorf("copy %q: %w", filepath.Join(from.Name(), info.Name()), err)
	}
	return nil
}

// CopyEntry is [Copy] for the one file, link or folder name, whose folder dst already has.
func CopyEntry(ctx context.Context, dst, src, name string, hollow ...string) error {
	from, err := openBelow(src, filepath.Dir(name))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := openBelow(dst, filepath.Dir(name))
	if err != nil {
		return err
	}
	defer to.Close()
	info, err := from.Lstat(filepath.Base(name))
	if err != nil {
		return err
	}
	top, err := os.Stat(dst)
	if err != nil {
		return err
	}
	return copier{top, hollow}.copyEntry(ctx, to, from, info)
}

func openBelow(dir, name string) (*os.Root, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenRoot(name)
}

func makeEmpty(to *os.Root, info fs.FileInfo) error {
	if info.IsDir() {
		return to.Mkdir(info.Name(), 0o700)
	}
	return to.WriteFile(info.Name(), nil, 0o600)
}

func (c copier) copySubfolder(ctx context.Context, to, from *os.Root, info fs.FileInfo) error {
	name := info.Name()
	if os.SameFile(info, c.top) {
		return errors.New("copy: the folder contains its own copy")
	}
	source, err := from.OpenRoot(name)
	if err != nil {
		return fmt.Errorf("copy %q: %w", filepath.Join(from.Name(), name), err)
	}
	defer source.Close()
	if err := to.Mkdir(name, 0o700); err != nil {
		return err
	}
	dest, err := to.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dest.Close()
	if err := c.copyFolder(ctx, dest, source); err != nil {
		return err
	}
	return copyMetadata(to, info)
}

func copyLeaf(to, from *os.Root, info fs.FileInfo) error {
	name := info.Name()
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := from.Readlink(name)
		if err != nil {
			return err
		}
		return to.Symlink(target, name)
	case 0:
		if err := CopyFile(to, name, from, name); err != nil {
			return err
		}
		return copyMetadata(to, info)
	}
	return nil
}

func copyMetadata(to *os.Root, info fs.FileInfo) error {
	if err := to.Chtimes(info.Name(), time.Time{}, info.ModTime()); err != nil {
		return err
	}
	return to.Chmod(info.Name(), info.Mode().Perm())
}

// CopyFile copies a regular file to a new one with mode 0600. The copy shares
// blocks where the file system can, and holes stay holes.
func CopyFile(to *os.Root, toName string, from *os.Root, fromName string) error {
	src, err := Open(from, fromName)
	if err != nil {
		return err
	}
	defer src.Close()
	// The last flag spares Go four system calls, which would set and clear it.
	dst, err := to.OpenFile(toName, os.O_WRONLY|os.O_CREATE|os.O_EXCL|nonblocking, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(copyContent(dst, src), dst.Close())
}
