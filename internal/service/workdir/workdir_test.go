//go:build unix

package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/tree"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEachPlaceHidesAllButItself(t *testing.T) {
	d := &Dir{path: "/w"}
	for a := range Places {
		hide := d.layout(a).Hide
		for b := range Places {
			path := d.layout(b).Path
			if hidden := slices.ContainsFunc(hide, func(dir string) bool { return tree.Contains(dir, path) }); hidden != (a != b) {
				t.Fatalf("place %d hides place %d: %v", a, b, hidden)
			}
		}
	}
}

func TestWhatADeadProcessLeftIsRemoved(t *testing.T) {
	parent := t.TempDir()
	d := must(Open(parent))
	live, dead := must(d.Take(t.Context())), must(d.Take(t.Context()))
	for _, next := range []func(){
		func() { must(Open(parent)) },
		func() { dead = must(d.Take(t.Context())) },
	} {
		litter := filepath.Join(dead.Path, "litter")
		if err := os.MkdirAll(litter, 0o700); err != nil {
			t.Fatal(err)
		}
		_ = dead.lock.Close() // The second time, it is closed already.
		next()
		if _, err := os.Lstat(litter); err == nil {
			t.Error("the litter stays")
		}
		must(os.Lstat(live.Path))
	}
}

func TestSecretsAreSharedWhileTheyExist(t *testing.T) {
	parent, secret := t.TempDir(), t.TempDir()
	must(Open(parent, secret))
	other := must(Open(parent))
	for _, want := range []bool{true, false} {
		if place := must(other.Take(t.Context())); slices.Contains(place.Hide, secret) != want {
			t.Errorf("hides %v", place.Hide)
		}
		_ = os.Remove(secret) // The second time, it is gone.
	}
}

func TestFolderThatOthersControlIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"open": func(path string) error { return os.Chmod(path, 0o777) },
		"link": func(path string) error {
			return errors.Join(os.Rename(path, path+"-real"), os.Symlink(path+"-real", path))
		},
		"owner": func(path string) error { return os.Chown(path, testenv.User, testenv.User) },
	} {
		t.Run(name, func(t *testing.T) {
			if name == "owner" && os.Getuid() != 0 {
				testenv.Skip(t, "only root can give a folder away")
			}
			d := must(Open(t.TempDir()))
			if err := spoil(d.path); err != nil {
				t.Fatal(err)
			}
			if _, err := d.Take(t.Context()); err == nil {
				t.Error("it was used")
			}
		})
	}
}
