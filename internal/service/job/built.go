package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/confine/confine/internal/tree"
)

// This process copies what the build leaves, outside any run's limits.
const (
	maxBuiltBytes = 1 << 30
	maxBuiltNames = 100_000
	maxBuiltPath  = 2048
)

// errBuilt marks a fault of the submission, and not of the host.
var errBuilt = errors.New("the build left")

// allowance is what a built root may still hold.
type allowance struct{ bytes, names int64 }

// checkBuilt refuses a root that cannot be copied within the limits.
func checkBuilt(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return (&allowance{maxBuiltBytes, maxBuiltNames}).folder(ctx, root, ".")
}

// folder reads dir in pieces, as it may hold any number of names.
func (a *allowance) folder(ctx context.Context, dir *os.Root, prefix string) error {
	const piece = 64
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()
	for ctx.Err() == nil {
		names, err := file.Readdirnames(piece)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			name = path.Join(prefix, name)
			if err := a.entry(ctx, dir, name); errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("%w %.100q, whose mode keeps the server from reading it", errBuilt, name)
			} else if err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (a *allowance) entry(ctx context.Context, parent *os.Root, name string) error {
	info, err := parent.Lstat(path.Base(name))
	if err != nil {
		return err
	}
	// Each hard link counts, as each becomes a file of its own.
	a.bytes, a.names = a.bytes-info.Size(), a.names-1
	switch {
	case a.bytes < 0 || a.names < 0:
		return fmt.Errorf("%w more than the limit of %d GiB or %d files", errBuilt, maxBuiltBytes>>30, maxBuiltNames)
	case len(name) > maxBuiltPath:
		return fmt.Errorf("%w a path longer than the limit of %d bytes", errBuilt, maxBuiltPath)
	case info.IsDir():
		dir, err := parent.OpenRoot(info.Name())
		if err != nil {
			return err
		}
		defer dir.Close()
		return a.folder(ctx, dir, name)
	case info.Mode().IsRegular():
		file, err := tree.Open(parent, info.Name())
		if err != nil {
			return err
		}
		return file.Close()
	}
	return nil
}

// copyBuilt makes root anew. A copy that was only mended would carry a case's
// signals to the next in its access and change times, and in its folders' sizes.
func copyBuilt(ctx context.Context, root, built string) error {
	if err := os.Mkdir(root, 0o700); err != nil {
		return err
	}
	if err := tree.Copy(ctx, root, built); err != nil {
		return err
	}
	return tree.Unlock(root)
}
