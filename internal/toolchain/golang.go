package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

func (s Site) golang() Kit {
	saved := assignments(readConfig(cmp.Or(os.Getenv("GOENV"), inUserDir(os.UserConfigDir, "go/env"))))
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
	kit := Kit{
		Values: map[string]string{"modcache": modcache, "goroot": goroot, "install": cmp.Or(goroot, s.install(bin, "go"))},
		Bin:    []string{bin},
		// In a new home, Go would start its daily telemetry process on every run.
		HomeFiles: map[string]string{dir + "env": config.String(), dir + "telemetry/mode": "off\n"},
	}
	if s.Cache != "" && modcache != "" {
		// A module cache is laid out as a proxy, so the project's own fills from it first.
		kit.Values["proxy"] = fileURL(join(modcache, "cache/download")) + "," + cmp.Or(proxy, "https://proxy.golang.org,direct")
		if s.Offline {
			// Private modules bypass every proxy. Without a network no name can leak to a public one.
			kit.Values["noproxy"] = "none"
		}
	}
	return kit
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
