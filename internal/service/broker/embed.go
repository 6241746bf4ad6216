// Package broker embeds a NATS server with JetStream, and connects to one.
package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Config describes an embedded server.
type Config struct {
	// Dir holds the streams.
	Dir string
	// Listen is HOST:PORT. Port 0 takes a free one.
	Listen string
	// Token is what every client must present.
	Token string
	// TLS, if set, is required of every client on the network.
	TLS *tls.Config
	Log *slog.Logger
}

// Server is a running embedded server.
type Server struct {
	current atomic.Pointer[instance]
	cfg     Config
	address *net.TCPAddr
}

// instance is NATS from one start to its stop.
type instance struct {
	nats *server.Server
	log  *logger
}

// Start starts a server that syncs every write before it answers.
func Start(cfg Config) (*Server, error) {
	s := &Server{cfg: cfg}
	if err := s.open(); err != nil {
		return nil, err
	}
	s.address = s.current.Load().nats.Addr().(*net.TCPAddr)
	s.cfg.Listen = s.address.String()
	return s, nil
}

func launch(cfg Config) (*instance, error) {
	opts, err := options(cfg)
	if err != nil {
		return nil, err
	}
	ns, err := server.NewServer(opts)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	log := &logger{log: cfg.Log.With("from", "nats")}
	ns.SetLogger(log, false, false)
	ns.Start()
	for log.fatal.Load() == nil {
		if ns.ReadyForConnections(100 * time.Millisecond) {
			return &instance{ns, log}, nil
		}
	}
	ns.Shutdown()
	return nil, fmt.Errorf("start NATS: %s", *log.fatal.Load())
}

func options(cfg Config) (*server.Options, error) {
	if cfg.Token == "" {
		return nil, errors.New("start NATS: no token")
	}
	addr, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	opts := &server.Options{
		ServerName: "confined", Port: addr.Port, Authorization: cfg.Token, NoSigs: true,
		JetStream: true, StoreDir: cfg.Dir, SyncAlways: true, DisableJetStreamBanner: true,
		TLSConfig: cfg.TLS, TLSTimeout: 5,
		JetStreamMaxStore: 1 << 60, // The default is a share of what happens to be free at the start.
	}
	if addr.IP != nil {
		opts.Host = addr.IP.String()
	}
	if addr.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	return opts, nil
}

// Port is the port that the server listens on.
func (s *Server) Port() int { return s.address.Port }

// URL is where a client on this machine finds the server.
func (s *Server) URL() string {
	scheme, host := "nats://", "127.0.0.1"
	if s.cfg.TLS != nil {
		scheme = "tls://"
	}
	if ip := s.address.IP; !ip.IsUnspecified() {
		host = ip.String()
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(s.Port()))
}

// Connect connects without the network.
func (s *Server) Connect() (*nats.Conn, error) {
	conn, err := nats.Connect("", append(clientOptions(s.cfg.Log), nats.InProcessServer(s), nats.Token(s.cfg.Token))...)
	if err != nil {
		return nil, fmt.Errorf("connect to the embedded NATS: %w", err)
	}
	return conn, nil
}

// Stop stops the server and waits for its files to close.
func (s *Server) Stop() { s.current.Load().stop() }

func (i *instance) stop() {
	i.nats.Shutdown()
	i.nats.WaitForShutdown()
}

// logger passes the server's complaints to slog, and keeps those that end its work.
type logger struct {
	log               *slog.Logger
	fatal, writeError atomic.Pointer[string]
}

func (l *logger) Fatalf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	if !l.fatal.CompareAndSwap(nil, &message) {
		l.log.Error(message)
	}
}

// Errorf watches for a failed write, which NATS does not always report in any other way.
func (l *logger) Errorf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	if strings.Contains(strings.ToLower(message), "critical write error") {
		l.writeError.CompareAndSwap(nil, &message)
	}
	l.log.Error(message)
}

func (l *logger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (*logger) Debugf(string, ...any)             {}
func (*logger) Tracef(string, ...any)             {}
