package toolchain

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"runtime"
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

// endpoint is what a run was given of an api. Either field may be empty.
type endpoint struct {
	baseURL string
	// key is the first variable that holds a key in the run.
	key string
}

// addAPI allows the server that the caller's agent would use, and binds the caller's
// keys to it alone: a gateway's key is not for the provider.
func (s Site) addAPI(a api, kit *Kit) (to endpoint) {
	address := strings.TrimSpace(s.variable(a.baseURL))
	server, err := url.Parse(cmp.Or(address, "https://"+a.host))
	if err != nil || !isPlainURL(server) {
		// The value may hold a password, so it is not quoted.
		kit.Err = fmt.Errorf("%s is not an http or https address of one host, with no user or query: correct or unset it", a.baseURL)
		return to
	}
	if address != "" {
		to.baseURL = server.String()
		kit.set(a.baseURL, to.baseURL)
	}
	target := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), defaultPorts[server.Scheme]))
	kit.Values["api"] = target

	obstacle := s.secretObstacle(server)
	for _, key := range a.keys {
		value, named := s.Variables[key]
		switch {
		case slices.Contains(s.Secrets, key), value != "":
			to.key = cmp.Or(to.key, key)
		case named || os.Getenv(key) == "":
		case obstacle == "":
			to.key = cmp.Or(to.key, key)
			kit.Secrets = append(kit.Secrets, key+"@"+target)
		default:
			kit.Warnings = append(kit.Warnings, fmt.Sprintf("%s is not passed, as %s; --env %[1]s would let the run read it", key, obstacle))
		}
	}
	return to
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// secretObstacle says why no key for server can be a secret, or returns nothing.
func (s Site) secretObstacle(server *url.URL) string {
	switch {
	case runtime.GOOS != "linux":
		return "secrets need Linux"
	case s.OpenNetwork:
		return "secrets do not work with --allow-network"
	case server.Scheme != "https":
		return "secrets need an https address"
	}
	return ""
}

func isPlainURL(u *url.URL) bool {
	return defaultPorts[u.Scheme] != "" && u.Hostname() != "" && !strings.Contains(u.Host, "*") && u.User == nil && u.RawQuery == ""
}

// variable returns the value that the caller gives the run, or else has.
func (s Site) variable(name string) string {
	if value, named := s.Variables[name]; named {
		return value
	}
	return os.Getenv(name)
}
