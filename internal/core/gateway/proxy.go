package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

// headTimeout bounds how long a client may take to say where it wants to go.
const headTimeout = 30 * time.Second

// Proxy serves a run that shares the host's network and may reach only one port
// of it. It is an HTTP proxy that decides as a Gateway does.
type Proxy struct {
	router *router
	relay  *relay
	addr   netip.AddrPort
	// login keeps out the host's other users, who can reach the port too.
	login string
}

// StartProxy listens on a free port of the host's loopback. It passes each
// refusal to deny, from any goroutine, until Close returns.
func StartProxy(grants Grants, deny func(plan.Denial)) (*Proxy, error) {
	router, err := newRouter(grants)
	if err != nil {
		return nil, err
	}
	l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4(), 0)))
	if err != nil {
		return nil, fmt.Errorf("start the proxy: %w", err)
	}
	p := &Proxy{router: router, relay: newRelay(deny), addr: l.Addr().(*net.TCPAddr).AddrPort(), login: "confine:" + rand.Text()}
	p.relay.serve(l, fromRun, p.connect)
	return p, nil
}

// Port returns the port that the run must be able to reach.
func (p *Proxy) Port() uint16 { return p.addr.Port() }

// Env returns the variables that send clients to the proxy.
func (p *Proxy) Env() []string {
	address := "http://" + p.login + "@" + p.addr.String()
	return []string{
		"HTTP_PROXY=" + address, "http_proxy=" + address, "HTTPS_PROXY=" + address, "https_proxy=" + address,
		"NODE_USE_ENV_PROXY=1",
	}
}

// Close releases every goroutine and descriptor, within a second.
func (p *Proxy) Close() { p.relay.close() }

func (p *Proxy) connect(ctx context.Context, client stream) (stream, error) {
	// A deadline fails only on a closed connection, and the read then says so.
	_ = client.SetReadDeadline(time.Now().Add(headTimeout))
	stop := context.AfterFunc(ctx, func() { reset(client) })
	defer stop()
	head, err := readHead(client)
	if err != nil {
		return nil, err
	}
	_ = client.SetReadDeadline(time.Time{})

	req, err := parseRequest(head)
	switch {
	case err != nil:
		return nil, turnAway(client, "400 Bad Request", err)
	case subtle.ConstantTimeCompare([]byte(req.login), []byte(p.login)) != 1:
		return nil, turnAway(client, "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"confine\"", errors.New("wrong password"))
	}
	to, err := parseHost(req.authority)
	if err != nil || to.wildcard || to.port == 0 {
		return nil, turnAway(client, "403 Forbidden", refuse(strconv.QuoteToASCII(req.authority), ""))
	}
	server, err := p.router.dial(ctx, to)
	if _, refused := errors.AsType[refusal](err); refused {
		return nil, turnAway(client, "403 Forbidden", err)
	} else if err != nil {
		return nil, turnAway(client, "502 Bad Gateway", err)
	}
	if req.forward == "" {
		_, err = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	} else {
		_, err = io.WriteString(server, req.forward)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

// turnAway answers with a status and returns why. The answer omits the reason,
// which may name the caller's proxy or the addresses behind a name.
func turnAway(client stream, status string, why error) error {
	// A client that has gone needs no answer. One that is there gets the time to
	// read it, as the reset that follows may discard it.
	_ = client.SetDeadline(time.Now().Add(grace))
	_, _ = io.WriteString(client, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
	_ = client.CloseWrite()
	_, _ = io.Copy(io.Discard, client)
	return why
}

// request is what a client asks of the proxy.
type request struct {
	authority string // HOST:PORT, not yet parsed
	login     string
	// forward is the head to send to the server, and is empty for a tunnel.
	// Whatever follows it goes to that same server unread.
	forward string
}

func parseRequest(head []string) (request, error) {
	parts := strings.Split(head[0], " ")
	if len(parts) != 3 || !strings.HasPrefix(parts[2], "HTTP/1.") {
		return request{}, errors.New("not an HTTP/1 request")
	}
	method, target, version := parts[0], parts[1], parts[2]
	var req request
	var fields strings.Builder
	connection := "close" // A client must not send another host's request down this connection.
	for _, line := range head[1:] {
		key, value, _ := strings.Cut(line, ":")
		switch strings.ToLower(key) {
		case "proxy-authorization":
			_, encoded, _ := strings.Cut(strings.TrimSpace(value), " ")
			login, _ := base64.StdEncoding.DecodeString(encoded) // Garbage is a wrong password.
			req.login = string(login)
		case "connection", "proxy-connection", "keep-alive":
		case "upgrade":
			connection = "upgrade, close"
			fallthrough
		default:
			fields.WriteString(line + "\r\n")
		}
	}
	if method == "CONNECT" {
		req.authority = target
		return req, nil
	}
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "http" || u.Host == "" {
		return request{}, errors.New("not a CONNECT or an http:// URL")
	}
	req.authority = u.Host
	if u.Port() == "" {
		req.authority += ":80"
	}
	req.forward = fmt.Sprintf("%s %s %s\r\n%sConnection: %s\r\n\r\n", method, u.RequestURI(), version, &fields, connection)
	return req, nil
}
