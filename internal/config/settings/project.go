package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/confine/confine/internal/config/toolchain"
	"github.com/confine/confine/internal/core/environ"
	"github.com/confine/confine/internal/core/resolve"
)

const projectOrigin = "project mode"

// enterProject makes dir, or the working folder, the root, with the caller's
// PATH, name, terminal, time zone and locale, and every toolchain without a cache.
func (r *Resolved) enterProject(dir string, site *toolchain.Site) error {
	root, err := filepath.Abs(dir)
	if err != nil {
		return fmt.Errorf("project mode: find the current folder: %w", err)
	}
	site.Root = RealPath(root)
	if HoldsHome(site.Root) {
		return fmt.Errorf("project mode: %q is the home folder or above it: run from a project's folder, or name one with --root", root)
	}
	list := []Setting{
		{Root, root, projectOrigin},
		{Scratch, "true", projectOrigin},
		{Timeout, "none", projectOrigin},
		{MaxFileSize, "none", projectOrigin},
		{Env, "TMUX_TMPDIR=" + environ.FromScratch, projectOrigin},
		// No run can give a file away, so the programs that try by default are told not to.
		{Env, "FAKEROOTDONTTRYCHOWN=1", projectOrigin},
	}
	if os.Geteuid() == 0 {
		list = append(list, Setting{Env, "TAR_OPTIONS=--no-same-owner", projectOrigin})
	}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		meaningful := value != "" || name == "TZ" // An empty TZ means UTC.
		if meaningful && (describesCaller(name) || isLocale(name)) {
			list = append(list, Setting{Env, pair, projectOrigin})
		}
	}
	if err := r.apply(list); err != nil {
		return err
	}
	for _, name := range Choices(Preset) {
		if toolchain.Name(name).IsAgent() {
			continue
		}
		kit := toolchain.Find(toolchain.Name(name), *site)
		if err := r.addKit(name, kit, *site, projectOrigin+" ("+name+")"); err != nil {
			return err
		}
	}
	return nil
}

func describesCaller(name string) bool {
	switch name {
	case "PATH", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "TZ", "TZDIR":
		return true
	}
	return false
}

// isLocale names the categories one by one, because ssh forwards every LC_*
// variable and people carry other things in them.
func isLocale(name string) bool {
	switch name {
	case "LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
		"LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME":
		return true
	}
	return false
}

// HoldsHome reports whether the absolute path is the top folder, or is or
// holds $HOME or the account's home.
func HoldsHome(path string) bool {
	path = RealPath(path)
	for _, home := range []string{callerHome(), resolve.AccountHome()} {
		if home != "" && toolchain.Within(RealPath(home), path) {
			return true
		}
	}
	return path == filepath.Dir(path)
}

func callerHome() string {
	if home, err := os.UserHomeDir(); err == nil && filepath.IsAbs(home) {
		return filepath.Clean(home)
	}
	return resolve.AccountHome()
}

// RealPath resolves the links in as much of an absolute path as exists.
func RealPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(RealPath(parent), filepath.Base(path))
	}
	return path
}
