package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
)

// A project's cache is written by the runs that use it, so it is hostile.
// Seeding goes through os.Root, only ever adds names, and never copies: the
// run follows each link under its own rules, and cannot write through one.

// maxLinks bounds the time that seeding adds to a start.
const maxLinks = 50_000

// link makes name in cache lead to target, unless name is taken.
func link(cache *os.Root, name, target string) {
	// A failure here is a cache miss later.
	if err := cache.Symlink(target, name); os.IsNotExist(err) {
		_ = cache.MkdirAll(filepath.Dir(name), 0o700)
		_ = cache.Symlink(target, name)
	}
}

// linkFiles links each file under from into real folders under to, so that the
// run can add files beside them.
func linkFiles(cache *os.Root, to, from string) {
	if from == "" {
		return
	}
	count := 0
	// The walk skips what it cannot read and reports no error.
	_ = fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		count++
		if count > maxLinks {
			return fs.SkipAll
		}
		if err == nil && entry.Type().IsRegular() {
			link(cache, filepath.Join(to, name), filepath.Join(from, name))
		}
		return nil
	})
}

// linkEntries links each entry of from into the folder to.
func linkEntries(cache *os.Root, to, from string) {
	for _, name := range entries(from) {
		link(cache, filepath.Join(to, name), filepath.Join(from, name))
	}
}

// entries lists a folder of the caller's, which may be missing.
func entries(dir string) []string {
	list, _ := os.ReadDir(dir) // A folder that cannot be read has nothing to offer.
	names := make([]string, len(list))
	for i, entry := range list {
		names[i] = entry.Name()
	}
	return names
}

// create writes a file in cache, unless name is taken.
func create(cache *os.Root, name, content string) {
	if cache.MkdirAll(filepath.Dir(name), 0o700) != nil {
		return
	}
	if file, err := cache.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, _ = file.WriteString(content) // A failure here is a cache miss later.
		file.Close()
	}
}
