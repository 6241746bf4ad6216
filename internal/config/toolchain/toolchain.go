// Package toolchain finds the compilers, package caches and settings that the
// caller has, so that a run whose HOME is elsewhere can use them. It starts no
// program, and passes on no credential but a coding agent's key, as a secret.
package toolchain

import (
	"cmp"
	"io"
	"maps"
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
	// Offline reports that the run starts with no network, and MayGoOnline that it can be granted some later.
	Offline, MayGoOnline bool
	// Paths checks every path before it is read or offered as a grant.
	Paths *resolve.Derived
	// Read, Write and Hide hold the absolute paths that the caller grants and hides by name.
	Read, Write, Hide []string
	// Variables holds what the caller sets in the run, and Secrets the names of its secrets.
	Variables map[string]string
	Secrets   []string
	// OpenNetwork reports that the run has the host's whole network.
	OpenNetwork bool
	// Memo is shared by the kits of one run.
	Memo *Memo
}

// Memo holds what is found once for all toolchains.
type Memo struct {
	authorities map[string]string // the caller's path to the run's
	files       map[string]string // for the scratch folder
	reopened    map[string]string
}

// NewMemo returns an empty Memo.
func NewMemo() *Memo {
	return &Memo{authorities: map[string]string{}, files: map[string]string{}}
}

// Kit is what was found of one toolchain.
type Kit struct {
	// Values fills the preset's placeholders. What is missing is empty.
	Values map[string]string
	// Bin lists the folders that the run's PATH needs. It may hold empty strings.
	Bin []string
	// HomeFiles holds configuration for the scratch folder.
	HomeFiles map[string]string
	// Read lists paths to grant, which may lie in a credential store.
	Read []string
	// Hide, Tolerate and Secrets hold values for the settings of those names.
	Hide, Tolerate, Secrets []string
	// Env holds variables that the preset's file does not name.
	Env map[string]string
	// Options holds words to add to variables that list options.
	Options map[string][]string
	// Warnings says what was left out that the toolchain may need.
	Warnings []string
	// Err, if set, refuses the run.
	Err error
	// Seed, if set, links what the caller has already downloaded into the
	// project's cache. What it cannot link is only a cache miss.
	Seed func(cache *os.Root)
}

// set gives a variable its value, unless that is empty.
func (k *Kit) set(name, value string) {
	if value != "" {
		k.Env[name] = value
	}
}

func (k *Kit) addOption(name, option string) { k.Options[name] = append(k.Options[name], option) }

// Find looks for one toolchain.
func Find(name Name, site Site) Kit {
	kit := Kit{Values: map[string]string{}, HomeFiles: map[string]string{}, Env: map[string]string{}, Options: map[string][]string{}}
	switch name {
	case Git:
		site.git(&kit)
	case Go:
		site.golang(&kit)
	case Java:
		site.java(&kit)
	case Node:
		site.node(&kit)
	case Python:
		site.python(&kit)
	case Rust:
		site.rust(&kit)
	case ClaudeCode, Codex, GeminiCLI:
		site.agent(agents[name], &kit)
	}
	site.addTrust(&kit) // The caller's variables outrank the caller's files.
	maps.Copy(kit.HomeFiles, site.Memo.files)
	for name, path := range site.reopened() {
		kit.HomeFiles[name] = tree.LinkTo(path)
	}
	return kit
}

// Within reports whether path is dir or lies in it, by name alone.
func Within(path, dir string) bool {
	return dir != "" && tree.Contains(dir, path)
}

// home returns a path under the caller's home, or nothing if there is no home.
func (s Site) home(name string) string { return join(s.Home, name) }

// configHome returns the caller's ~/.config, wherever that is.
func (s Site) configHome() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), s.home(".config")) }

// expandHome completes a path from one of the caller's files, as ~ and $HOME mean another folder in the run.
func (s Site) expandHome(path string) string {
	for _, home := range []string{"~/", "$HOME/", "${HOME}/"} {
		if rest, ok := strings.CutPrefix(path, home); ok {
			return s.home(rest)
		}
	}
	// A variable that holds a path is taken to be no secret.
	if name, rest, ok := strings.Cut(path, "}"); ok && strings.HasPrefix(name, "${") && filepath.IsAbs(os.Getenv(name[2:])) {
		return os.Getenv(name[2:]) + rest
	}
	return path
}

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
	if prefix == "/" || prefix == "/usr" || Within(shared, prefix) || s.isDotLocal(prefix) {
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
	return readText(path, maxConfig)
}

func readText(path string, limit int64) string { return string(text.Decode(readBytes(path, limit))) }

func readBytes(path string, limit int64) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return readRegular(file, limit)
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
	return string(text.Decode(readRegular(file, limit)))
}

func readRegular(file *os.File, limit int64) []byte {
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return nil
	}
	return data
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
