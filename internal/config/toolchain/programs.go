package toolchain

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Programs returns the paths that a run must read to start the programs in
// folders, and the variables with which version managers find their own.
func Programs(site Site, folders []string) (read []string, env map[string]string) {
	search := &programSearch{Site: site, seen: map[string]bool{}, read: map[string]bool{}, env: map[string]string{}}
	if site.Home != "" {
		search.realHome, _ = filepath.EvalSymlinks(site.Home) // A home that is missing holds nothing.
	}
	for _, folder := range folders {
		search.addFolder(folder)
	}
	for _, path := range slices.Sorted(maps.Keys(search.read)) {
		if !slices.ContainsFunc(read, func(outer string) bool { return Within(path, outer) }) {
			read = append(read, path)
		}
	}
	return read, search.env
}

type programSearch struct {
	Site
	realHome   string
	seen, read map[string]bool
	env        map[string]string
}

var (
	// systemPrefixes can be read in every scope.
	systemPrefixes = []string{"/usr", "/bin", "/sbin", "/etc", "/opt", "/nix/store", "/System", "/Library"}
	// programFolders hold nothing but programs. Of a folder with another name, only the programs are granted.
	programFolders = []string{"bin", "sbin", "shims", ".bin"}
	// installedParts lie beside a bin. The folder above is not granted, as it may be somebody's project.
	installedParts = []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "opt"}
	// wholeInstalls are the programs that need every part of their installation.
	wholeInstalls = []string{"go", "java", "mvn"}
)

func ofSystem(path string) bool {
	return slices.ContainsFunc(systemPrefixes, func(prefix string) bool { return Within(path, prefix) })
}

// settled returns where path leads, or nothing if a run could have chosen that,
// or what it holds, or if it leads into a credential store.
func (s *programSearch) settled(path string) string {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsAbs(path) || !s.Paths.Unchanged(path) {
		return ""
	}
	return real
}

// shared reports whether a folder holds much besides one installation.
func (s *programSearch) shared(real string) bool {
	return real == filepath.Dir(real) || Within(s.realHome, real) || s.isDotLocal(real)
}

// isDotLocal reports whether real is where ~/.local leads, which is often another disk.
func (s Site) isDotLocal(real string) bool {
	local, err := filepath.EvalSymlinks(s.home(".local"))
	return err == nil && real == local
}

func (s *programSearch) grant(path string) {
	if real := s.settled(path); real != "" && !ofSystem(real) && !s.shared(real) {
		s.read[real] = true
	}
}

// grantPart leaves out a link, which would grant something other than its name says.
func (s *programSearch) grantPart(prefix, name string) {
	if info, err := os.Lstat(join(prefix, name)); err == nil && info.Mode()&os.ModeSymlink == 0 {
		s.grant(join(prefix, name))
	}
}

func (s *programSearch) addFolder(folder string) {
	real := s.settled(folder)
	if real == "" || s.seen[real] {
		return
	}
	s.seen[real] = true
	if slices.Contains(programFolders, filepath.Base(real)) && !ofSystem(real) {
		s.grant(real)
		s.addInstallation(real)
	}
	for _, name := range entries(real) {
		s.addProgram(join(real, name))
	}
}

func (s *programSearch) addInstallation(bin string) {
	prefix := filepath.Dir(bin)
	if s.isDotLocal(prefix) {
		s.grantPart(prefix, "lib")
	}
	if s.shared(prefix) {
		return
	}
	for _, name := range installedParts {
		s.grantPart(prefix, name)
	}
	if filepath.Base(bin) == "shims" { // pyenv, rbenv and their like
		for _, name := range []string{"bin", "versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs"} {
			s.grantPart(prefix, name)
		}
	}
}

func (s *programSearch) addProgram(path string) {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || ofSystem(real) || !isProgram(real) || s.settled(path) == "" {
		return
	}
	if s.seen[real] {
		return
	}
	s.seen[real] = true
	s.grant(real)
	if before, _, found := strings.Cut(real, nodeModules); found {
		s.grant(before + nodeModules)
	} else {
		s.addBinOf(real)
	}
	switch name := filepath.Base(real); {
	case slices.Contains(wholeInstalls, name):
		s.grant(s.install(filepath.Dir(real), name))
	case name == "rustup":
		s.addManager("RUSTUP_HOME", ".rustup")
	case name == "volta-shim":
		s.addManager("VOLTA_HOME", ".volta")
	}
	if interpreter := interpreterOf(real); isProgram(interpreter) {
		s.addBinOf(interpreter) // A virtual environment's is a link, with the libraries beside it.
		s.addProgram(interpreter)
	}
}

func (s *programSearch) addBinOf(program string) {
	if folder := filepath.Dir(program); filepath.Base(folder) == "bin" && !ofSystem(folder) {
		s.addFolder(folder)
	}
}

const nodeModules = "/node_modules/"

// addManager is for a version manager that would look for its versions in the run's HOME.
func (s *programSearch) addManager(variable, usual string) {
	if home := s.settled(cmp.Or(os.Getenv(variable), s.home(usual))); home != "" {
		s.grant(home)
		s.env[variable] = home
	}
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// interpreterOf returns the program that a script's first line names.
func interpreterOf(script string) string {
	const kernelReads = 256
	line, _, _ := strings.Cut(string(readBytes(script, kernelReads)), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	if words := strings.Fields(line); isScript && len(words) > 0 {
		return words[0]
	}
	return ""
}
