package toolchain

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
)

// api is where a coding agent finds its model.
type api struct {
	host string
	// baseURL is the variable that names another server, and keys are those that may hold a key.
	baseURL string
	keys    []string
}

// addAPI allows the server that the caller's agent would use, and binds the caller's
// keys to it alone: a gateway's key is not for the provider.
func (s Site) addAPI(a api, kit *Kit) {
	server := &url.URL{Scheme: "https", Host: a.host}
	if address := s.variable(a.baseURL); address != "" {
		var err error
		server, err = url.Parse(address)
		if err != nil || !isPlainURL(server) {
			// The value may hold a password, so it is not quoted.
			kit.Err = fmt.Errorf("%s is not an http or https address of one host, with no user or query: correct or unset it", a.baseURL)
			return
		}
		kit.set(a.baseURL, address)
	}
	port := cmp.Or(server.Port(), map[string]string{"http": "80", "https": "443"}[server.Scheme])
	target := net.JoinHostPort(server.Hostname(), port)
	kit.Values["api"] = target

	for _, key := range a.keys {
		_, named := s.Variables[key]
		switch {
		case named || os.Getenv(key) == "":
		case server.Scheme == "https":
			kit.Secrets = append(kit.Secrets, key+"@"+target)
		default:
			kit.Warnings = append(kit.Warnings, fmt.Sprintf("%s is not passed, as %s is not https: --env %[1]s gives the run its value", key, a.baseURL))
		}
	}
}

func isPlainURL(u *url.URL) bool {
	return slices.Contains([]string{"http", "https"}, u.Scheme) && u.Hostname() != "" && !strings.Contains(u.Host, "*") && u.User == nil && u.RawQuery == ""
}

// variable returns the value that the caller gives the run, or else has.
func (s Site) variable(name string) string {
	if value, named := s.Variables[name]; named {
		return value
	}
	return os.Getenv(name)
}
