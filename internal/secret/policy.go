// Package secret reads --secret and --allow-http, and drives the proxy that
// enforces them. The proxy is a process of its own, in package proxy, because
// linking HTTP and TLS would slow the start of every run.
package secret

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/gateway"
)

// Policy is what the proxy enforces.
type Policy struct {
	Secrets []Secret
	Sites   []Site
	// Hosts are the grants that the flags imply, as --allow-host takes them.
	Hosts []string
}

// Secret is one of the caller's variables, and what the run has in its place.
type Secret struct{ Name, Value, Placeholder string }

// Site is one port of a host whose requests are read.
type Site struct {
	// Name is a name or an address, in its canonical form.
	Name, Port string
	// Secrets names those that are sent to it.
	Secrets []string
	// Limited says that a request must match one of Rules.
	Limited bool
	Rules   []Rule
}

// String returns NAME:PORT.
func (s Site) String() string { return net.JoinHostPort(s.Name, s.Port) }

// ShortValue is the length below which a value may well occur by chance.
const ShortValue = 8

// Parse reads the values of both flags. lookup gives the caller's variables.
// No error quotes a variable's value.
func Parse(secrets, rules []string, lookup func(string) (string, bool)) (*Policy, error) {
	p := new(Policy)
	for _, text := range secrets {
		if err := p.addSecret(text, lookup); err != nil {
			return nil, err
		}
	}
	for _, text := range rules {
		if err := p.addRule(text); err != nil {
			return nil, fmt.Errorf("use --allow-http %.200q: %w", text, err)
		}
	}
	for i, site := range p.Sites {
		p.Sites[i].Limited = slices.ContainsFunc(p.Sites, func(s Site) bool { return s.Name == site.Name && len(s.Rules) > 0 })
	}
	return p, nil
}

func (p *Policy) addSecret(text string, lookup func(string) (string, bool)) error {
	name, host, found := strings.Cut(text, "@")
	if !found || !isVariable(name) { // The text is not quoted: it may be the value, given by mistake.
		return errors.New("use --secret: give NAME@HOST[:PORT], where NAME is a variable's name and not its value")
	}
	value, _ := lookup(name) // One that is not set is empty.
	host, ports, err := p.grant(host)
	switch {
	case err != nil:
		return fmt.Errorf("use --secret %s: %w", name, err)
	case value == "":
		return fmt.Errorf("use --secret %s: that variable is empty or not set", name)
	case value != strings.TrimSpace(value) || strings.ContainsFunc(value, isControl):
		return fmt.Errorf("use --secret %s: no header can carry its value, which has a control character, or a space at one end", name)
	}
	if !slices.ContainsFunc(p.Secrets, func(s Secret) bool { return s.Name == name }) {
		p.Secrets = append(p.Secrets, Secret{name, value, placeholder(name, len(value))})
	}
	for _, port := range ports {
		site := p.site(host, port)
		site.Secrets = append(site.Secrets, name)
	}
	return nil
}

func (p *Policy) addRule(text string) error {
	words := strings.Fields(text)
	if len(words) != 2 || !strings.Contains(words[1], "/") || strings.Contains(words[1], "://") {
		return errors.New("give METHOD HOST[:PORT]/GLOB, such as 'GET example.org/docs/**'")
	}
	host, glob, _ := strings.Cut(words[1], "/")
	rule := Rule{Method: words[0], Glob: "/" + glob}
	if err := rule.check(); err != nil {
		return err
	}
	host, ports, err := p.grant(host)
	if err != nil {
		return err
	}
	for _, port := range ports {
		site := p.site(host, port)
		site.Rules = append(site.Rules, rule)
	}
	for _, port := range defaultPorts { // Another flag may grant them, which must not be a way round.
		p.site(host, port)
	}
	return nil
}

var defaultPorts = []string{"80", "443"}

// grant allows HOST[:PORT], and returns its parts.
func (p *Policy) grant(text string) (name string, ports []string, err error) {
	if strings.ContainsAny(text, "*/@") {
		return "", nil, errors.New("the host must be one name or address, with an optional :PORT")
	}
	host, err := gateway.ParseHost(text)
	if err != nil {
		return "", nil, fmt.Errorf("read the host: %w", errors.Unwrap(err))
	}
	p.Hosts = append(p.Hosts, host.String())
	if name, port, err := net.SplitHostPort(host.String()); err == nil {
		return name, []string{port}, nil
	}
	return host.String(), defaultPorts, nil
}

func (p *Policy) site(name, port string) *Site {
	at := slices.IndexFunc(p.Sites, func(s Site) bool { return s.Name == name && s.Port == port })
	if at < 0 {
		at, p.Sites = len(p.Sites), append(p.Sites, Site{Name: name, Port: port})
	}
	return &p.Sites[at]
}

func isVariable(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// placeholder is as long as the value if it can be, so that a response keeps
// its length. It needs no escaping in a URL, a shell or a file of settings.
// It is the same in every run, as programs save a key, or the approval of one.
func placeholder(name string, length int) string {
	const shortest = 20
	length = max(length, shortest)
	text := "confine_"
	for len(text) < length {
		text += fmt.Sprintf("%x", sha256.Sum256([]byte(text+name)))
	}
	return text[:length]
}

// Mask returns text with each value replaced by its placeholder.
func (p *Policy) Mask(text string) string {
	longestFirst := func(a, b Secret) int { return len(b.Value) - len(a.Value) } // One may hold another.
	for _, s := range slices.SortedFunc(slices.Values(p.Secrets), longestFirst) {
		if len(s.Value) >= ShortValue {
			text = strings.ReplaceAll(text, s.Value, s.Placeholder)
		}
	}
	return text
}

// MaskEnv returns KEY=value pairs in which each secret's variable holds its
// placeholder, and no other holds a value.
func (p *Policy) MaskEnv(env []string) (masked []string) {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if !slices.ContainsFunc(p.Secrets, func(s Secret) bool { return s.Name == name }) {
			masked = append(masked, name+"="+p.Mask(value))
		}
	}
	for _, s := range p.Secrets {
		masked = append(masked, s.Name+"="+s.Placeholder)
	}
	return masked
}

// FoundIn names a secret whose value is in one of texts, or returns "".
func (p *Policy) FoundIn(texts []string) string {
	for _, s := range p.Secrets {
		if len(s.Value) >= ShortValue && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, s.Value) }) {
			return s.Name
		}
	}
	return ""
}
