package toolchain

import (
	"cmp"
	"os"
	"strings"
)

// addPipConfig writes the run's pip.conf, with the caller's indexes and their authority.
func (s Site) addPipConfig(kit *Kit) {
	saved, system := map[string]string{}, map[string]string{}
	for _, section := range []string{"global", "install"} {
		// The run reads this one for itself, but its authority may be out of reach.
		readSection(s.readConfig("/etc/pip.conf"), section, system)
		for _, path := range []string{
			s.home(".pip/pip.conf"), join(s.configHome(), "pip/pip.conf"),
			inUserDir(os.UserConfigDir, "pip/pip.conf"), os.Getenv("PIP_CONFIG_FILE"),
		} {
			readSection(s.readConfig(path), section, saved)
		}
	}

	// The version check would call the index on a run that needs no network.
	config := "[global]\ndisable-pip-version-check = true\n"
	if s.Offline {
		config += "retries = 0\n"
	}
	reopened := s.reopened()[".pip/pip.conf"] != "" || s.reopened()[".config/pip/pip.conf"] != ""
	for key, name := range map[string]string{"index-url": "PIP_INDEX_URL", "extra-index-url": "PIP_EXTRA_INDEX_URL"} {
		if saved[key] = cmp.Or(os.Getenv(name), saved[key]); reopened {
			kit.set(name, publicURLs(os.Getenv(name)))
		}
	}
	for _, key := range []string{"index-url", "extra-index-url"} {
		if addresses := publicURLs(saved[key]); addresses != "" {
			config += key + " = " + addresses + "\n"
		}
	}
	if cert := s.authorities(s.expandHome(cmp.Or(saved["cert"], system["cert"]))); cert != "" {
		config += "cert = " + cert + "\n"
		if reopened {
			kit.set("PIP_CERT", cert)
		}
	}
	if reopened {
		kit.set("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	}
	kit.HomeFiles[".pip/pip.conf"] = config
}

// readSection adds the settings in one section of an INI file to saved. An indented line continues a value.
func readSection(text, section string, saved map[string]string) {
	current, key, keyIndent := "global", "", 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		line = strings.TrimSpace(line)
		end := strings.IndexAny(line, "=:")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && indent > keyIndent:
			saved[key] += " " + line
		case line[0] == '[':
			current, key = strings.Trim(line, "[]"), ""
		case current == section && end > 0:
			key, keyIndent = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line[:end])), "_", "-"), indent
			saved[key] = strings.TrimSpace(line[end+1:])
		}
	}
}

// publicURLs is publicURL for addresses with spaces between them.
func publicURLs(list string) string {
	var kept []string
	for _, address := range strings.Fields(list) {
		if address = publicURL(address); address != "" {
			kept = append(kept, address)
		}
	}
	return strings.Join(kept, " ")
}
