package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const (
	// maxLookups bounds the queries that wait for the host's resolver at once.
	maxLookups = 64
	// maxQuery holds any header and question. What follows them is not read.
	maxQuery = 512
)

// query is what the gateway reads of a DNS message. No part of one is ever
// forwarded: an allowed name is looked up afresh by its parsed spelling.
type query struct {
	header   dnsmessage.Header
	question dnsmessage.Question
	client   net.Addr
}

func parseQuery(packet []byte) (q query, ok bool) {
	var p dnsmessage.Parser
	var err error
	q.header, err = p.Start(packet)
	if err != nil || q.header.Response {
		return q, false
	}
	q.question, err = p.Question()
	return q, err == nil
}

// reply returns the response that holds those of addrs that q asks for, or nil.
func (q query) reply(code dnsmessage.RCode, addrs ...netip.Addr) []byte {
	m := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: q.header.ID, Response: true, OpCode: q.header.OpCode, RCode: code,
			Authoritative: true, RecursionDesired: q.header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{q.question},
	}
	header := dnsmessage.ResourceHeader{Name: q.question.Name, Class: dnsmessage.ClassINET, TTL: uint32(answerLife.Seconds())}
	for _, addr := range addrs {
		switch {
		case q.question.Type == dnsmessage.TypeA && addr.Is4():
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case q.question.Type == dnsmessage.TypeAAAA && addr.Is6():
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	packet, _ := m.Pack() // A question that cannot be repeated gets no reply.
	return packet
}

func (g *Gateway) serveDNS() error {
	socket, err := pollable(g.inside.DNS)
	if err != nil {
		return fmt.Errorf("serve the run's lookups: %w", err)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		socket.Close()
		return fmt.Errorf("serve the run's lookups: %w", err)
	}
	// A deadline fails only on a closed socket, where nothing waits.
	context.AfterFunc(g.relay.ending, func() { _ = socket.SetReadDeadline(longAgo()) })
	g.relay.tasks.Go(func() {
		var waiting sync.WaitGroup
		packet := make([]byte, g.inside.DNSTag+maxQuery)
		answerQueued := func(fd uintptr) {
			for g.relay.ended.Err() == nil {
				n, client, err := unix.Recvfrom(int(fd), packet, 0)
				if errors.Is(err, unix.ECONNRESET) { // The helper has closed, and what it sent is still there.
					continue
				} else if err != nil || n < g.inside.DNSTag {
					return
				}
				tag := slices.Clone(packet[:g.inside.DNSTag])
				g.answer(packet[len(tag):n], askerOf(client, tag), &waiting, func(reply []byte) {
					_ = unix.Sendto(int(fd), append(tag, reply...), unix.MSG_NOSIGNAL, client) // A client asks again if a reply is lost.
				})
			}
		}
		// Only the end of the run stops the first call. The second reports the
		// queries of a command that did not wait for their answers.
		_ = raw.Read(func(fd uintptr) bool { answerQueued(fd); return false })
		_ = raw.Control(answerQueued)
		waiting.Wait()
		socket.Close()
	})
	return nil
}

// askerOf returns the port that a query came from. A tag ends in it.
func askerOf(from unix.Sockaddr, tag []byte) net.Addr {
	if in, ok := from.(*unix.SockaddrInet4); ok {
		return &net.UDPAddr{Port: in.Port}
	} else if len(tag) < 2 {
		return nil
	}
	return &net.UDPAddr{Port: int(binary.BigEndian.Uint16(tag[len(tag)-2:]))}
}

// answer replies to one packet: at once, or else from a goroutine in waiting.
func (g *Gateway) answer(packet []byte, client net.Addr, waiting *sync.WaitGroup, send func([]byte)) {
	q, ok := parseQuery(packet)
	if !ok {
		return
	}
	q.client = client
	asked := strings.TrimSuffix(q.question.Name.String(), ".")
	name, err := parseName(asked)
	switch {
	case q.header.OpCode != 0 || q.question.Class != dnsmessage.ClassINET:
		send(q.reply(dnsmessage.RCodeNotImplemented))
	case err != nil:
		g.reportLookup(q, refuse(strconv.QuoteToASCII(asked), ""))
		send(q.reply(dnsmessage.RCodeNameError))
	case within(name, "localhost"):
		send(q.reply(dnsmessage.RCodeSuccess, localhostAddrs()...))
	case len(g.router.granted().portsOf(name)) > 0:
		select {
		case g.lookups <- struct{}{}:
		case <-g.relay.ending.Done():
			return
		}
		waiting.Go(func() {
			send(g.replyAllowed(q, name))
			<-g.lookups
		})
	case isHostname(name):
		send(q.reply(dnsmessage.RCodeSuccess, loopback4()))
	case within(name, "in-addr.arpa") || within(name, "ip6.arpa"):
		send(q.reply(dnsmessage.RCodeNameError))
	default:
		if standIn, offered := g.offerName(name); offered {
			send(q.reply(dnsmessage.RCodeSuccess, standIn))
			return
		}
		g.reportLookup(q, refuse(name, Host{name: name}.hint()))
		send(q.reply(dnsmessage.RCodeNameError))
	}
}

// replyAllowed gives out a stand-in only for a name that leads somewhere, so
// that a client sees a missing or refused name fail as a lookup.
func (g *Gateway) replyAllowed(q query, name string) []byte {
	var first error
	for _, port := range g.router.granted().portsOf(name) {
		_, err := g.router.route(g.relay.ending, Host{name: name, port: port})
		if err == nil {
			addr, err := g.standIn(name)
			if err != nil {
				g.relay.report(q.client, err)
				return q.reply(dnsmessage.RCodeServerFailure)
			}
			return q.reply(dnsmessage.RCodeSuccess, addr)
		}
		if _, refused := errors.AsType[refusal](err); !refused {
			if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
				return q.reply(dnsmessage.RCodeNameError)
			}
			return q.reply(dnsmessage.RCodeServerFailure)
		}
		// Of the default ports, 443 is the one to name in a hint.
		if first == nil || port == 443 {
			first = err
		}
	}
	g.reportLookup(q, first)
	return q.reply(dnsmessage.RCodeNameError)
}

// queryCounts are for other types, A and AAAA.
type queryCounts [3]int

// reportLookup reports a refused query, unless it is part of a lookup that has
// been reported: a client asks for each type of record apart.
func (g *Gateway) reportLookup(q query, err error) {
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		return
	}
	who, deny := g.relay.listenerFor(q.client)
	key := who + refused.Target
	kind := 1 + slices.Index([]dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA}, q.question.Type)
	g.mu.Lock()
	counts := g.refusals[key]
	if counts == nil {
		counts = new(queryCounts)
	}
	if len(g.refusals) < maxNames {
		g.refusals[key] = counts
	}
	isNew := counts[kind] == slices.Max(counts[:])
	counts[kind]++
	g.mu.Unlock()
	if isNew {
		deny(refused.Denial)
	}
}

// isHostname reports whether name is this host's, which many programs look up
// as they start.
func isHostname(name string) bool {
	own, err := os.Hostname()
	short, _, _ := strings.Cut(own, ".")
	return err == nil && (strings.EqualFold(name, own) || strings.EqualFold(name, short))
}
