package proxy

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/secret"
)

// site is a [secret.Site] that is ready for requests.
type site struct {
	secret.Site
	patterns []*regexp.Regexp // one for each rule
	// reveal turns the placeholders of this site's secrets into their values.
	reveal *strings.Replacer
}

func newSite(given secret.Site, secrets []secret.Secret) (*site, error) {
	s := &site{Site: given}
	for _, rule := range given.Rules {
		pattern, err := rule.Pattern()
		if err != nil {
			return nil, err
		}
		s.patterns = append(s.patterns, pattern)
	}
	var pairs []string
	for _, one := range secrets {
		if slices.Contains(given.Secrets, one.Name) {
			pairs = append(pairs, one.Placeholder, one.Value)
		}
	}
	s.reveal = strings.NewReplacer(pairs...)
	return s, nil
}

// Why no flag allows a request.
const (
	whyOtherHost = "the request names another host than the one it was sent to"
	whyTunnel    = "a tunnel or WebSocket cannot be checked, on a host of --secret or --allow-http"
	whyEcho      = "this method sends a request's secrets back"
	whyPath      = "servers read this path in different ways"
	whyMethod    = "no rule can name this method alone"
	whyLong      = "no rule allows it, and it is too long to quote"
)

// maxQuoted bounds the method and the path in a denial, which the supervisor keeps.
const maxQuoted = 1024

// admit returns the site that a request may go to, or else its denial.
func (s *server) admit(r *http.Request, from *client) (*site, *plan.Denial) {
	to := s.siteOf(r, from)
	var hint, why string
	switch {
	case r.Method == http.MethodConnect, asksToUpgrade(r):
		why = whyTunnel
	case to == nil:
		why = whyOtherHost
	case len(to.Secrets) > 0 && (strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK")):
		why = whyEcho
	case r.URL.Opaque != "", to.Limited && !secret.IsClean(r.URL.Path):
		why = whyPath
	case !to.Limited, to.allows(r):
		return to, nil
	case !secret.IsMethod(r.Method):
		why = whyMethod
	case isAmbiguous(r.URL):
		why = whyPath + ", so only a rule for " + secret.AnyPath + " allows it"
	case len(r.Method) > maxQuoted, len(r.URL.EscapedPath()) > maxQuoted:
		why = whyLong
	default:
		hint = plan.Flag("--allow-http", r.Method+" "+to.String()+strings.ReplaceAll(r.URL.EscapedPath(), "*", "%2A"))
	}
	target := cmp.Or(to, s.sites[from.sites[0]]).String() + shorten(r.URL.EscapedPath()) + " (" + shorten(r.Method) + ")"
	return nil, &plan.Denial{Op: plan.OpConnect, Target: target, Count: 1, Hint: hint, Why: why}
}

func shorten(text string) string {
	if len(text) > maxQuoted {
		return text[:maxQuoted] + "..."
	}
	return text
}

// siteOf returns the site on which the connection, its TLS name and the request agree.
func (s *server) siteOf(r *http.Request, from *client) *site {
	asked := url.URL{Host: r.Host}
	name := canonical(asked.Hostname())
	if from.tls != nil {
		// Clients send no name for an address, and some send none that has no dot.
		if said := from.tls.ConnectionState().ServerName; said != "" && canonical(said) != name {
			return nil
		}
	}
	for _, key := range from.sites {
		if to := s.sites[key]; to.Name == name && cmp.Or(asked.Port(), to.Port) == to.Port {
			return to
		}
	}
	return nil
}

func canonical(name string) string {
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr.Unmap().String()
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

// asksToUpgrade passes over h2c, which Java offers unasked and does without.
func asksToUpgrade(r *http.Request) bool {
	return slices.ContainsFunc(r.Header["Upgrade"], func(protocol string) bool { return protocol != "h2c" })
}

func (s *site) allows(r *http.Request) bool {
	ambiguous := isAmbiguous(r.URL)
	for i, rule := range s.Rules {
		if (rule.Method == "*" || rule.Method == r.Method) && s.patterns[i].MatchString(r.URL.Path) && (!ambiguous || rule.Glob == secret.AnyPath) {
			return true
		}
	}
	return false
}

// isAmbiguous reports whether a server may split a path otherwise than the rules do, or decode it again.
func isAmbiguous(u *url.URL) bool {
	for segment := range strings.SplitSeq(strings.ToLower(u.EscapedPath()), "/") {
		slashes := strings.Count(segment, "%2f")
		// npm spells @scope/name so, and its registries read it as the rules do.
		isPackage := slashes == 1 && (strings.HasPrefix(segment, "@") || strings.HasPrefix(segment, "%40"))
		if slashes > 0 && !isPackage {
			return true
		}
	}
	return strings.ContainsAny(u.Path, ";%?#")
}
