// Package scratch makes folders that last for one run. A folder is locked while
// its maker lives, so one that a killed caller left is told apart and removed.
package scratch

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Prefix and eight hexadecimal digits name a folder. The name is short because
// sockets are made in TMPDIR, and a socket's path has at most 107 bytes.
const Prefix = "confine-s"

// formerPrefix and a decimal number name a folder that an earlier release left.
const formerPrefix = "confine-scratch-"

// Folder is a throwaway folder.
type Folder struct {
	Path string
	lock *os.File
	// sweeping ends before Remove returns, so that a short program finishes it.
	sweeping sync.WaitGroup
}

// swept holds each parent that this process has cleared of abandoned folders.
var swept sync.Map

// Make makes a new folder in parent that only the caller can enter. If it can,
// it uses the same name for the same purpose, as build caches are keyed on TMPDIR.
func Make(parent, purpose string) (*Folder, error) {
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, os.Geteuid(), purpose) // A hash never fails.
	number := hash.Sum32()
	for range 16 {
		path := filepath.Join(parent, fmt.Sprintf("%s%08x", Prefix, number))
		number = rand.Uint32()
		if err := os.Mkdir(path, 0o700); errors.Is(err, os.ErrExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		lock, err := claim(path)
		if errors.Is(err, errTaken) {
			continue // Another process's sweep came between the two steps.
		}
		f := &Folder{Path: path, lock: lock}
		if _, done := swept.LoadOrStore(parent, true); !done {
			f.sweeping.Go(func() { sweep(parent) })
		}
		return f, nil // Where locks do not work, no sweep gets one either.
	}
	return nil, errTaken
}

// Remove removes the folder and all that is in it.
func (f *Folder) Remove() error {
	defer f.sweeping.Wait()
	if f.lock != nil {
		defer f.lock.Close()
	}
	if os.Remove(f.Path) == nil {
		return nil
	}
	return RemoveAll(f.Path)
}

var errTaken = errors.New("the folder is in use or gone")

func isOurs(name string) bool {
	if digits, found := strings.CutPrefix(name, formerPrefix); found {
		return digits != "" && strings.Trim(digits, "0123456789") == ""
	}
	digits, found := strings.CutPrefix(name, Prefix)
	return found && len(digits) == 8 && strings.Trim(digits, "0123456789abcdef") == ""
}

func sweep(parent string) {
	const maxNames = 8192
	dir, err := os.Open(parent)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxNames) // What is not listed waits for another sweep.
	for _, name := range names {
		if !isOurs(name) {
			continue
		}
		path := filepath.Join(parent, name)
		if lock, err := claim(path); err == nil {
			_ = RemoveAll(path) // The next sweep tries again.
			lock.Close()
		}
	}
}
