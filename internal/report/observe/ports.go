//go:build linux && (amd64 || arm64)

package observe

import (
	"bufio"
	"encoding/hex"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report/hint"
)

const (
	// serverPatience is how long a run has to start its own server before a refused client is reported.
	serverPatience = time.Second
	// listenersLife is how long a list of the host's listeners is used.
	listenersLife = 250 * time.Millisecond
)

// hostPorts tells a client of the host's loopback from one that waits for the
// run's own server. Only the end of the run settles that, so a denial that has
// been sent is withdrawn if the run takes the port after all.
type hostPorts struct {
	mu sync.Mutex
	// own holds the TCP ports that the run has ever bound.
	own    map[uint16]bool
	missed map[netip.AddrPort]*missedPort
	// listeners are the host's, as they were at readAt.
	listeners []netip.AddrPort
	readAt    time.Time
}

type missedPort struct {
	// unsent counts the attempts that the supervisor has not heard of.
	unsent int
	sent   bool
	timer  *time.Timer
}

// ClosedPort counts a refused connection, if the host would have accepted it.
func (r *reporter) ClosedPort(to netip.AddrPort) {
	p := &r.ports
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.missed[to]; m != nil {
		m.unsent++
		return
	}
	// Whoever listens on a published port is confine itself.
	if p.own[to.Port()] || slices.Contains(r.plan.Network.Publish, to.Port()) || !p.hostAccepts(to) {
		return
	}
	if p.missed == nil {
		p.missed = map[netip.AddrPort]*missedPort{}
	}
	p.missed[to] = &missedPort{unsent: 1, timer: time.AfterFunc(serverPatience, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if m := p.missed[to]; m != nil {
			r.sendMissed(to, m.unsent)
			m.unsent, m.sent = 0, true
		}
	})}
}

// sendMissed leaves the hint to the gateway.
func (r *reporter) sendMissed(to netip.AddrPort, count int) {
	if count != 0 {
		r.ledger.OnNew(plan.Denial{Op: plan.OpConnect, Target: to.String(), Count: count})
	}
}

// BoundPort takes a port for the run's own, for earlier connections too.
func (r *reporter) BoundPort(port uint16) {
	for _, each := range r.all() {
		each.takePort(port)
	}
}

func (r *reporter) takePort(port uint16) {
	p := &r.ports
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.own == nil {
		p.own = map[uint16]bool{}
	}
	p.own[port] = true
	for to, m := range p.missed {
		if to.Port() != port {
			continue
		}
		m.timer.Stop()
		delete(p.missed, to)
		if m.sent {
			r.sendMissed(to, plan.Withdrawn)
		}
	}
}

func (r *reporter) closePorts() {
	p := &r.ports
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, to := range slices.SortedFunc(maps.Keys(p.missed), netip.AddrPort.Compare) {
		p.missed[to].timer.Stop()
		r.sendMissed(to, p.missed[to].unsent)
	}
	p.missed = nil
}

// hostAccepts matches a wildcard with localhost's addresses alone, which bounds what is remembered.
func (p *hostPorts) hostAccepts(to netip.AddrPort) bool {
	if time.Since(p.readAt) > listenersLife {
		p.listeners = slices.Concat(readListeners("/proc/net/tcp"), readListeners("/proc/net/tcp6"))
		p.readAt = time.Now()
	}
	isLocalhost := to.Addr() == localhost(to.Addr().Is4())
	return slices.ContainsFunc(p.listeners, func(l netip.AddrPort) bool {
		everywhere := l.Addr().IsUnspecified() && (l.Addr().Is6() || to.Addr().Is4())
		return l == to || l.Port() == to.Port() && everywhere && isLocalhost
	})
}

// readListeners stops at the first socket that does not listen, as the kernel lists those last.
func readListeners(table string) (listeners []netip.AddrPort) {
	const listening = "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); { // The first is a heading.
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listening {
			break
		}
		// What is malformed gives an address that matches none.
		host, port, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(host)
		number, _ := strconv.ParseUint(port, 16, 16)
		for word := range slices.Chunk(raw, 4) {
			slices.Reverse(word)
		}
		addr, _ := netip.AddrFromSlice(raw)
		listeners = append(listeners, netip.AddrPortFrom(addr.Unmap(), uint16(number)))
	}
	return listeners
}

func localhost(is4 bool) netip.Addr {
	if is4 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

// destination is where a connection to an address leads.
func destination(to netip.AddrPort) netip.AddrPort {
	if to.Addr().IsUnspecified() {
		return netip.AddrPortFrom(localhost(to.Addr().Is4()), to.Port())
	}
	return to
}

// wasRefused is for a connect on the loopback, which has its answer at once even if it says otherwise.
func wasRefused(th *ptrace.Thread, errno syscall.Errno) bool {
	if errno != unix.EINPROGRESS {
		return errno == unix.ECONNREFUSED
	}
	socket, err := ptrace.Borrow(th.ID, int(int32(th.Call.Args[0])))
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	state := []unix.PollFd{{Fd: int32(socket)}}
	_, _ = unix.Poll(state, 0) // Unlike SO_ERROR, it leaves the error for the program. If it fails, nothing is set.
	return state[0].Revents&unix.POLLERR != 0
}

// reviewPort is for a bind of a real socket.
func (r *reporter) reviewPort(th *ptrace.Thread, at netip.AddrPort, errno syscall.Errno) {
	switch {
	case errno == unix.EACCES:
		r.PrivilegedPort(at)
	case !r.plan.Isolation.OwnNetwork:
	case errno == unix.EADDRNOTAVAIL && isHostAddress(at.Addr()):
		r.denyBind(bindTarget(at), hint.HostAddress)
	case errno == 0:
		r.BoundPort(boundTCPPort(th, at.Port()))
	}
}

// boundTCPPort returns zero for any other kind of socket.
func boundTCPPort(th *ptrace.Thread, asked uint16) uint16 {
	socket, err := ptrace.Borrow(th.ID, int(int32(th.Call.Args[0])))
	if err != nil {
		return asked
	}
	defer unix.Close(socket)
	if kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); kind != unix.SOCK_STREAM { // What is no socket has none.
		return 0
	}
	name, _ := unix.Getsockname(socket) // Without one, the port is zero.
	return decode.Inet(name).Port()
}

func isHostAddress(addr netip.Addr) bool {
	assigned, _ := net.InterfaceAddrs() // Without them, none is known to be the host's.
	return !addr.IsLoopback() && slices.ContainsFunc(assigned, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == addr
	})
}

// PrivilegedPort reports a port that the caller could have taken outside.
func (r *reporter) PrivilegedPort(at netip.AddrPort) {
	const usual = 1024
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start") // Without it, the usual holds.
	first, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if port := int(at.Port()); port != 0 && port < usual && (os.Geteuid() == 0 || err == nil && port >= first) {
		r.denyBind(at.String(), hint.LowPort)
	}
}

// denyOffline reports an address where the run has no network at all.
func (r *reporter) denyOffline(at netip.AddrPort, binding bool) {
	switch {
	case !binding:
		r.deny(plan.OpConnect, destination(at).String(), "--allow-network")
	case at.Addr().IsUnspecified():
		r.deny(plan.OpConnect, bindTarget(at), "--allow-network")
	default:
		r.denyBind(bindTarget(at), hint.NoLoopback)
	}
}

// bindTarget names a server on any port by its address, unlike a connection to port 0.
func bindTarget(at netip.AddrPort) string {
	if at.Port() == 0 {
		return at.Addr().String()
	}
	return at.String()
}

func (r *reporter) denyBind(target string, why hint.Why) {
	r.ledger.Add(plan.Denial{Op: plan.OpConnect, Target: target, Why: string(why)})
}
