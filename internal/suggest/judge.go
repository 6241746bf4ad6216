package suggest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/settings"
	"github.com/confine/confine/internal/toolchain"
)

var (
	errNoFlag      = errors.New("no flag allows it")
	errBadHint     = errors.New("its hint is not one that confine gives for it")
	errCredentials = errors.New("it would reach credentials")
	errHome        = errors.New("it would take the whole home folder")
	errService     = errors.New("that service holds credentials or runs programs outside the run")
	errKernel      = errors.New("it would reach the kernel's settings or a disk")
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

// judge returns the grant that denial's hint asks for, or why it is not given.
func judge(denial confine.Denial, stores []string) (grant, error) {
	if inAny(denial.Target, stores) || isAnotherStore(denial.Target) {
		return grant{}, errCredentials
	}
	if denial.Hint == "" {
		return grant{}, errNoFlag
	}
	flag, quoted, _ := strings.Cut(denial.Hint, " ")
	value, ok := unquote(quoted)
	g := grant{settings.Key(strings.TrimPrefix(flag, "--")), value, denial}
	if !ok {
		return g, errBadHint
	}
	var err error
	switch g.key {
	case settings.Write, settings.Read, settings.AllowSocket, settings.AllowDevice:
		g.value, err = judgePath(g, stores)
	case settings.AllowHost:
		err = judgeHost(value)
	case settings.PrivateTmp, settings.AllowNetwork:
		g.value = "true"
	case settings.AllowPort:
		port, _ := strconv.ParseUint(value, 10, 64) // Zero, for what is no number, is refused below.
		g.value = strconv.FormatUint(port, 10)
	case settings.Observe, settings.Timeout, settings.MaxCPU, settings.MaxMemory, settings.MaxProcs,
		settings.MaxFileSize, settings.MaxAddressSpace, settings.MaxOpenFiles:
	default:
		err = errBadHint
	}
	if err != nil {
		return g, err
	}
	if strings.ContainsFunc(g.value, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return g, errors.New("its name holds characters that cannot be shown")
	}
	if _, err := settings.Resolve(settings.Request{Given: []settings.Setting{{Key: g.key, Value: g.value}}}); err != nil {
		return g, errBadHint
	}
	return g, nil
}

// judgePath returns the path to grant, with links resolved as they are now.
func judgePath(g grant, stores []string) (string, error) {
	if !filepath.IsAbs(g.value) {
		return "", errBadHint
	}
	path := settings.RealPath(filepath.Clean(g.value))
	switch {
	case settings.HoldsHome(path) || isAnotherHome(path):
		return "", errHome
	case inAny(path, stores) || isAnotherStore(path) || slices.ContainsFunc(stores, func(store string) bool { return toolchain.Within(store, path) }):
		return "", errCredentials
	case inAny(path, []string{"/proc", "/sys"}) || path == "/dev" || isDisk(path):
		return "", errKernel
	case g.key == settings.AllowSocket && isPowerful(path):
		return "", errService
	case !filepath.IsAbs(g.cause.Target) || !toolchain.Within(settings.RealPath(filepath.Clean(g.cause.Target)), path):
		return "", errBadHint
	}
	return path, nil
}

func inAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return toolchain.Within(path, folder) })
}

// isAnotherHome knows the usual places, as a report may come from another account.
func isAnotherHome(path string) bool {
	return slices.Contains([]string{"/home", "/Users"}, filepath.Dir(path)) || slices.Contains([]string{"/home", "/Users", "/root"}, path)
}

// isAnotherStore stands in for the list of stores where that does not reach, as
// when the run had another HOME. It knows them by name in any folder, and suspects
// all the settings in another account's home.
func isAnotherStore(path string) bool {
	for _, store := range plan.Stores {
		for _, name := range store.Paths {
			if rest, inHome := strings.CutPrefix(name, "~"); inHome && strings.Contains(path+"/", rest+"/") || plan.Within(path, name) {
				return true
			}
		}
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		home, name := filepath.Dir(path), filepath.Base(path)
		if (name[0] == '.' || name == "Library" || name == "snap") && isAnotherHome(home) && !settings.HoldsHome(home) {
			return true
		}
	}
	return false
}

func isDisk(path string) bool {
	info, err := os.Stat(path)
	return path == "/dev/mem" || err == nil && info.Mode()&(os.ModeDevice|os.ModeCharDevice) == os.ModeDevice
}

// isPowerful knows key agents, session buses, container engines, terminal
// multiplexers and display servers by their sockets' usual names.
func isPowerful(socket string) bool {
	if agent := os.Getenv("SSH_AUTH_SOCK"); agent != "" && settings.RealPath(agent) == socket {
		return true
	}
	marks := []string{"agent", "keyring", "/bus", "dbus", "systemd/private", "docker", "containerd", "podman", "tmux-", "/screen/", ".X11-unix"}
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(socket, mark) })
}

// judgeHost lets one name or address through, but not where clouds serve an instance's credentials.
func judgeHost(value string) error {
	host := value
	if name, _, err := net.SplitHostPort(value); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]."))
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		if address.IsLinkLocalUnicast() || address.String() == "fd00:ec2::254" || address.String() == "100.100.100.200" {
			return errCredentials
		}
		return nil
	}
	if host == "" || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return errBadHint
	}
	if host == "metadata.google.internal" {
		return errCredentials
	}
	return nil
}

// unquote reads one shell word made of plain text, single quotes and backslashes.
func unquote(word string) (string, bool) {
	var out strings.Builder
	quoted := false
	for i := 0; i < len(word); i++ {
		switch char := word[i]; {
		case char == '\'':
			quoted = !quoted
		case quoted:
			out.WriteByte(char)
		case char == '\\' && i+1 < len(word):
			i++
			out.WriteByte(word[i])
		case char == ' ' || char == '"':
			return "", false
		default:
			out.WriteByte(char)
		}
	}
	return out.String(), !quoted
}
