package suggest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/config/toolchain"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/report/hint"
)

// maxText is longer than any target or hint of a real result, even with every byte quoted.
const maxText = 20 << 10

var (
	errNoFlag  = errors.New("no flag allows it")
	errBadHint = errors.New("its hint is not one that confine gives for it")
)

// CredentialStores lists the paths that every run has hidden.
func CredentialStores(ctx context.Context) ([]string, error) {
	root, err := os.MkdirTemp("", "confine-suggest-")
	if err != nil {
		return nil, fmt.Errorf("list the credential stores: %w", err)
	}
	defer os.Remove(root)
	explained := confine.Explain(ctx, confine.Command{Root: root})
	var stores []string
	for _, rule := range explained.Rules {
		if rule.Kind == confine.RuleHide && rule.Given == "" {
			stores = append(stores, rule.Path)
		}
	}
	if len(stores) == 0 {
		return nil, errors.New(`the credential stores of this host are not known, so no suggestion is safe; see "confine doctor"`)
	}
	return stores, nil
}

// neverOffered is the list that a run by this account would use.
func neverOffered(stores []string) *hint.List {
	account := plan.Account{UID: os.Geteuid(), Homes: resolve.Homes(), Getenv: os.Getenv}
	return &hint.List{Account: account, Hidden: stores}
}

// review returns the grant that denial's hint asks for, or why it is not given.
func review(denial confine.Denial, never *hint.List) (grant, error) {
	if len(denial.Target) > maxText || len(denial.Hint) > maxText {
		return grant{}, errBadHint
	}
	// A reason in the report can only withhold a grant, so it needs no checking.
	if why := cmp.Or(string(never.Objection(denial.Target, denial.Hint)), denial.Why); why != "" {
		return grant{}, errors.New(why)
	}
	if denial.Hint == "" {
		return grant{}, errNoFlag
	}
	flag, value, ok := hint.Split(denial.Hint)
	name, dashed := strings.CutPrefix(flag, "--")
	g := grant{settings.Key(name), value, denial}
	if !ok || !dashed {
		return g, errBadHint
	}
	var err error
	switch g.key {
	case settings.Write, settings.Read, settings.AllowSocket, settings.AllowDevice:
		g.value, err = checkPath(g)
	case settings.AllowHost:
		err = checkHost(value)
	case settings.AllowHTTP:
		err = checkRequest(g)
	case settings.PrivateTmp, settings.AllowNetwork:
		g.value = "true"
	case settings.AllowPort:
		port, _ := strconv.ParseUint(value, 10, 64) // Zero, for what is no number, is refused below.
		g.value = strconv.FormatUint(port, 10)
	case settings.Observe:
	default:
		if spec, _ := settings.Lookup(g.key); !spec.IsLimit {
			err = errBadHint
		}
	}
	if err != nil {
		return g, err
	}
	if strings.ContainsFunc(g.value, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return g, errors.New(string(hint.Unprintable))
	}
	if _, err := settings.Resolve(settings.Request{Given: []settings.Setting{{Key: g.key, Value: g.value}}}); err != nil {
		return g, errBadHint
	}
	return g, nil
}

// checkRequest accepts a rule only for the very request that was denied.
func checkRequest(g grant) error {
	method, target, _ := strings.Cut(g.value, " ")
	host, _, hasPath := strings.Cut(target, "/")
	if !hasPath || strings.Contains(g.value, "*") || strings.ReplaceAll(g.cause.Target, "*", "%2A") != target+" ("+method+")" {
		return errBadHint
	}
	return checkHost(host)
}

// checkPath returns the path to grant, with links resolved as they are now.
func checkPath(g grant) (string, error) {
	path := settings.RealPath(filepath.Clean(g.value))
	if !filepath.IsAbs(g.cause.Target) || !toolchain.Within(settings.RealPath(filepath.Clean(g.cause.Target)), path) {
		return "", errBadHint
	}
	return path, nil
}

// checkHost lets one name or address through, and no pattern.
func checkHost(value string) error {
	host := value
	if name, _, err := net.SplitHostPort(value); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]."))
	if _, err := netip.ParseAddr(host); err == nil {
		return nil
	}
	if host == "" || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return errBadHint
	}
	return nil
}
