//go:build linux && (amd64 || arm64)

package loopback

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// sourceSlots returns where a receive wants the address of each sender. A slot at zero wants none.
func sourceSlots(th *ptrace.Thread) (slots []slot, wanted bool) {
	args := &th.Call.Args
	if th.Call.Nr == unix.SYS_RECVFROM {
		only, err := readSlot(th, args[4], args[5])
		return []slot{only}, err == nil
	}
	for _, at := range headersOf(&th.Call) {
		var h header
		if th.Read(at, sys.View(&h)) != nil {
			break // The kernel finds the same.
		}
		slots = append(slots, slot{h.name, at + nameSizeOffset, int32(min(h.nameSize, math.MaxInt32))})
		wanted = wanted || h.name != 0
	}
	return slots, wanted
}

// prepareReceive has a receive give the sender's address.
func (s *socket) prepareReceive(th *ptrace.Thread) {
	slots, _ := sourceSlots(th)
	flags := th.Call.Args[3]
	if th.Call.Nr == unix.SYS_RECVMSG {
		flags = th.Call.Args[2]
	}
	if s.mailbox != nil {
		s.dropReceived()
		s.readers++
	}
	th.Memo = finish(func(result int64) {
		if s.mailbox != nil {
			s.readers--
		}
		for i, size := range receivedSizes(th, result) {
			var address []byte // TCP names no sender.
			if s.mailbox != nil {
				address = s.sender(size, flags&unix.MSG_PEEK != 0).encode(s.family)
			}
			if i < len(slots) && slots[i].at != 0 {
				slots[i].refill(th, address)
			}
		}
	})
}

func receivedSizes(th *ptrace.Thread, result int64) (sizes []int) {
	if result < 0 {
		return nil
	}
	if th.Call.Nr != unix.SYS_RECVMMSG {
		return []int{int(result)}
	}
	headers := headersOf(&th.Call)
	for _, at := range headers[:min(result, int64(len(headers)))] { // A filter of the run's own can make up the result.
		var size uint32
		_ = th.Read(at+lengthOffset, sys.View(&size)) // The kernel has just written it.
		sizes = append(sizes, int(size))
	}
	return sizes
}

// sender returns who sent the datagram of which size bytes have just been received.
func (s *socket) sender(size int, peeking bool) name {
	at := slices.IndexFunc(s.arrivals, func(a arrival) bool { return a.size >= size })
	// Receives that overlap can return in any order, and only the size tells them apart.
	if exact := slices.IndexFunc(s.arrivals[:min(s.readers+1, len(s.arrivals))], func(a arrival) bool { return a.size == size }); exact >= 0 {
		at = exact
	}
	switch {
	case at < 0 && s.connected:
		return s.peer
	case at < 0:
		return wildcard(s.family)
	}
	from := s.arrivals[at].from
	switch {
	case peeking:
	case at <= s.readers:
		s.arrivals = slices.Delete(s.arrivals, at, at+1)
	default:
		s.arrivals = s.arrivals[at+1:]
	}
	return from
}
