package replica

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/tree"
)

// record describes a file or folder of a clean copy. It rests on the change
// time, which the kernel moves at every change to an inode and no run can set.
// Notifications would not do: they miss a write through a link made elsewhere.
type record struct {
	name string
	stamp
	// digest is set for a file whose change time could miss a mapped write.
	digest string

	// The rest is for folders, which are mended in place.
	modified   time.Time
	attributes string
	entries    []*record
}

type stamp struct {
	inode   uint64
	mode    uint32
	changed unix.Timespec
}

func stampOf(stat *unix.Stat_t) stamp { return stamp{stat.Ino, stat.Mode, stat.Ctim} }

func (s stamp) kind() uint32 { return s.mode & unix.S_IFMT }

func (c *Copy) record(ctx context.Context) (*record, error) {
	parent, err := openFolder(filepath.Dir(c.path))
	if err != nil {
		return nil, err
	}
	defer parent.close()
	top, err := c.describe(ctx, parent, filepath.Base(c.path))
	if err := errors.Join(err, awaitTick(c.store.dir)); err != nil {
		return nil, err
	}
	return top, nil
}

func (c *Copy) describe(ctx context.Context, parent folder, name string) (*record, error) {
	var stat unix.Stat_t
	err := parent.stat(name, &stat)
	if err != nil {
		return nil, err
	}
	r := &record{name: name, stamp: stampOf(&stat), modified: time.Unix(stat.Mtim.Unix())}
	if r.kind() == unix.S_IFREG && !c.store.seesMappedWrites() {
		r.digest, err = tree.Digest(parent.root, name)
	}
	if r.kind() != unix.S_IFDIR {
		return r, err
	}
	dir, err := parent.open(name)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	names, err := dir.names(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		entry, err := c.describe(ctx, dir, name)
		if err != nil {
			return nil, err
		}
		r.entries = append(r.entries, entry)
	}
	r.attributes, err = dir.attributes()
	return r, err
}

// mend undoes what runs have done to the copy. After an error it is of no use.
func (c *Copy) mend(ctx context.Context) error {
	top, err := openFolder(c.path)
	if err != nil {
		return err
	}
	defer top.close()
	if err := c.mendFolder(ctx, top, ".", c.clean); err != nil {
		return err
	}
	return awaitTick(c.store.dir)
}

// mendFolder mends dir, whose path in the copy is name.
func (c *Copy) mendFolder(ctx context.Context, dir folder, name string, clean *record) error {
	var stat unix.Stat_t
	if err := errors.Join(ctx.Err(), dir.stat(".", &stat)); err != nil {
		return err
	}
	touched := stampOf(&stat) != clean.stamp
	if touched {
		if err := clean.removeAdditions(ctx, dir); err != nil {
			return err
		}
	}
	for i, entry := range clean.entries {
		if c.keep(ctx, dir, name, entry) {
			continue
		}
		restored, err := c.restore(ctx, dir, name, entry.name)
		if err != nil {
			return err
		}
		clean.entries[i], touched = restored, true
	}
	if !touched {
		return nil
	}
	err := errors.Join(dir.root.Chtimes(".", time.Now(), clean.modified), dir.stat(".", &stat))
	clean.stamp = stampOf(&stat)
	return err
}

// removeAdditions fails if the folder itself has gained what cannot be taken off it.
func (r *record) removeAdditions(ctx context.Context, dir folder) error {
	if attributes, err := dir.attributes(); err != nil || attributes != r.attributes {
		return errors.Join(err, errors.New("the folder's attributes have changed"))
	}
	if err := unix.Fchmod(dir.fd, r.mode&^unix.S_IFMT); err != nil {
		return err
	}
	names, err := dir.names(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, known := slices.BinarySearchFunc(r.entries, name, func(e *record, name string) int { return strings.Compare(e.name, name) }); known {
			continue
		}
		if err := dir.remove(name); err != nil {
			return err
		}
	}
	return nil
}

// keep reports whether an entry is unchanged, or is a folder and has been mended.
func (c *Copy) keep(ctx context.Context, parent folder, parentName string, clean *record) bool {
	var stat unix.Stat_t
	switch {
	case parent.stat(clean.name, &stat) != nil, stampOf(&stat).kind() != clean.kind():
		return false
	case clean.kind() == unix.S_IFDIR:
		dir, err := parent.open(clean.name)
		if err != nil {
			return false
		}
		defer dir.close()
		return c.mendFolder(ctx, dir, filepath.Join(parentName, clean.name), clean) == nil
	case stampOf(&stat) != clean.stamp:
		return false
	case clean.digest != "":
		digest, err := tree.Digest(parent.root, clean.name)
		return err == nil && digest == clean.digest
	}
	return true
}

// restore copies one entry from the source again.
func (c *Copy) restore(ctx context.Context, parent folder, parentName, name string) (*record, error) {
	if err := parent.remove(name); err != nil {
		return nil, err
	}
	if err := tree.CopyEntry(ctx, c.path, c.store.source, filepath.Join(parentName, name), c.store.hollowIn(c.path)...); err != nil {
		return nil, err
	}
	if err := tree.Unlock(filepath.Join(parent.root.Name(), name)); err != nil {
		return nil, err
	}
	return c.describe(ctx, parent, name)
}
