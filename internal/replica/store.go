// Package replica gives many runs a folder of their own that looks like one
// source, without copying the source for each. A run gets either an [Overlay],
// or a [Copy] from which every change of the last run has been removed.
package replica

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/confine/confine/internal/tree"
)

// Store holds what the replicas of one source share. It is safe for concurrent
// use. The source must not change while the store is in use.
type Store struct {
	dir, source string
	hollow      []string

	layerable, seesMappedWrites func() bool

	lowering sync.Mutex
	lower    *lower

	mu   sync.Mutex
	idle []*Copy
}

// NewStore keeps its files in dir, to which no run may write. Replicas must lie
// on the same file system. The paths in hollow, which are relative to the
// resolved folder source, are empty in every replica.
func NewStore(dir, source string, hollow []string) *Store {
	return &Store{
		dir: dir, source: source,
		hollow: slices.DeleteFunc(slices.Clone(hollow), func(name string) bool { return !exists(filepath.Join(source, name)) }),

		layerable:        sync.OnceValue(func() bool { return holdsLayers(dir) }),
		seesMappedWrites: sync.OnceValue(func() bool { return datesMappedWrites(dir) }),
	}
}

// fill copies the source into the new folder dst.
func (s *Store) fill(ctx context.Context, dst string) error {
	if err := os.Mkdir(dst, 0o700); err != nil {
		return err
	}
	if err := tree.Copy(ctx, dst, s.source, s.hollowIn(dst)...); err != nil {
		return err
	}
	return tree.Unlock(dst)
}

func (s *Store) hollowIn(dst string) []string {
	paths := make([]string, len(s.hollow))
	for i, name := range s.hollow {
		paths[i] = filepath.Join(dst, name)
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
