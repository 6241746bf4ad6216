package toolchain

import (
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/confine/confine/internal/tree"
)

// Trust is what decides which authorities a run's programs trust.
type Trust struct {
	Root      string
	Env       []string
	HomeFiles map[string]string
	// Readable reports whether the run could read a file by itself.
	Readable func(path string) bool
}

// systemBundles are where the distributions keep their authorities.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
}

// bundleVariables are set for every run that has an authority of its own.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
	"PIP_CERT", "CARGO_HTTP_CAINFO", "npm_config_cafile", "DENO_CERT", "AWS_CA_BUNDLE",
}

// bundleSetting matches a line of a tool's settings that names a file of authorities.
var bundleSetting = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)^([ \t]*(?:\S*:)?"?(?:cafile|cert|sslcainfo|cainfo|cacert|ca_certificate|httpsCaFilePath|caFilePath)"?[ \t=:]+"?)([~/][^"\n]*)`)
})

const javaStore = "truststore.jks"

// Callers returns, in PEM, the authorities that the caller's own programs
// trust: the system's, and those that its variables and its tools' settings name.
// Nothing that the project or the run's variables name is among them, unless it is in /etc.
// Nor is a file that unchanged refuses: a run could add an authority of its own for the next.
func (t Trust) Callers(unchanged func(path string) bool) string {
	var all bundle
	if at := slices.IndexFunc(systemBundles, func(path string) bool { return len(readBytes(path, 1)) > 0 }); at >= 0 {
		all.addPath(systemBundles[at], func(string) bool { return true })
	}
	for _, name := range append([]string{"SSL_CERT_DIR"}, trustVariables...) {
		for _, path := range filepath.SplitList(os.Getenv(name)) {
			all.addPath(path, unchanged)
		}
		if path := filepath.Clean(t.variable(name)); Within(path, "/etc") && t.Readable(path) {
			all.addPath(path, unchanged)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.HomeFiles)) {
		content := t.HomeFiles[name]
		if strings.HasPrefix(name, tree.OwnFolder) {
			all.add([]byte(content))
			continue
		}
		for _, match := range bundleSetting().FindAllStringSubmatch(content, -1) {
			if t.Readable(match[2]) {
				all.addPath(match[2], unchanged)
			}
		}
	}
	return all.text()
}

// With has the run trust more authorities, which are in PEM, beside those that it did.
// It returns the files to put in folder, and the run's variables and home files, which now name them.
func (t Trust) With(authorities, folder string) (files map[string]string, env []string, home map[string]string) {
	var all bundle
	all.add([]byte(authorities))
	path := folder + "/authorities.pem"
	env = slices.Clone(t.Env)
	named := []string{trustProperties(t.variable("JAVA_TOOL_OPTIONS"))["trustStore"]}
	for _, name := range trustVariables {
		old := t.variable(name)
		named = append(named, old)
		if name != "GIT_SSL_CAPATH" && (old != "" || slices.Contains(bundleVariables, name)) {
			env = append(env, name+"="+path)
		}
	}
	if npmrc := filepath.Join(t.Root, ".npmrc"); t.Readable(npmrc) {
		named = append(named, assignments(readText(npmrc, maxBundle))["cafile"])
	}
	for _, name := range named {
		if name != "" && !filepath.IsAbs(name) {
			name = filepath.Join(t.Root, name)
		}
		if t.Readable(name) {
			all.add(readBytes(name, maxBundle))
		}
	}
	options := t.variable("JAVA_TOOL_OPTIONS") + ` "-Djavax.net.ssl.trustStore=` + folder + "/" + javaStore + `"` +
		" -Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStorePassword=" + defaultStorePassword
	env = append(env, "JAVA_TOOL_OPTIONS="+strings.TrimLeft(options, " "))

	home = maps.Clone(t.HomeFiles)
	for name, content := range home {
		if !strings.HasPrefix(name, tree.OwnFolder) {
			home[name] = bundleSetting().ReplaceAllString(content, "${1}"+strings.ReplaceAll(path, "$", "$$"))
		}
	}
	return map[string]string{filepath.Base(path): all.text(), javaStore: jksStore(all.certificates)}, env, home
}

func (t Trust) variable(name string) string {
	for _, pair := range slices.Backward(t.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// bundle is a set of certificates, in DER and in the order found.
type bundle struct {
	certificates [][]byte
	known        map[string]bool
	read         []string
}

// addPath adds a file, or the files of a folder.
func (b *bundle) addPath(path string, admit func(path string) bool) {
	if !filepath.IsAbs(path) || slices.Contains(b.read, path) || !admit(path) {
		return
	}
	b.read = append(b.read, path)
	b.add(readBytes(path, maxBundle))
	names := entries(path)
	for _, name := range names[:min(len(names), maxAuthorities)] {
		if file := filepath.Join(path, name); admit(file) {
			b.add(readBytes(file, maxBundle))
		}
	}
}

// add takes the certificates of a PEM file or a Java store, and nothing else of it.
func (b *bundle) add(data []byte) {
	found := storeCertificates(data, defaultStorePassword)
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, block.Bytes)
		}
	}
	if b.known == nil {
		b.known = map[string]bool{}
	}
	for _, certificate := range found {
		if !b.known[string(certificate)] {
			b.known[string(certificate)] = true
			b.certificates = append(b.certificates, certificate)
		}
	}
}

func (b *bundle) text() string {
	var out strings.Builder
	for _, certificate := range b.certificates {
		out.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	}
	return out.String()
}
