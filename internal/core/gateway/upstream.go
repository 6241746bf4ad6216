package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"
)

// upstream is the caller's own proxy. The run sees neither it nor its password.
type upstream struct {
	addr   string
	socks  bool
	user   *url.Userinfo
	bypass []string
}

// upstreamFrom reads HTTPS_PROXY and NO_PROXY. It returns nil if there is no
// proxy. Its errors never quote the value, which may hold a password.
func upstreamFrom(getenv func(string) string) (*upstream, error) {
	text := strings.TrimSpace(cmp.Or(getenv("HTTPS_PROXY"), getenv("https_proxy")))
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("read HTTPS_PROXY: not a URL such as http://proxy.example.org:3128")
	}
	up := &upstream{user: u.User, socks: u.Scheme == "socks5" || u.Scheme == "socks5h"}
	switch {
	case up.socks:
		up.addr = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1080"))
	case u.Scheme == "http":
		up.addr = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	default:
		return nil, fmt.Errorf("read HTTPS_PROXY: %s:// proxies are not supported, only http:// and socks5://", u.Scheme)
	}
	bypass := strings.ToLower(cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")))
	up.bypass = strings.Fields(strings.ReplaceAll(bypass, ",", " "))
	return up, nil
}

// carries reports whether a destination is reached through the proxy.
func (u *upstream) carries(to Host) bool {
	if u == nil || to.addr.IsLoopback() || within(to.name, "localhost") {
		return false
	}
	for _, entry := range u.bypass {
		if bypasses(entry, to) {
			return false
		}
	}
	return true
}

// bypasses reports whether one entry of NO_PROXY covers a destination.
func bypasses(entry string, to Host) bool {
	if entry == "*" {
		return true
	}
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return prefix.Contains(to.addr)
	}
	h, err := parseHost(strings.TrimPrefix(entry, "."))
	switch {
	case err != nil, h.port != 0 && h.port != to.port:
		return false // Other tools skip what they cannot read, too.
	case h.addr.IsValid():
		return h.addr == to.addr
	}
	return h.matches(to.name) || strings.HasSuffix(to.name, "."+h.name)
}

func (u *upstream) dial(ctx context.Context, to Host) (stream, error) {
	var d net.Dialer
	conn, err := d.DialContext(ctx, "tcp", u.addr)
	if err != nil {
		return nil, err
	}
	// A deadline fails only on a closed connection, where nothing waits.
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(longAgo()) })
	if u.socks {
		err = u.askSOCKS(conn, to)
	} else {
		err = u.askHTTP(conn, to)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect to %s through HTTPS_PROXY: %w", to, err)
	}
	return conn.(stream), nil
}

func (u *upstream) askHTTP(conn net.Conn, to Host) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", to)
	if u.user != nil {
		password, _ := u.user.Password() // An absent password is an empty one.
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(u.user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	head, err := readHead(conn)
	if err != nil {
		return err
	}
	status := strings.Fields(head[0])
	if len(status) < 2 || !strings.HasPrefix(status[0], "HTTP/1.") || len(status[1]) != 3 || status[1][0] != '2' {
		return fmt.Errorf("it answered %.80q", head[0])
	}
	return nil
}

func (u *upstream) askSOCKS(conn net.Conn, to Host) error {
	var auth *proxy.Auth
	if u.user != nil {
		password, _ := u.user.Password() // An absent password is an empty one.
		auth = &proxy.Auth{User: u.user.Username(), Password: password}
	}
	socks, err := proxy.SOCKS5("tcp", u.addr, auth, dialed{conn})
	if err != nil {
		return err
	}
	_, err = socks.Dial("tcp", to.String())
	return err
}

// dialed is a dialer whose connection is already made.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

const maxHead = 32 << 10

// readHead returns the lines of an HTTP head, at least one. It reads byte by
// byte because what follows the head belongs to the tunnel.
func readHead(r io.Reader) ([]string, error) {
	var lines []string
	var line []byte
	b := make([]byte, 1)
	for range maxHead {
		if _, err := io.ReadFull(r, b); err != nil {
			return nil, err
		}
		if b[0] != '\n' {
			line = append(line, b[0])
			continue
		}
		text := strings.TrimSuffix(string(line), "\r")
		if text == "" && len(lines) > 0 {
			return lines, nil
		}
		lines, line = append(lines, text), line[:0]
	}
	return nil, errors.New("the HTTP head is too long")
}

// longAgo is a deadline that interrupts whatever waits.
func longAgo() time.Time { return time.Unix(1, 0) }
