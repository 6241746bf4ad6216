// Package proxy opens the TLS of the hosts that --secret and --allow-http name.
// It checks each request, puts the secrets in its headers, and takes them out
// of the response. It makes no connection by itself: the gateway does.
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/secret"
)

// The proxy's memory is not counted among the run's, so these bound it.
const (
	maxRequests    = 1024
	maxHeaderBytes = 128 << 10
	uploadWindow   = 256 << 10
	downloadWindow = 512 << 10
	// A window is also the most that a download gains in a round trip, so a few get a wide one.
	maxWide    = 8
	wideWindow = 4 << 20
)

// outside is all that the proxy can do beyond answering.
type outside interface {
	// dial connects to NAME:PORT.
	dial(ctx context.Context, site string) (net.Conn, error)
	// deny returns once the denial is in the run's result.
	deny(plan.Denial)
}

type server struct {
	authority string
	// leftOut is [secret.Setup.LeftOut].
	leftOut string
	outside outside
	sites   map[string]*site
	// forms are the spellings of every secret, whichever site it is for.
	forms []form
	tls   *tls.Config
	// narrow and wide differ in their HTTP/2 window.
	narrow, wide *http.Transport
	arrivals     arrivals
	// requests holds a token for each that is under way, and wideRequests for each that uses wide.
	requests, wideRequests chan struct{}
}

// quiet discards what package http would log, which may quote a response.
var quiet = log.New(io.Discard, "", 0)

func newServer(setup secret.Setup, out outside) (*server, error) {
	authority, leaf, err := certify(setup.Policy.Sites)
	if err != nil {
		return nil, err
	}
	s := &server{
		authority: authority, leftOut: setup.LeftOut, outside: out, sites: map[string]*site{}, arrivals: make(arrivals),
		requests: make(chan struct{}, maxRequests), wideRequests: make(chan struct{}, maxWide),
		tls: &tls.Config{Certificates: []tls.Certificate{leaf}, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12},
	}
	for _, given := range setup.Policy.Sites {
		s.sites[given.String()], err = newSite(given, setup.Policy.Secrets)
		if err != nil {
			return nil, err
		}
	}
	for _, one := range setup.Policy.Secrets {
		s.forms = append(s.forms, formsOf(one)...)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(setup.Roots))
	s.narrow = &http.Transport{
		DialContext:       func(ctx context.Context, _, site string) (net.Conn, error) { return out.dial(ctx, site) },
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: 30 * time.Second, ExpectContinueTimeout: time.Second, IdleConnTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 64, MaxConnsPerHost: maxRequests, MaxResponseHeaderBytes: 2 * maxHeaderBytes,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: downloadWindow, MaxReadFrameSize: 16 << 10},
	}
	s.wide = s.narrow.Clone()
	s.wide.HTTP2.MaxReceiveBufferPerStream = wideWindow
	front := &http.Server{
		Handler: s, ErrorLog: quiet, ConnContext: withClient, DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout: time.Minute, MaxHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerConnection: uploadWindow, MaxReceiveBufferPerStream: uploadWindow, MaxReadFrameSize: 16 << 10},
	}
	go front.Serve(s.arrivals) //nolint:errcheck // The listener never fails.
	return s, nil
}

// client is a connection of the run's.
type client struct {
	net.Conn
	reader *bufio.Reader
	// sites are those that it may be meant for.
	sites []string
	// tls is nil for plain HTTP.
	tls *tls.Conn
}

func (c *client) Read(into []byte) (int, error) { return c.reader.Read(into) }

// accept serves a connection, as TLS if it begins as a handshake does.
func (s *server) accept(conn net.Conn, sites []string) {
	const handshake = 0x16
	c := &client{Conn: conn, reader: bufio.NewReaderSize(conn, 16), sites: sites}
	first, err := c.reader.Peek(1)
	switch {
	case err != nil:
		conn.Close()
	case first[0] == handshake:
		c.tls = tls.Server(c, s.tls)
		s.arrivals <- c.tls
	default:
		s.arrivals <- c
	}
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return context.WithValue(ctx, clientKey{}, conn)
}

func clientOf(r *http.Request) *client { return r.Context().Value(clientKey{}).(*client) }

// arrivals is a listener that is handed its connections.
type arrivals chan net.Conn

func (a arrivals) Accept() (net.Conn, error) { return <-a, nil }
func (arrivals) Close() error                { return nil }
func (arrivals) Addr() net.Addr              { return &net.UnixAddr{Net: "unix"} }
