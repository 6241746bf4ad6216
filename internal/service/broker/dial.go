package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Remote says how to reach a NATS server.
type Remote struct {
	// URL is one address, or several with commas between.
	URL   string
	Token string
	// Creds is a NATS credentials file. CA, Cert and Key are PEM files.
	Creds, CA, Cert, Key string
	// AllowPlaintext lets a connection leave this machine without TLS.
	AllowPlaintext bool
}

// Dial connects, and from then on reconnects for as long as it takes.
func Dial(remote Remote, log *slog.Logger) (*nats.Conn, error) {
	opts := clientOptions(log)
	secure := remote.CA != "" || remote.Cert != ""
	for address := range strings.SplitSeq(remote.URL, ",") {
		u, err := parse(address)
		if err != nil {
			return nil, err
		}
		secure = secure || u.Scheme == "tls" || !Loopback(u.Hostname()) && !remote.AllowPlaintext
	}
	if secure {
		opts = append(opts, nats.Secure())
	} else if !remote.AllowPlaintext {
		opts = append(opts, nats.SetCustomDialer(loopbackDialer{}))
	}
	if remote.Token != "" {
		opts = append(opts, nats.Token(remote.Token))
	}
	if remote.Creds != "" {
		opts = append(opts, nats.UserCredentials(remote.Creds))
	}
	if remote.CA != "" {
		opts = append(opts, nats.RootCAs(remote.CA))
	}
	if remote.Cert != "" || remote.Key != "" {
		opts = append(opts, nats.ClientCert(remote.Cert, remote.Key))
	}
	conn, err := nats.Connect(remote.URL, opts...)
	if errors.Is(err, nats.ErrSecureConnWanted) {
		return nil, fmt.Errorf("connect to NATS at %s: it has no TLS (on a trusted network, use nats:// with --allow-plaintext)", remote.URL)
	} else if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", remote.URL, err)
	}
	return conn, nil
}

// loopbackDialer keeps a connection without TLS from following a cluster to
// its members on other machines.
type loopbackDialer struct{}

func (loopbackDialer) Dial(network, address string) (net.Conn, error) {
	if host, _, err := net.SplitHostPort(address); err != nil || !Loopback(host) {
		return nil, fmt.Errorf("%s is on another machine, and the connection has no TLS", address)
	}
	return net.DialTimeout(network, address, nats.DefaultTimeout)
}

func parse(address string) (*url.URL, error) {
	// The address is kept out of this message, and refused, because jobs and
	// other users may be able to read this process's arguments.
	if strings.Contains(address, "@") {
		return nil, errors.New("the NATS address holds a secret: use --nats-token-file or --nats-creds")
	}
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "nats://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" {
		return nil, fmt.Errorf("NATS address %q is not nats://HOST:PORT or tls://HOST:PORT", address)
	}
	return u, nil
}

// Loopback reports whether host certainly names this machine alone.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// Ports returns the port of every server that conn knows of.
func Ports(conn *nats.Conn) []int {
	var ports []int
	for _, address := range conn.Servers() {
		// The client adds the default port to an address without one.
		if port, err := strconv.Atoi(address[strings.LastIndexByte(address, ':')+1:]); err == nil {
			ports = append(ports, port)
		}
	}
	return ports
}

func clientOptions(log *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.Name("confined"),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(4 * time.Second),
		nats.ReconnectBufSize(-1), // A write fails at once, and does not wait in memory.
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("lost NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("NATS is back") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS", "error", err) }),
	}
}
