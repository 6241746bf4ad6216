package toolchain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// yarnPreload is loaded into each Node process, and changes nothing but Yarn.
// Yarn reads its settings from every folder above the project, and stops at a
// file that it cannot read. No variable of its own makes it skip one.
const yarnPreload = `// confine: Yarn skips these hidden files, and reads their copies in HOME.
const fs = require("fs"), hidden = %s;
const skips = (path) => hidden.includes(path) && /(^|\/)yarn[^/]*$/.test(process.argv[1]);
for (const [api, names] of [[fs, ["existsSync", "exists", "access", "readFileSync", "readFile"]], [fs.promises, ["access", "readFile"]]]) {
  for (const name of names) {
    api[name] = new Proxy(api[name], {
      apply: (call, self, args) => Reflect.apply(call, self, skips(args[0]) ? [__filename + ".absent", ...args.slice(1)] : args),
    });
  }
}
`

// addYarn sets up Yarn 1, which reads .yarnrc, and later ones, which read .yarnrc.yml.
func (s Site) addYarn(kit *Kit) {
	kit.HomeFiles[".yarnrc"] = s.classicYarnConfig()
	for _, name := range []string{"YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"} {
		kit.set(name, publicURL(os.Getenv(name)))
	}

	theirs := yamlSettings(s.readConfig(s.home(".yarnrc.yml")))
	project := yamlSettings(s.readProjectFile(".yarnrc.yml", maxConfig))
	global := cmp.Or(os.Getenv("YARN_GLOBAL_FOLDER"), s.yarnPath(theirs.top("globalFolder")), join(os.Getenv("XDG_DATA_HOME"), "yarn/berry"), s.home(".yarn/berry"))
	kit.Values["yarncache"] = s.existing(join(global, "cache"))

	// The project's .pnp.cjs names archives in the global folder, so that must outlast the scratch one.
	lasting := ""
	if linker := cmp.Or(project.top("nodeLinker"), theirs.top("nodeLinker"), "pnp"); linker == "pnp" && s.Cache == "" {
		lasting = join(s.Root, ".yarn/berry")
	}
	if s.reopened()[".yarnrc.yml"] == "" {
		kit.HomeFiles[".yarnrc.yml"] = s.yarnConfig(theirs, lasting)
	} else {
		kit.set("YARN_ENABLE_TELEMETRY", "0")
		kit.set("YARN_GLOBAL_FOLDER", lasting)
		for key, name := range map[string]string{"httpsCaFilePath": "YARN_HTTPS_CA_FILE_PATH", "caFilePath": "YARN_CA_FILE_PATH"} {
			if project.top(key) == "" {
				kit.set(name, s.authorities(s.yarnPath(theirs.top(key))))
			}
		}
	}
	if hidden := s.hiddenFromYarn(); len(hidden) > 0 {
		list, _ := json.Marshal(hidden) // Strings always encode.
		kit.addOption("NODE_OPTIONS", `--require="`+s.keep("yarn.cjs", fmt.Sprintf(yarnPreload, list))+`"`)
	}
}

// hiddenFromYarn lists the hidden files that Yarn would meet above the project, if Yarn is in use.
func (s Site) hiddenFromYarn() (hidden []string) {
	home, err := filepath.EvalSymlinks(s.Home)
	if err != nil || !Within(s.Root, home) {
		return nil
	}
	inUse := false
	for _, name := range []string{".npmrc", ".yarnrc.yml"} {
		if _, err := os.Stat(join(home, name)); err == nil && s.reopened()[name] == "" {
			hidden = append(hidden, join(home, name), s.home(name))
			inUse = name == ".yarnrc.yml"
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	for dir := s.Root; Within(dir, home) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		_, err := os.Lstat(join(dir, "yarn.lock"))
		inUse = inUse || err == nil
	}
	if !inUse && s.program("yarn") == "" && !strings.Contains(s.readProjectFile("package.json", maxConfig), `"yarn@`) {
		return nil
	}
	return slices.Compact(hidden)
}

func (s Site) yarnConfig(theirs yamlFile, globalFolder string) string {
	out := "enableTelemetry: false\n"
	if s.Offline {
		out += "httpRetry: 0\n"
	}
	if globalFolder != "" {
		out += "globalFolder: " + strconv.Quote(globalFolder) + "\n"
	}
	var open []string
	for _, setting := range theirs {
		keys, value := setting.keys, ""
		if len(keys) != 1 && (len(keys) != 3 || keys[0] != "npmScopes" && keys[0] != "networkSettings") {
			continue
		}
		switch keys[len(keys)-1] {
		case "npmRegistryServer":
			value = publicURL(setting.value)
		case "httpsCaFilePath", "caFilePath":
			value = s.authorities(s.yarnPath(setting.value))
		case "nodeLinker", "enableGlobalCache", "compressionLevel":
			value = setting.value
		}
		if value == "" {
			continue
		}
		for depth, key := range keys[:len(keys)-1] {
			if depth >= len(open) || open[depth] != key {
				open = append(open[:depth], key)
				out += fmt.Sprintf("%*s%q:\n", 2*depth, "", key)
			}
		}
		open = open[:len(keys)-1]
		out += fmt.Sprintf("%*s%s: %q\n", 2*len(open), "", keys[len(keys)-1], value)
	}
	return out
}

// yarnPath resolves a path in the caller's .yarnrc.yml, which is taken from that file's folder.
func (s Site) yarnPath(value string) string {
	if value = s.expandHome(value); value != "" && !filepath.IsAbs(value) {
		return s.home(value)
	}
	return value
}

func (s Site) classicYarnConfig() string {
	out := "disable-self-update-check true\n"
	if s.Cache != "" {
		// As a variable, this would also move the cache that a project of a later Yarn commits.
		out += "cache-folder " + strconv.Quote(join(s.Cache, "yarn")) + "\n"
	}
	for line := range strings.Lines(s.readConfig(s.home(".yarnrc"))) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch key = strings.Trim(key, `"`); {
		case isRegistryKey(key) && publicURL(value) != "":
			out += fmt.Sprintf("%q %q\n", key, publicURL(value))
		case key == "cafile":
			out += fmt.Sprintf("cafile %q\n", s.authorities(s.yarnPath(strings.Trim(value, `" `))))
		}
	}
	return out
}

// yamlFile holds each value of a file in order, with the keys that lead to it.
type yamlFile []yamlSetting

type yamlSetting struct {
	keys  []string
	value string
}

func (f yamlFile) top(key string) string {
	for _, setting := range f {
		if len(setting.keys) == 1 && setting.keys[0] == key {
			return setting.value
		}
	}
	return ""
}

// yamlSettings reads the nested "key: value" lines that "yarn config set" writes.
func yamlSettings(text string) (file yamlFile) {
	var keys []string
	var indents []int
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, " #")
		key, value, found := strings.Cut(strings.TrimSpace(line)+" ", ": ")
		if !found || strings.HasPrefix(key, "#") {
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " "))
		depth, _ := slices.BinarySearch(indents, indent)
		keys, indents = append(keys[:depth], strings.Trim(key, `"'`)), append(indents[:depth], indent)
		if value = strings.Trim(value, `"' `); value != "" && len(keys) <= 3 {
			file = append(file, yamlSetting{slices.Clone(keys), value})
		}
	}
	return file
}
