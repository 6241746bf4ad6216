package toolchain

import (
	"cmp"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/tree"
)

// trustVariables name a file or folder of certificate authorities. Programs of
// one toolchain start those of another, so every kit passes all of them on.
var trustVariables = []string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_PROXY_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO",
	"npm_config_cafile", "NPM_CONFIG_CAFILE", "pnpm_config_cafile", "PNPM_CONFIG_CAFILE",
	"YARN_CAFILE", "YARN_HTTPS_CA_FILE_PATH", "YARN_CA_FILE_PATH",
	"DENO_CERT", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS", "BUNDLE_SSL_CA_CERT",
}

// trustSwitches make a tool use the system's authorities in place of its own.
var trustSwitches = []string{"NODE_USE_SYSTEM_CA", "UV_NATIVE_TLS", "DENO_TLS_CA_STORE"}

const (
	maxBundle      = 8 << 20
	maxAuthorities = 1000
)

// addTrust gives kit the authorities that belong to no one toolchain.
func (s Site) addTrust(kit *Kit) {
	for _, name := range trustVariables {
		kit.set(name, s.authorities(os.Getenv(name)))
	}
	for _, name := range trustSwitches {
		kit.set(name, os.Getenv(name))
	}
	folders := filepath.SplitList(os.Getenv("SSL_CERT_DIR"))
	for i, folder := range folders {
		folders[i] = s.authorities(folder)
	}
	kit.set("SSL_CERT_DIR", strings.Join(folders, string(filepath.ListSeparator)))
	for _, option := range strings.Fields(os.Getenv("NODE_OPTIONS")) {
		if option == "--use-openssl-ca" || option == "--use-system-ca" {
			kit.addOption("NODE_OPTIONS", option)
		}
	}
	kit.HomeFiles[".curlrc"] = s.curlConfig()
	wget := assignments(s.readConfig(s.home(".wgetrc")))
	for _, key := range []string{"ca_certificate", "ca_directory"} {
		path := cmp.Or(wget[key], wget[strings.ReplaceAll(key, "_", "-")])
		if path != "" {
			kit.HomeFiles[".wgetrc"] += key + " = " + s.authorities(s.expandHome(path)) + "\n"
		}
	}
}

func (s Site) curlConfig() string {
	var text string
	for _, path := range []string{join(os.Getenv("CURL_HOME"), ".curlrc"), s.home(".curlrc"), join(s.configHome(), "curlrc")} {
		if text == "" {
			text = s.readConfig(path)
		}
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "--")
		if end := strings.IndexAny(line, " \t=:"); end > 0 && (line[:end] == "cacert" || line[:end] == "capath") {
			path := strings.Trim(strings.TrimLeft(line[end:], " \t=:"), `"`)
			fmt.Fprintf(&out, "%s = %s\n", line[:end], gitQuote(s.authorities(path)))
		}
	}
	return out.String()
}

// authorities returns the name by which a run finds the certificates in a file
// or folder. They are copied and not granted, as they often lie in a hidden folder
// or beside a private key. A path that a run could have changed is not read: it
// keeps its name, which the run opens under its own rules.
func (s Site) authorities(path string) string {
	if name, known := s.Memo.authorities[path]; known {
		return name
	}
	name := s.copyAuthorities(path)
	s.Memo.authorities[path] = name
	return name
}

func (s Site) copyAuthorities(path string) string {
	if !filepath.IsAbs(path) || s.ofSystem(path) {
		return path
	}
	name := fmt.Sprintf("ca-%.6x", sha256.Sum256([]byte(path)))
	if bundle := s.certificates(path); bundle != "" {
		return s.keep(name+".pem", bundle)
	}
	copied := path
	names := entries(path)
	for _, entry := range names[:min(len(names), maxAuthorities)] {
		// OpenSSL finds a certificate by its file's name.
		if bundle := s.certificates(filepath.Join(path, entry)); bundle != "" && tree.CheckFiles(map[string]string{entry: ""}) == nil {
			s.keep(name+"/"+entry, bundle)
			copied = tree.InHome(name)
		}
	}
	return copied
}

// ofSystem reports whether every run can read path as it is.
func (s Site) ofSystem(path string) bool {
	real, err := filepath.EvalSymlinks(path)
	return err == nil && (Within(real, "/etc") || Within(real, "/usr")) && s.Paths.Grantable(path) && !s.hidden(real)
}

// certificates returns the certificates and revocation lists in a PEM file, and nothing else of it.
func (s Site) certificates(path string) string {
	if !s.Paths.Certifies(path) {
		return ""
	}
	return publicBlocks(readText(path, maxBundle))
}

// onlyCertificates reports whether a file may be granted as it is. In a credential
// store, not even a comment may stand beside the certificates.
func (s Site) onlyCertificates(path string) bool {
	if !filepath.IsAbs(path) || !s.Paths.Certifies(path) {
		return false
	}
	text := readText(path, maxBundle)
	bundle := publicBlocks(text)
	if bundle == "" || len(text) >= maxBundle {
		return false
	}
	if s.Paths.Grantable(path) {
		return strings.Count(text, "-----BEGIN") == strings.Count(bundle, "-----BEGIN")
	}
	return strings.Join(strings.Fields(text), "") == strings.Join(strings.Fields(bundle), "")
}

func publicBlocks(text string) string {
	public := []string{"CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE", "X509 CRL"}
	var out strings.Builder
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if slices.Contains(public, block.Type) {
			out.Write(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
		}
	}
	return out.String()
}

// keep puts a file in the scratch home, and returns its path there.
func (s Site) keep(name, content string) string {
	s.Memo.files[tree.OwnFolder+name] = content
	return tree.InHome(name)
}
