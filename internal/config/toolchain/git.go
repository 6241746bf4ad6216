package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// gitKeeps reports whether a setting of the caller's is copied: who commits,
// and what a commit holds. Nothing that signs, authenticates or runs a program is.
func gitKeeps(name string) bool {
	switch name {
	case "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
		"init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase", "safe.directory":
		return true
	}
	return false
}

// maxGitFiles ends a circle of includes.
const maxGitFiles = 32

// gitConfig is a copy of the caller's global configuration in the making.
type gitConfig struct {
	site   Site
	files  map[string]string
	read   int
	ignore string
	// authority is the copy of the last http.sslCAInfo.
	authority string
	// byAddress says that some address has its own, which a variable would outrank.
	byAddress bool
}

func (s Site) git(kit *Kit) {
	xdg := s.configHome()
	config := gitConfig{site: s, files: kit.HomeFiles, ignore: join(xdg, "git/ignore")}
	sources := []string{join(xdg, "git/config"), s.home(".gitconfig")}
	if global := os.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		sources = []string{global}
	}
	var text strings.Builder
	if email := os.Getenv("EMAIL"); email != "" {
		fmt.Fprintf(&text, "[user]\nemail = %s\n", gitQuote(email))
	}
	for _, source := range sources {
		text.WriteString(config.filter(source))
	}
	for _, role := range []string{"author", "committer"} {
		for _, key := range []string{"name", "email"} {
			if value := os.Getenv(strings.ToUpper("git_" + role + "_" + key)); value != "" {
				fmt.Fprintf(&text, "[%s]\n%s = %s\n", role, key, gitQuote(value))
			}
		}
	}
	config.files[".gitconfig"] = text.String()
	config.files[".config/git/ignore"] = s.readPublic(config.ignore)
	bin := s.program("git")
	kit.Values["install"], kit.Bin = s.install(bin, "git"), []string{bin}
	if s.reopened()[".gitconfig"] != "" && !config.byAddress {
		kit.set("GIT_SSL_CAINFO", config.authority) // The caller's own file names the original.
	}
}

// filter returns the kept settings of one file. An included file is filtered
// too and keeps its condition, which git itself then decides.
func (c *gitConfig) filter(path string) string {
	c.read++
	if c.read > maxGitFiles {
		return ""
	}
	var out strings.Builder
	var section, condition string
	text := strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(c.site.readConfig(path))
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			section, condition, line = gitHeader(line)
		}
		key, raw, _ := strings.Cut(line, "=")
		key, value := strings.ToLower(strings.TrimSpace(key)), gitUnquote(raw)
		switch name := section + "." + key; {
		case gitKeeps(name) && condition == "":
			fmt.Fprintf(&out, "[%s]\n%s = %s\n", section, key, gitQuote(value))
		case name == "http.sslcainfo", name == "http.sslcapath", name == "http.proxysslcainfo":
			out.WriteString(c.trust(condition, key, value))
		case name == "core.excludesfile":
			c.ignore = c.locate(value, path)
		case name == "include.path":
			out.WriteString(c.filter(c.locate(value, path)))
		case name == "includeif.path" && !strings.HasPrefix(condition, "hasconfig:"):
			copied := fmt.Sprintf(".config/git/include-%d", c.read)
			c.files[copied] = c.filter(c.locate(value, path))
			fmt.Fprintf(&out, "[includeIf %s]\npath = ~/%s\n", gitQuote(c.anchor(condition, path)), copied)
		}
	}
	return out.String()
}

// trust returns a setting that names the authorities for one address, or for all.
func (c *gitConfig) trust(address, key, path string) string {
	copied := c.site.authorities(c.site.expandHome(path))
	if address != "" {
		c.byAddress = true
		return fmt.Sprintf("[http %s]\n%s = %s\n", gitQuote(publicURL(address)), key, gitQuote(copied))
	}
	if key == "sslcainfo" {
		c.authority = copied
	}
	return fmt.Sprintf("[http]\n%s = %s\n", key, gitQuote(copied))
}

// locate resolves a path that the file from names.
func (c *gitConfig) locate(path, from string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return c.site.home(rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(from), path)
}

// anchor makes a gitdir condition independent of the home and of the file that it was in.
func (c *gitConfig) anchor(condition, from string) string {
	kind, pattern, _ := strings.Cut(condition, ":")
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		return kind + ":" + c.site.Home + "/" + rest
	}
	if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		return kind + ":" + filepath.Dir(from) + "/" + rest
	}
	return condition
}

// gitHeader splits `[section "condition"] rest`.
func gitHeader(line string) (section, condition, rest string) {
	end := strings.IndexAny(line, "] \t")
	if end < 0 {
		return "", "", ""
	}
	section, rest = strings.ToLower(line[1:end]), line[end+1:]
	if line[end] != ']' {
		condition, rest, _ = strings.Cut(rest, `"]`)
		condition = gitUnquote(condition + `"`)
	}
	return section, condition, rest
}

// gitUnquote reads a value: it drops quotes, and a comment outside them.
func gitUnquote(raw string) string {
	var out strings.Builder
	quoted := false
	for i := 0; i < len(raw); i++ {
		switch char := raw[i]; {
		case char == '\\' && i+1 < len(raw):
			i++
			out.WriteByte(raw[i])
		case char == '"':
			quoted = !quoted
		case !quoted && (char == '#' || char == ';'):
			i = len(raw)
		default:
			out.WriteByte(char)
		}
	}
	return strings.TrimSpace(out.String())
}

func gitQuote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ").Replace(value) + `"`
}
