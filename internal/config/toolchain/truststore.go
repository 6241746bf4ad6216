package toolchain

import (
	"bytes"
	"cmp"
	"crypto/sha1" //nolint:gosec // The format of a key store names it.
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// defaultStorePassword is Java's own, and no secret.
const defaultStorePassword = "changeit"

// trustProperty matches a setting of Java's trust store, among options or in gradle.properties.
var trustProperty = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`javax\.net\.ssl\.(trustStore\w*) *= *("[^"]+"|'[^']+'|[^\s"']+)`)
})

// addJavaTrust gives every JVM of the run the trust store that the caller's options name.
func (s Site) addJavaTrust(kit *Kit) {
	gradle := join(cmp.Or(os.Getenv("GRADLE_USER_HOME"), s.home(".gradle")), "gradle.properties")
	sources := []string{s.readConfig(gradle), s.readConfig(s.home(".mavenrc"))}
	for _, name := range []string{"GRADLE_OPTS", "MAVEN_OPTS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"} {
		sources = append(sources, os.Getenv(name))
	}
	var path, password string
	for _, source := range sources {
		if properties := trustProperties(source); properties["trustStore"] != "" {
			path, password = s.expandHome(properties["trustStore"]), properties["trustStorePassword"]
		}
	}
	if path == "" {
		return
	}
	store := ""
	if filepath.IsAbs(path) && s.Paths.Certifies(path) {
		store = publicStore(readBytes(path, maxBundle), password)
	}
	switch {
	case store != "":
		path, password = s.keep("truststore.jks", store), defaultStorePassword
	case password != "" && password != defaultStorePassword:
		kit.Warnings = append(kit.Warnings, fmt.Sprintf("Java's trust store %q is left out, as its password is not passed on: name both with --env JAVA_TOOL_OPTIONS=…", path))
		return
	}
	kit.addOption("JAVA_TOOL_OPTIONS", `"-Djavax.net.ssl.trustStore=`+path+`"`)
	if password != "" {
		kit.addOption("JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStorePassword="+password)
	}
}

func trustProperties(text string) map[string]string {
	properties := map[string]string{}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") || !strings.Contains(line, "trustStore") {
			continue
		}
		for _, match := range trustProperty().FindAllStringSubmatch(line, -1) {
			properties[match[1]] = strings.Trim(match[2], `"'`)
		}
	}
	return properties
}

const (
	jksMagic      = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
	jksSeal       = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite" // The default password in UTF-16, and the format's salt.
	jksPrivateKey = 1
	jksTrusted    = 2
)

// publicStore returns a JKS store of the certificates that Java would trust in
// a JKS or PKCS #12 store, without its keys. It is empty if there is none.
func publicStore(data []byte, password string) string {
	return jksStore(storeCertificates(data, password))
}

func storeCertificates(data []byte, password string) [][]byte {
	if rest, isJKS := bytes.CutPrefix(data, []byte(jksMagic)); isJKS {
		return jksCertificates(rest)
	}
	return pkcs12Certificates(data, password)
}

func jksStore(certificates [][]byte) string {
	if len(certificates) == 0 {
		return ""
	}
	out := binary.BigEndian.AppendUint32([]byte(jksMagic), uint32(len(certificates)))
	for i, certificate := range certificates {
		out = binary.BigEndian.AppendUint32(out, jksTrusted)
		out = fmt.Appendf(out, "\x00\x08%08d", i)   // The alias.
		out = binary.BigEndian.AppendUint64(out, 0) // The date.
		out = append(out, "\x00\x05X.509"...)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(certificate))), certificate...)
	}
	digest := sha1.Sum(append([]byte(jksSeal), out...)) //nolint:gosec // As above.
	return string(append(out, digest[:]...))
}

// jksCertificates reads the entries of a JKS store. Java also trusts the first certificate of each key.
func jksCertificates(data []byte) (certificates [][]byte) {
	short := false
	take := func(size int) []byte {
		if short = short || size < 0 || size > len(data); short {
			return nil
		}
		taken := data[:size]
		data = data[size:]
		return taken
	}
	number := func(size int) (n int) {
		for _, b := range take(size) {
			n = n<<8 | int(b)
		}
		return n
	}
	for count := number(4); count > 0 && !short; count-- {
		kind, chain := number(4), 1
		take(number(2) + 8) // The alias and the date.
		if kind == jksPrivateKey {
			take(number(4))
			chain = number(4)
		} else if kind != jksTrusted {
			return nil
		}
		for i := 0; i < chain && !short; i++ {
			take(number(2)) // The type.
			if certificate := take(number(4)); i == 0 {
				certificates = append(certificates, certificate)
			}
		}
	}
	if short {
		return nil
	}
	return certificates
}
