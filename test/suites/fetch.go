//go:build linux

package main

import (
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// An origin puts a suite's files in a new folder and returns their version.
type origin func(w workspace, dir string) string

// fetch downloads and builds a suite, unless an earlier call has, and returns its version.
func (w workspace) fetch(s suite) string {
	install(s.packages)
	dir, stamp := w.path("src", s.name), w.path("src", s.name+".version")
	if version, err := os.ReadFile(stamp); err == nil {
		return string(version)
	}
	log.Printf("%s: fetching and building", s.name)
	check(os.RemoveAll(dir))
	check(os.MkdirAll(w.path("src"), 0o755))
	version := s.origin(w, dir)
	build := exec.Command("sh", "-ec", s.build)
	build.Dir = dir
	output(build)
	check(os.WriteFile(stamp, []byte(version), 0o644))
	return version
}

func install(packages string) {
	names := strings.Fields(packages)
	states, err := exec.Command("dpkg-query", append([]string{"-Wf", "${db:Status-Status}\n"}, names...)...).Output()
	if len(names) == 0 || err == nil && slices.Equal(slices.Compact(strings.Fields(string(states))), []string{"installed"}) {
		return
	}
	output(exec.Command("apt-get", "-qq", "update"))
	cmd := exec.Command("apt-get", append([]string{"-qq", "install", "-y", "--no-upgrade", "--no-install-recommends"}, names...)...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	output(cmd)
}

// debianSource asks the host's own Debian mirrors for a source package, with lists that leave the host's alone.
func debianSource(name string) origin {
	return func(w workspace, dir string) string {
		install("dpkg-dev")
		check(os.MkdirAll(w.path("apt/lists/partial"), 0o755))
		if mirrors() == "" {
			output(exec.Command("apt-get", "-qq", "update"))
		}
		check(os.WriteFile(w.path("apt/sources.list"), []byte(mirrors()+"\n"), 0o644))
		downloads, err := os.MkdirTemp(w.path("apt"), name)
		check(err)
		defer os.RemoveAll(downloads)
		script := exec.Command("sh", "-ec", `name=$1 dir=$2; shift 2
			apt-get "$@" update >&2
			apt-get "$@" source --download-only --only-source "$name" >&2
			dpkg-source -x ./*.dsc "$dir" >&2
			dpkg-parsechangelog -l "$dir/debian/changelog" -S Version`,
			"sh", name, dir, "-qq", "-o", "Dir::Etc::SourceList="+w.path("apt/sources.list"), "-o", "Dir::Etc::SourceParts=-",
			"-o", "Dir::State::Lists="+w.path("apt/lists"), "-o", "Dir::Cache="+w.path("apt"))
		script.Dir = downloads
		return upstream(output(script))
	}
}

func mirrors() string {
	return output(exec.Command("apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)",
		"Created-By: Packages", "Origin: Debian", "Component: main"))
}

// debianFolder copies a folder that one of the suite's packages installs. Its name may be a pattern.
func debianFolder(name, folder string) origin {
	return func(_ workspace, dir string) string {
		output(exec.Command("sh", "-c", `cp -rL $1 "$2"`, "sh", folder, dir))
		return upstream(output(exec.Command("dpkg-query", "-Wf", "${Version}", name)))
	}
}

// upstream drops what Debian adds to a version.
func upstream(version string) string {
	return regexp.MustCompile(`^\d+:|[-+~].*`).ReplaceAllString(version, "")
}

func goModule(path, version string) origin {
	return func(w workspace, dir string) string {
		download := exec.Command("go", "mod", "download", "-json", path+"@v"+version)
		download.Dir = w.path()
		var module struct{ Dir string }
		check(json.Unmarshal([]byte(output(download)), &module))
		check(os.CopyFS(dir, os.DirFS(module.Dir)))
		return version
	}
}
