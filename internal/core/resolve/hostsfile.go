package resolve

import (
	"io"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// readHosts returns the lines of the hosts file that name the loopback, and
// whether it also names another machine.
func readHosts(name string) (loopback string, others bool) {
	const maxSize = 64 << 10
	file, err := openFile(name)
	if err != nil {
		return "", false
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxSize)) // What cannot be read names nothing.
	var kept strings.Builder
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		switch address, err := netip.ParseAddr(words[0]); {
		case err != nil, address.IsMulticast(), strings.HasPrefix(words[len(words)-1], "ip6-") && !address.IsLoopback():
		case address.IsLoopback():
			kept.WriteString(strings.Join(words, " ") + "\n")
		default:
			others = true
		}
	}
	return kept.String(), others || len(text) == maxSize
}

// findNames settles what the run's hosts file says. The host's own entries would
// send clients past the run's resolver, which grants and reports by name.
func (r *resolver) findNames() {
	if r.AllowNetwork {
		return
	}
	hosts := r.find("/etc/hosts")
	r.Resolver, r.HostsFile = r.toCover(r.find("/etc/resolv.conf")), r.toCover(hosts)
	if len(r.Network.Hosts) > 0 {
		r.findNameFolder()
		return
	}
	var others bool
	r.LoopbackNames, others = readHosts(hosts.Name)
	if r.Network.Widenable {
		r.findNameFolder()
	} else if !others {
		r.HostsFile = Path{}
	}
}

// toCover chooses the link in /etc over its target. The host's network manager
// replaces the target by a rename, and the kernel then drops any mount on it.
func (r *resolver) toCover(file found) Path {
	if len(file.links) > 0 && path.Dir(file.links[0]) == "/etc" && !Restricted(file.Name, r.Hidden) {
		return Path{file.links[0], plan.Link}
	}
	return file.Path
}

// findNameFolder asks for an overlay of /etc, unless that would cut the run off
// from something there: an overlay shows no mount, and its sockets lead nowhere.
func (r *resolver) findNameFolder() {
	const etc = "/etc"
	hasSocket := slices.ContainsFunc(r.GrantedSockets, func(p Path) bool { return plan.Within(p.Name, etc) })
	if r.node(etc).kind == plan.Folder && len(r.Mounts.beneath(etc)) == 0 && !hasSocket && !Within(etc, r.Writable) {
		r.NameFolder = etc
	}
}
