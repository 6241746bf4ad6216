package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/config/units"
	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/service/datadir"
	"github.com/confine/confine/internal/service/queue"
)

// registerCeiling adds run's flags, with the read scope that suits callers who
// are not the operator.
func registerCeiling(set *pflag.FlagSet, opts runflags.Options) *runflags.Flags {
	opts.Defaults.Policy.ReadScope = confine.ReadSystem
	return runflags.Register(set, opts)
}

// duration is a flag that reads a time as the limits do.
type duration time.Duration

func (d *duration) Set(text string) error {
	value, err := units.ParseDuration(text)
	if err == nil && value == units.None {
		err = errors.New("give a time, such as 30s or 12h")
	}
	*d = duration(value)
	return err
}
func (d *duration) String() string { return units.FormatDuration(time.Duration(*d)) }
func (*duration) Type() string     { return "TIME" }

// natsFlags say where the queue is.
type natsFlags struct {
	broker.Remote
	tokenFile string
	data      string
}

func (f *natsFlags) register(set *pflag.FlagSet, urlUsage, dataUsage string) {
	set.SortFlags = false
	set.StringVar(&f.data, "data", "", dataUsage+" (default ~/.local/state/confined)")
	set.StringVar(&f.URL, "nats", "", urlUsage)
	set.StringVar(&f.tokenFile, "nats-token-file", "", "present the token in `FILE` to NATS")
	set.StringVar(&f.Creds, "nats-creds", "", "present the credentials in `FILE` to NATS")
	set.StringVar(&f.CA, "nats-ca", "", "trust the certificate authority in `FILE` for NATS")
	set.StringVar(&f.Cert, "nats-cert", "", "present the client certificate in `FILE` to NATS")
	set.StringVar(&f.Key, "nats-key", "", "the key of --nats-cert, in `FILE`")
	set.BoolVar(&f.AllowPlaintext, "allow-plaintext", false, "let connections leave this machine without TLS")
}

func (f *natsFlags) registerClient(set *pflag.FlagSet) {
	f.register(set, "join the queue at `URL`", "without --nats, join the server on this machine whose data is in `DIR`")
}

func (f *natsFlags) dir() datadir.Dir {
	if f.data == "" {
		return datadir.Default()
	}
	return datadir.Dir(f.data)
}

// secrets lists the paths through which a job could get at the queue.
func (f *natsFlags) secrets() []string {
	return append(f.dir().Private(), present(f.tokenFile, f.Creds, f.Key)...)
}

func present(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

var errNoLocalServer = errors.New(`start "confined serve", or name a server with --data or --nats`)

func (f *natsFlags) dial(log *slog.Logger) (conn *nats.Conn, err error) {
	remote, tokenFile := f.Remote, f.tokenFile
	if remote.URL == "" {
		remote.URL, err = f.dir().NATSURL()
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("no server has its queue in %q: %w", f.dir(), errNoLocalServer)
		} else if err != nil {
			return nil, err
		}
		tokenFile = cmp.Or(tokenFile, f.dir().NATSTokenFile())
	}
	if tokenFile != "" {
		remote.Token, err = datadir.ReadToken(tokenFile)
		if err != nil {
			return nil, err
		}
	}
	return broker.Dial(remote, log)
}

// httpFlags say how a process listens.
type httpFlags struct {
	listen, tokenFile, cert, key string
}

func (f *httpFlags) registerTLS(set *pflag.FlagSet) {
	set.StringVar(&f.cert, "tls-cert", "", "listen with TLS, using the certificate in `FILE`")
	set.StringVar(&f.key, "tls-key", "", "the key of --tls-cert, in `FILE`")
}

// tls returns nil if there is no certificate.
func (f *httpFlags) tls() (*tls.Config, error) {
	if f.cert == "" && f.key == "" {
		return nil, nil
	} else if f.cert == "" || f.key == "" {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	cert, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("load the TLS certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, nil
}

// checkListen refuses an address at which tokens would cross a network in the clear.
func (f *httpFlags) checkListen(flag, address string, allowPlaintext bool) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%s %s: give HOST:PORT, such as 127.0.0.1:8080", flag, address)
	}
	if !broker.Loopback(host) && f.cert == "" && !allowPlaintext {
		return fmt.Errorf("%s %s is open to other machines: add --tls-cert and --tls-key, or --allow-plaintext on a trusted network", flag, address)
	}
	return nil
}

// open joins the queue that a server has made.
func (f *natsFlags) open(ctx context.Context, log *slog.Logger) (*nats.Conn, *queue.Queue, error) {
	conn, err := f.dial(log)
	if err != nil {
		return nil, nil, err
	}
	q, err := queue.Open(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, q, nil
}
