// Package toolchain finds the compilers, package caches and settings that the
// caller has, so that a run whose HOME is elsewhere can use them. It starts no
// program and passes on no credential.
package toolchain

import (
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/text"
	"github.com/confine/confine/internal/tree"
)

// Name names a toolchain, and the preset for it.
type Name string

// The toolchains.
const (
	Git    Name = "git"
	Go     Name = "go"
	Java   Name = "java"
	Node   Name = "node"
	Python Name = "python"
	Rust   Name = "rust"
)

// Site is the setting of one run.
type Site struct {
	// Home is the caller's home folder, and may be empty.
	Home string
	// Root is the run's root with links resolved, and may be empty.
	Root string
	// Cache is the toolchain's cache for this project, and may be empty.
	Cache string
	// Offline reports that the run has no network.
	Offline bool
	// Paths checks every path before it is read or offered as a grant.
	Paths *resolve.Derived
}

// Kit is what was found of one toolchain.
type Kit struct {
	// Values fills the preset's placeholders. What is missing is empty.
	Values map[string]string
	// Bin lists the folders that the run's PATH needs. It may hold empty strings.
	Bin []string
	// HomeFiles holds configuration for the scratch folder.
	HomeFiles map[string]string
	// Seed, if set, links what the caller has already downloaded into the
	// project's cache. What it cannot link is only a cache miss.
	Seed func(cache *os.Root)
}

// Find looks for one toolchain.
func Find(name Name, site Site) Kit {
	switch name {
	case Git:
		return site.git()
	case Go:
		return site.golang()
	case Java:
		return site.java()
	case Node:
		return site.node()
	case Python:
		return site.python()
	case Rust:
		return site.rust()
	}
	return Kit{}
}

// Within reports whether path is dir or lies in it, by name alone.
func Within(path, dir string) bool {
	return dir != "" && tree.Contains(dir, path)
}

// home returns a path under the caller's home, or nothing if there is no home.
func (s Site) home(name string) string { return join(s.Home, name) }

func join(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.FromSlash(name))
}

// existing returns path if it exists and an earlier run cannot have chosen
// where it leads. What is found here becomes a grant, so nothing in the root counts.
func (s Site) existing(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	path = filepath.Clean(path)
	real, err := filepath.EvalSymlinks(path)
	if err != nil || Within(real, s.Root) || !s.Paths.Grantable(path) {
		return ""
	}
	return path
}

// program returns the folder that holds name: the first on the caller's PATH,
// or else the first of the usual places.
func (s Site) program(name string, usual ...string) string {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), usual...) {
		path := join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && s.existing(path) != "" {
			return dir
		}
	}
	return ""
}

// install returns the folder that the program in bin was installed into. It is
// empty for a prefix that is shared with much else, such as the home folder, and
// for a program that a run could have put there.
func (s Site) install(bin, name string) string {
	real, err := filepath.EvalSymlinks(join(bin, name))
	if bin == "" || err != nil || filepath.Base(filepath.Dir(real)) != "bin" || !s.Paths.Unchanged(join(bin, name)) {
		return ""
	}
	prefix := filepath.Dir(filepath.Dir(real))
	shared, _ := filepath.EvalSymlinks(s.Home) // Without a home there is nothing to compare.
	if prefix == "/" || prefix == "/usr" || Within(shared, prefix) || prefix == join(shared, ".local") {
		return ""
	}
	return prefix
}

// maxConfig is far more than any configuration file holds.
const maxConfig = 1 << 20

// readConfig returns the text of a regular file that no run can have written, or
// nothing. The text may hold credentials, so only chosen settings are passed on.
func (s Site) readConfig(path string) string {
	if !filepath.IsAbs(path) || !s.Paths.Configures(path) {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	return readRegular(file, maxConfig)
}

// readPublic is readConfig for a file that is copied whole.
func (s Site) readPublic(path string) string {
	if !s.Paths.Unchanged(path) {
		return ""
	}
	return s.readConfig(path)
}

// readProjectFile is readConfig for a file in the root, whose links may lead anywhere.
func (s Site) readProjectFile(name string, limit int64) string {
	root, err := os.OpenRoot(s.Root)
	if err != nil {
		return ""
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	return readRegular(file, limit)
}

func readRegular(file *os.File, limit int64) string {
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return ""
	}
	return string(text.Decode(data))
}

// assignments reads the lines of text that have the form "key = value".
func assignments(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, "="); ok {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}

// publicURL returns address without the parts that commonly hold a password or token.
func publicURL(address string) string {
	parsed, err := url.Parse(strings.Trim(address, `"' `))
	if err != nil || parsed.Scheme == "" || parsed.Opaque != "" {
		return ""
	}
	parsed.User, parsed.RawQuery, parsed.Fragment = nil, "", ""
	return parsed.String()
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()
}

// inUserDir returns name within one of the folders that package os knows.
func inUserDir(userDir func() (string, error), name string) string {
	dir, _ := userDir() // An unknown folder is empty, and so is the result.
	return join(dir, name)
}
