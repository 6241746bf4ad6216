package proxy

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// These are the starts of the headers that ask a server to act on something else than what was checked.
var (
	hostOverrides    = []string{"x-forwarded-", "x-original-host", "x-http-host-override"}
	requestOverrides = []string{"x-http-method", "x-method-override", "x-original-method", "x-original-ur", "x-rewrite-url", "x-envoy-original-"}
)

// dropOverrides keeps a request with its host and, if that has rules, with its method and path.
func dropOverrides(header http.Header, limited bool) {
	for name := range header {
		read := strings.Map(asServersRead, name)
		starts := func(start string) bool { return strings.HasPrefix(read, start) }
		if read == "x-host" || slices.ContainsFunc(hostOverrides, starts) || limited && slices.ContainsFunc(requestOverrides, starts) {
			delete(header, name)
		}
	}
}

// asServersRead maps a character of a header's name. CGI and its heirs tell no punctuation apart.
func asServersRead(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return unicode.ToLower(r)
	}
	return '-'
}
