package toolchain

import (
	"slices"
	"strings"
)

// NamesAuthorities reports whether [Trust] would read a file on account of a run's variable.
func NamesAuthorities(name, value string) bool {
	return name == "SSL_CERT_DIR" || slices.Contains(trustVariables, name) ||
		name == "JAVA_TOOL_OPTIONS" && strings.Contains(strings.NewReplacer(`"`, "", "'", "").Replace(value), "trustStore")
}
