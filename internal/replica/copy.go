package replica

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/confine/confine/internal/tree"
)

// Copy is a real copy of the source, which serves one user at a time.
type Copy struct {
	store *Store
	path  string
	// clean is the copy as no run has changed it. It is nil if changes cannot be found.
	clean *record
}

// Copy puts a copy at path, which must not exist.
func (s *Store) Copy(ctx context.Context, path string) (*Copy, error) {
	if c := s.takeIdle(); c != nil {
		if c.mend(ctx) == nil && c.move(path) == nil {
			return c, nil
		}
		_ = tree.Remove(c.path) // What stays goes with the store's folder.
	}
	if err := s.fill(ctx, path); err != nil {
		return nil, err
	}
	c := &Copy{store: s, path: path}
	c.clean, _ = c.record(ctx) // Without a record the copy serves once.
	return c, nil
}

func (s *Store) takeIdle() *Copy {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return nil
	}
	c := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return c
}

// Return takes the copy away from its path, for another user. No process of a
// run may be left. A copy that cannot serve again stays for the caller to remove.
func (c *Copy) Return() {
	s := c.store
	if c.clean == nil || c.move(filepath.Join(s.dir, "copy-"+rand.Text())) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, c)
}

func (c *Copy) move(to string) error {
	if err := os.Chmod(c.path, 0o700); err != nil {
		return err
	}
	if err := os.Rename(c.path, to); err != nil {
		return err
	}
	c.path = to
	return nil
}
