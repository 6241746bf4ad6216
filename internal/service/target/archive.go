// Package target carries the folder that findings are about to the workers.
package target

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/confine/confine/internal/tree"
)

// The limits of one target.
const (
	maxBytes   = 1 << 30
	maxEntries = 500_000
)

var errTooLarge = errors.New("a target may hold at most 1 GiB in 500,000 files and folders")

// tally holds an archive to the limits.
type tally struct{ bytes, entries int64 }

func (t *tally) add(size int64) error {
	if size > maxBytes-t.bytes || t.entries == maxEntries {
		return errTooLarge
	}
	t.bytes, t.entries = t.bytes+size, t.entries+1
	return nil
}

// Pack writes dir as a tar archive of what tree.Copy would copy.
func Pack(w io.Writer, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("read the target: %w", err)
	}
	defer root.Close()
	p := packer{root: root, out: tar.NewWriter(w)}
	if err := p.folder("."); err != nil {
		return fmt.Errorf("read the target: %w", err)
	}
	return p.out.Close()
}

type packer struct {
	root *os.Root
	out  *tar.Writer
	tally
}

func (p *packer) folder(dir string) error {
	entries, err := tree.List(p.root, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := p.entry(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) entry(name string) error {
	info, err := p.root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: filepath.ToSlash(name), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = p.root.Readlink(name)
		if err != nil {
			return err
		}
	default:
		return nil
	}
	if err := p.add(header.Size); err != nil {
		return err
	}
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	if info.IsDir() {
		return p.folder(name)
	} else if header.Size == 0 {
		return nil
	}
	file, err := tree.Open(p.root, name)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(p.out, file, header.Size); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Unpack fills the empty folder dir from an archive that it does not trust.
func Unpack(dir string, r io.Reader) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var size tally
	var folders []*tar.Header
	for in := tar.NewReader(r); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = size.add(header.Size)
		}
		if err == nil {
			err = create(root, header, in)
		}
		if err != nil {
			return fmt.Errorf("unpack the target: %w", err)
		}
		if header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
		}
	}
	// Last, and from the inside out, since a folder may be read-only.
	for _, header := range slices.Backward(folders) {
		if err := finish(root, header, 0o500); err != nil {
			return fmt.Errorf("unpack the target: %w", err)
		}
	}
	return nil
}

func create(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	case tar.TypeReg:
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), finish(root, header, 0o400))
	}
	return fmt.Errorf("%q is not a file, a folder or a link", header.Name)
}

// finish sets the mode and time. The worker keeps the bits that it needs to
// copy the entry, which the sender may have read through other bits.
func finish(root *os.Root, header *tar.Header, needed fs.FileMode) error {
	return errors.Join(root.Chmod(header.Name, fs.FileMode(header.Mode).Perm()|needed), root.Chtimes(header.Name, time.Time{}, header.ModTime))
}
