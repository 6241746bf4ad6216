// Package workdir gives each job a fresh folder that no other job can read.
//
// A job cannot hide the folder that holds all the roots, since its own lies
// there, nor list the other roots, since more appear while it runs. So the
// places are the leaves of a binary tree of folders, and a job hides the branch
// that it does not take at each level. One tree serves every process of a user.
package workdir

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/confine/confine/internal/core/filelock"
	"github.com/confine/confine/internal/tree"
)

const depth = 8

// Places is the most jobs that one user runs at once on one machine.
const Places = 1 << depth

// Dir is the tree of one user.
type Dir struct {
	path string
	// secrets are absolute, and private holds the same paths resolved.
	secrets, private []string
}

// Open makes or joins the user's tree in parent, and removes what dead
// processes left in it. The files and folders in secrets are hidden from the
// jobs of every process that shares the tree, for as long as they exist.
func Open(parent string, secrets ...string) (*Dir, error) {
	parent, err := tree.Resolve(parent)
	if err != nil {
		return nil, fmt.Errorf("find the temporary folder: %w", err)
	}
	// The 1 is the version of the layout.
	d := &Dir{path: filepath.Join(parent, "confined-1-"+strconv.Itoa(os.Getuid()))}
	for _, secret := range secrets {
		// The name is kept, not where it leads now: a rotated secret is often a link that moves.
		name, absErr := filepath.Abs(secret)
		resolved, err := tree.Resolve(secret)
		if err := errors.Join(absErr, err); err != nil {
			return nil, err
		}
		if tree.Contains(resolved, d.path) {
			return nil, fmt.Errorf("%q is hidden from jobs but holds their folders: choose another, or set TMPDIR", secret)
		}
		if !slices.ContainsFunc(d.private, func(dir string) bool { return tree.Contains(dir, resolved) }) {
			d.secrets, d.private = append(d.secrets, name), append(d.private, resolved)
		}
	}
	if err := d.Refresh(); err != nil {
		return nil, err
	}
	for n := range Places {
		if _, err := os.Lstat(d.layout(n).Path); err != nil {
			continue
		}
		// A place that cannot be emptied is passed over by Take as well.
		if place, _ := d.try(n); place != nil {
			_ = place.Release()
		}
	}
	return d, nil
}

// Private lists what no job may be granted: the tree and this process's secrets.
func (d *Dir) Private() []string { return append([]string{d.path}, d.private...) }

func (d *Dir) state(name ...string) string {
	return filepath.Join(d.path, "state", filepath.Join(name...))
}

// Refresh makes the tree and records this process's secrets in it. Take repeats
// it, because a cleaner of temporary files may have removed the tree, and another
// user may then have taken its name. A secret that did not exist yet may have
// been forgotten, so a process that takes no place calls it after making one.
func (d *Dir) Refresh() error {
	if err := os.Mkdir(d.path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("make the work folder: %w", err)
	}
	if info, err := os.Lstat(d.path); err != nil || !info.IsDir() || !mineAlone(info) {
		return fmt.Errorf("the work folder %q is not this user's alone: remove it, or set TMPDIR", d.path)
	}
	if err := os.MkdirAll(d.state("secrets"), 0o700); err != nil {
		return fmt.Errorf("make the work folder: %w", err)
	}
	for _, secret := range d.secrets {
		if err := d.note(secret); err != nil {
			return fmt.Errorf("record %q as hidden: %w", secret, err)
		}
	}
	return nil
}

func (d *Dir) note(secret string) error {
	name := d.state("secrets", fmt.Sprintf("%x", sha256.Sum256([]byte(secret))))
	if _, err := os.Lstat(name); err == nil {
		return nil
	}
	temp := d.state(rand.Text())
	if err := os.WriteFile(temp, []byte(secret), 0o600); err != nil {
		return err
	}
	return os.Rename(temp, name)
}

// noted returns the secrets of every process, and forgets those that are gone.
func (d *Dir) noted() ([]string, error) {
	notes, err := os.ReadDir(d.state("secrets"))
	var paths []string
	for _, note := range notes {
		name := d.state("secrets", note.Name())
		path, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if _, err := os.Stat(string(path)); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(name) // It is tried again for the next job.
			continue
		}
		paths = append(paths, string(path))
	}
	return paths, err
}

// Place is the folder of one job.
type Place struct {
	// Path is empty when it is handed out.
	Path string
	// Hide covers every other place, present or future, and every secret.
	Hide []string

	lock *os.File
}

// Take returns a free place, and waits if there is none.
func (d *Dir) Take(ctx context.Context) (*Place, error) {
	for {
		if err := d.Refresh(); err != nil {
			return nil, err
		}
		secrets, err := d.noted()
		if err != nil {
			return nil, fmt.Errorf("list the paths to hide: %w", err)
		}
		var failure error
		for n := range Places {
			place, err := d.try(n)
			if place != nil {
				place.Hide = append(place.Hide, secrets...)
				return place, nil
			} else if err != nil {
				failure = err
			}
		}
		if failure != nil {
			return nil, fmt.Errorf("make a folder for the job: %w", failure)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (d *Dir) layout(n int) *Place {
	place := &Place{Path: d.path, Hide: []string{d.state()}}
	for level := depth - 1; level >= 0; level-- {
		turn := n >> level & 1
		place.Hide = append(place.Hide, filepath.Join(place.Path, strconv.Itoa(1-turn)))
		place.Path = filepath.Join(place.Path, strconv.Itoa(turn))
	}
	// The leaf itself is never removed, as that would undo the mounts that hide it.
	place.Path = filepath.Join(place.Path, "job")
	return place
}

// try returns nil if place n is in use.
func (d *Dir) try(n int) (*Place, error) {
	lock, err := filelock.Try(d.state(strconv.Itoa(n)))
	if lock == nil {
		return nil, err
	}
	place := d.layout(n)
	place.lock = lock
	if err := place.create(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return place, nil
}

func (p *Place) create() error {
	// A branch must exist to be hidden.
	for _, branch := range p.Hide {
		if err := os.MkdirAll(branch, 0o700); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(p.Path); err == nil {
		if err := tree.Remove(p.Path); err != nil {
			return err
		}
	}
	return os.MkdirAll(p.Path, 0o700)
}

// Release removes the folder and frees the place.
func (p *Place) Release() error {
	return errors.Join(tree.Remove(p.Path), p.lock.Close())
}
