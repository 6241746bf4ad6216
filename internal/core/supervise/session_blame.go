//go:build linux && (amd64 || arm64)

package supervise

import (
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// Searches for a socket take at most one part in searchShare of a session's time, after a burst.
const searchShare, searchBurst = 5, time.Second

func (s *Session) noteFamily(l *link, pid int) {
	family, _ := sys.FamilyOf(pid)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[l] = family
}

// blameFor gives a refusal of the gateway's to the commands that hold the client's socket, or
// else to the sandbox. If no holder is known, every running command gets it: none is falsely ok.
func (s *Session) blameFor(sandbox *link) gateway.Blame {
	return func(client net.Addr) (string, func(plan.Denial)) {
		s.mu.Lock()
		var blamed []sys.Family
		for _, family := range s.running {
			blamed = append(blamed, family)
		}
		affordable := time.Until(s.paidUntil) < searchShare*searchBurst
		s.mu.Unlock()
		if len(blamed) > 0 && affordable {
			if holders := s.holders(client); len(holders) > 0 {
				blamed = holders
			}
		}
		slices.Sort(blamed)
		return fmt.Sprint(blamed), func(d plan.Denial) {
			if !s.deliver(blamed, d) {
				sandbox.Denied(d)
			}
		}
	}
}

// deliver reports whether any of the families is a running command's.
func (s *Session) deliver(to []sys.Family, d plan.Denial) (heard bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for l, family := range s.running {
		if family != 0 && slices.Contains(to, family) {
			l.Denied(d)
			heard = true
		}
	}
	return heard
}

// holders returns the families that hold a client's socket, or nil if they cannot be told.
func (s *Session) holders(client net.Addr) (families []sys.Family) {
	defer s.payFor(time.Now())
	var wanted launcher.Client
	switch at := client.(type) {
	case *net.UDPAddr:
		wanted = launcher.Client{Datagram: true, Port: at.Port}
	case *net.TCPAddr:
		wanted.Port = at.Port
	case *net.UnixAddr:
		wanted.Name = at.Name
	default:
		return nil
	}
	pids, _ := s.askHolders(wanted) // Without an answer, none is known.
	for _, pid := range pids {
		if family, _ := sys.FamilyOf(pid); family != 0 && !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	return families
}

func (s *Session) askHolders(client launcher.Client) ([]int, error) {
	conn, err := s.connect(launcher.Order{Holders: true})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := wire.Send(conn, &client); err != nil {
		return nil, err
	}
	pids, _, err := wire.Receive[[]int](conn)
	if err != nil {
		return nil, err
	}
	return *pids, nil
}

func (s *Session) payFor(began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paidUntil.Before(began) {
		s.paidUntil = began
	}
	s.paidUntil = s.paidUntil.Add(searchShare * min(time.Since(began), searchBurst))
}
