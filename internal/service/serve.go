package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/service/api"
	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/service/datadir"
	"github.com/confine/confine/internal/service/queue"
)

// lease is short enough for a dead worker's job to be running again within 15 s.
const lease = 8 * time.Second

type server struct {
	node
	// storage is nil unless the queue is embedded.
	storage    *storage
	natsListen string
	backlog    int64
	resultTTL  duration
	replicas   int
}

func newServeCommand() *cobra.Command {
	s := &server{resultTTL: duration(24 * time.Hour)}
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Serve the HTTP API, with a queue and one worker built in",
		Long: `serve runs commands and proves findings for HTTP clients, each in a fresh root.
It needs no set-up: it listens on loopback and makes a token in its data folder.
The policy and limit flags are a ceiling, which a request can only lower.`,
		Example: `  confined serve --max-memory 1G
  curl -H "Authorization: Bearer $(cat ~/.local/state/confined/token)" \
    -d '{"args": ["echo", "hello"]}' http://127.0.0.1:7411/v1/runs`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.serve(cmd.Context()) },
	}
	set := cmd.Flags()
	set.StringVar(&s.http.listen, "listen", "127.0.0.1:7411", "serve HTTP at `HOST:PORT`")
	set.StringVar(&s.http.tokenFile, "token-file", "", "clients must present the token in `FILE`, which is made if missing (default DIR/token)")
	s.nats.register(set, "keep the queue in the NATS cluster at `URL`, and embed none", "keep the queue and the tokens in `DIR`")
	set.StringVar(&s.natsListen, "nats-listen", "", "workers join the embedded queue at `HOST:PORT` (default: a free port on loopback)")
	set.Int64Var(&s.backlog, "backlog", 10_000, "refuse new jobs while `N` are queued or running")
	set.Var(&s.resultTTL, "result-ttl", "keep each result this long")
	set.IntVar(&s.replicas, "replicas", 1, "with --nats, keep each write on `N` members of the cluster")
	s.register(set, "run `N` queued jobs at once, and as many direct runs; 0 leaves both to other workers")
	return cmd
}

func (s *server) check() error {
	switch external := s.nats.URL != ""; {
	case s.http.listen == "":
		return errors.New("--listen: give HOST:PORT, such as 127.0.0.1:7411")
	case s.backlog < 1:
		return errors.New("--backlog must be at least 1")
	case s.resultTTL < duration(time.Second):
		return errors.New("--result-ttl must be at least 1s")
	case s.replicas < 1 || s.replicas > 1 && !external:
		return errors.New("--replicas must be 1, or more with --nats")
	case external && s.natsListen != "":
		return errors.New("--nats-listen is for the embedded queue, and --nats embeds none")
	case !external && len(present(s.nats.tokenFile, s.nats.Creds, s.nats.CA, s.nats.Cert, s.nats.Key)) > 0:
		return errors.New("the credentials for NATS need --nats: the embedded queue makes its own token, in the data folder")
	case s.natsListen != "":
		return s.http.checkListen("--nats-listen", s.natsListen, s.nats.AllowPlaintext)
	}
	return nil
}

func (s *server) serve(ctx context.Context) error {
	data := s.nats.dir()
	s.http.tokenFile = cmp.Or(s.http.tokenFile, data.TokenFile())
	if err := s.check(); err != nil {
		return err
	}
	if err := s.prepare(0); err != nil {
		return err
	}
	release, err := data.Claim()
	if err != nil {
		return err
	}
	defer release()
	if err := s.awaitRoom(ctx, data); err != nil || ctx.Err() != nil {
		return err
	}
	token, err := datadir.EnsureToken(s.http.tokenFile)
	if err != nil {
		return err
	}
	address, err := s.listen()
	if err != nil {
		return err
	}
	conn, natsURL, disconnect, err := s.connect(data)
	if err != nil {
		return err
	}
	defer disconnect()
	if err := s.dir.Refresh(); err != nil {
		return err
	}
	create := func(ctx context.Context) (*queue.Queue, error) {
		return queue.Create(ctx, conn, queue.Config{
			Backlog: s.backlog, ResultTTL: time.Duration(s.resultTTL), Replicas: s.replicas, Lease: lease,
			Server: serverName(data), Ports: s.ports,
		})
	}
	q, err := create(ctx)
	if err != nil {
		return err
	}
	if s.storage != nil {
		defer s.storage.tend(q, create)()
	}
	natsPorts := portsOf(conn)
	if s.nats.URL == "" {
		natsPorts = func() []int { return nil } // The embedded server's is among s.ports.
	}
	cfg, err := s.join(ctx, q, natsPorts, token)
	if err != nil {
		return err
	}
	httpServer, err := api.NewServer(cfg)
	if err != nil {
		return err
	}
	go s.sweep(ctx, q)
	go limitGarbage(ctx)
	s.log.Info("listening", "url", address, "token-file", s.http.tokenFile, "nats", natsURL)
	return s.run(ctx, httpServer, cfg.Worker)
}

// connect starts the embedded NATS server unless another is named.
func (s *server) connect(data datadir.Dir) (conn *nats.Conn, address string, disconnect func(), err error) {
	if s.nats.URL != "" {
		conn, err = s.nats.dial(s.log)
		if err != nil {
			return nil, "", nil, err
		}
		s.log.Info("an accepted job outlasts a power cut only if NATS is set to sync_interval: always")
		return conn, s.nats.URL, conn.Close, nil
	}
	cfg := broker.Config{Dir: data.Streams(), Listen: s.natsListen, Log: s.log}
	if cfg.Listen == "" {
		cfg.Listen = lastAddress(data)
	}
	cfg.Token, err = datadir.EnsureToken(data.NATSTokenFile())
	if err != nil {
		return nil, "", nil, err
	}
	cfg.TLS, err = s.http.tls()
	if err != nil {
		return nil, "", nil, err
	}
	s.storage, err = openStorage(data, cfg)
	if err != nil {
		return nil, "", nil, err
	}
	embedded := s.storage.broker
	s.ports = append(s.ports, embedded.Port())
	err = data.SetNATSURL(embedded.URL())
	if err == nil {
		conn, err = embedded.Connect()
	}
	if err == nil {
		err = queue.AnswerRoom(conn, s.storage.admit)
	}
	if err != nil {
		s.storage.close()
		return nil, "", nil, err
	}
	return conn, embedded.URL(), func() { conn.Close(); s.storage.close() }, nil
}

// lastAddress is the loopback port of the last start if it is free, so that
// this machine's workers find the server again.
func lastAddress(data datadir.Dir) string {
	last, _ := data.NATSURL() // Without one, any port will do.
	if u, err := url.Parse(last); err == nil && u.Port() != "" {
		if trial, err := net.Listen("tcp", "127.0.0.1:"+u.Port()); err == nil && trial.Close() == nil {
			return trial.Addr().String()
		}
	}
	return "127.0.0.1:0"
}

// serverName tells the servers of one cluster apart, and outlasts a restart.
func serverName(data datadir.Dir) string {
	host, _ := os.Hostname()              // The path alone still tells most apart,
	path, _ := filepath.Abs(string(data)) // and so does the host.
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(host+"\x00"+path)))
}

func (s *server) sweep(ctx context.Context, q *queue.Queue) {
	for queue.Pause(ctx, 10*time.Minute) {
		if err := s.dir.Refresh(); err != nil {
			s.log.Warn("this machine's workers may not know what to hide", "error", err)
		}
		if err := errors.Join(q.Sweep(ctx, queue.SweepGrace), q.SweepFragments(ctx, queue.SweepGrace)); err != nil && ctx.Err() == nil {
			s.log.Warn("abandoned inputs stay for now", "error", err)
		}
	}
}
