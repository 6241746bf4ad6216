//go:build linux || darwin

package darwin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// system is all that a run needs of macOS.
type system struct {
	// launchers are the absolute paths at which sandbox-exec may be.
	launchers []string
	processes func() ([]process, error)
	// environment returns what this process can read of another's variables.
	environment func(pid int) []byte
}

// serve plays the part that the arguments ask for, if any, and then exits.
func (s system) serve() {
	if len(os.Args) != 2 || os.Args[1] != keeperArg && os.Args[1] != childArg {
		return
	}
	// Anyone can choose a program's arguments, so one with more rights than its starter takes no orders.
	err := errors.New("this program is set-user-ID or set-group-ID")
	if os.Getuid() == os.Geteuid() && os.Getgid() == os.Getegid() {
		if os.Args[1] == keeperArg {
			err = s.keep()
		} else {
			err = s.enter()
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err) // The supervisor quotes it.
		os.Exit(125)
	}
	os.Exit(0)
}

func (s system) launcher() (string, error) {
	for _, path := range s.launchers {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("it is at none of %q", s.launchers)
}

// image is an executable file as it was when first looked at.
type image struct {
	path string
	info os.FileInfo
}

// ownImage is found before any command has run, as one could later turn a link on the way to it.
var ownImage = sync.OnceValues(func() (image, error) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(build.Settings, isLibrary) {
		return image{}, errors.New("confine cannot run inside a C library or a plugin")
	}
	path, err := os.Executable()
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return image{}, err
	}
	info, err := os.Stat(path)
	return image{path, info}, err
})

func isLibrary(s debug.BuildSetting) bool {
	return s.Key == "-buildmode" && slices.Contains([]string{"c-archive", "c-shared", "plugin"}, s.Value)
}

// unchanged guards the start of the keeper, which macOS can name only by its path.
func (i image) unchanged() error {
	now, err := os.Stat(i.path)
	if err != nil || !os.SameFile(i.info, now) || !now.ModTime().Equal(i.info.ModTime()) {
		return fmt.Errorf("%q has changed since this program's first run", i.path)
	}
	return nil
}
