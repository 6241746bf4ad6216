package toolchain

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

func (s Site) golang(kit *Kit) {
	saved := assignments(s.readConfig(cmp.Or(os.Getenv("GOENV"), inUserDir(os.UserConfigDir, "go/env"))))
	setting := func(name string) string { return cmp.Or(os.Getenv(name), saved[name]) }
	gopath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), s.home("go")), string(filepath.ListSeparator))
	modcache := s.existing(cmp.Or(setting("GOMODCACHE"), join(gopath, "pkg/mod")))
	goroot := s.existing(setting("GOROOT"))
	bin := s.program("go", join(goroot, "bin"), "/usr/local/go/bin", s.home(".local/go/bin"))
	proxy := publicProxies(setting("GOPROXY"))

	// These go in a file, so that the run's own variables outrank them.
	var config strings.Builder
	keep := func(name, value string) {
		if value != "" {
			config.WriteString(name + "=" + value + "\n")
		}
	}
	for _, name := range []string{"GOTOOLCHAIN", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"} {
		keep(name, setting(name))
	}
	for _, name := range []string{"GOFLAGS", "GOEXPERIMENT", "CGO_ENABLED"} {
		keep(name, saved[name])
	}
	keep("GOPROXY", proxy)
	dir := ".config/go/"
	if runtime.GOOS == "darwin" {
		dir = "Library/Application Support/go/"
	}
	kit.Values = map[string]string{"modcache": modcache, "goroot": goroot, "install": cmp.Or(goroot, s.install(bin, "go"))}
	kit.Bin = []string{bin}
	// In a new home, Go would start its daily telemetry process on every run.
	kit.HomeFiles = map[string]string{dir + "env": config.String(), dir + "telemetry/mode": "off\n"}
	if modcache == "" {
		return
	}
	staysOffline := s.Offline && !s.MayGoOnline
	if staysOffline {
		// Private modules bypass every proxy. Without a network no name can leak to a public one.
		kit.Values["noproxy"] = "none"
	}
	if s.Cache == "" {
		if staysOffline {
			// Nothing fetched could be stored, and Go would still ask for the date of each module.
			kit.Values["proxy"] = "off"
		}
		return
	}
	downloads := join(modcache, "cache/download")
	proxy = cmp.Or(proxy, s.defaultProxies(kit.Values["install"]))
	if proxy != "" || staysOffline {
		// A module cache is laid out as a proxy, so the project's own fills from it first.
		kit.Values["proxy"] = fileURL(downloads) + "," + cmp.Or(proxy, "off")
	}
	if s.Offline {
		kit.Seed = func(cache *os.Root) { s.describeModules(cache, downloads) }
	}
}

// defaultProxies returns the GOPROXY that the toolchain in goroot was shipped with.
func (s Site) defaultProxies(goroot string) string {
	return publicProxies(assignments(s.readConfig(join(goroot, "go.env")))["GOPROXY"])
}

// describeModules writes the .info file of each required module that the caller
// has without one, as "go mod tidy" leaves it. Go builds without the file, but
// first asks the next proxy for it, which would make the run blocked.
func (s Site) describeModules(cache *os.Root, downloads string) {
	for line := range strings.Lines(s.readProjectFile("go.mod", maxConfig)) {
		words := strings.Fields(strings.TrimPrefix(strings.TrimSpace(line), "require "))
		if len(words) < 2 {
			continue
		}
		name := foldCase(words[0] + "/@v/" + words[1])
		if !filepath.IsLocal(name) {
			continue
		}
		_, noInfo := os.Stat(join(downloads, name+".info"))
		if _, noZip := os.Stat(join(downloads, name+".zip")); noInfo != nil && noZip == nil {
			create(cache, filepath.Join("mod/cache/download", name+".info"), fmt.Sprintf(`{"Version":%q}`, words[1]))
		}
	}
}

// foldCase spells a module's path or version as a module cache does: A is !a.
func foldCase(name string) string {
	var out strings.Builder
	for _, r := range name {
		if 'A' <= r && r <= 'Z' {
			out.WriteByte('!')
			r += 'a' - 'A'
		}
		out.WriteRune(r)
	}
	return out.String()
}

// publicProxies returns a GOPROXY list without credentials.
func publicProxies(list string) string {
	var kept []string
	for _, proxy := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '|' }) {
		if proxy != "direct" && proxy != "off" {
			if !strings.Contains(proxy, "://") {
				proxy = "https://" + proxy
			}
			proxy = publicURL(proxy)
		}
		if proxy != "" {
			kept = append(kept, proxy)
		}
	}
	return strings.Join(kept, ",")
}
