package backend

import (
	"io"
	"net/netip"
	"strings"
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
	r.Resolver, r.HostsFile = r.find("/etc/resolv.conf").Path, r.find("/etc/hosts").Path
	if len(r.Network.Hosts) > 0 {
		return
	}
	var others bool
	if r.LoopbackNames, others = readHosts(r.HostsFile.Name); !others {
		r.HostsFile = Path{}
	}
}
