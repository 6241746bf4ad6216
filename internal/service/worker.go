package service

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/confine/confine/internal/service/api"
	"github.com/confine/confine/internal/service/datadir"
	"github.com/confine/confine/internal/service/queue"
)

func newWorkerCommand() *cobra.Command {
	n := &node{}
	cmd := &cobra.Command{
		Use:   "worker [flags]",
		Short: "Take jobs from a server's queue",
		Long: `worker runs queued jobs, each in a fresh root, for as long as its sandbox works.
Its own policy and limit flags are the ceiling for the jobs that it takes.`,
		Example: "  confined worker --nats tls://queue.example.org:4222 --nats-token-file nats-token",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return n.work(cmd.Context()) },
	}
	set := cmd.Flags()
	n.nats.registerClient(set)
	set.StringVar(&n.http.listen, "listen", "", "serve /healthz and /metrics at `HOST:PORT`")
	set.StringVar(&n.http.tokenFile, "token-file", "", "require the token in `FILE` for /metrics")
	n.register(set, "run `N` jobs at once")
	return cmd
}

func (n *node) work(ctx context.Context) (err error) {
	if err := n.prepare(1); err != nil {
		return err
	}
	var token, address string
	if n.http.tokenFile != "" {
		token, err = datadir.EnsureToken(n.http.tokenFile)
		if err != nil {
			return err
		}
	}
	if n.http.listen != "" {
		address, err = n.listen()
		if err != nil {
			return err
		}
	}
	conn, q, err := n.awaitQueue(ctx)
	if q == nil {
		return err
	}
	defer conn.Close()
	cfg, err := n.join(ctx, q, portsOf(conn), token)
	if err != nil {
		return err
	}
	var monitor *http.Server
	if n.listener != nil {
		monitor = api.NewMonitor(cfg)
		n.log.Info("listening", "url", address)
	}
	return n.run(ctx, monitor, cfg.Worker)
}

// awaitQueue lets a worker start before its server. It returns no queue and no
// error if ctx ends first.
func (n *node) awaitQueue(ctx context.Context) (*nats.Conn, *queue.Queue, error) {
	for told := false; ; told = true {
		conn, q, err := n.nats.open(ctx, n.log)
		if !errors.Is(err, nats.ErrNoServers) && !errors.Is(err, queue.ErrAbsent) && !errors.Is(err, errNoLocalServer) {
			return conn, q, err
		}
		if !told {
			n.log.Warn("waiting for the server", "error", err)
		}
		if !queue.Pause(ctx, time.Second) {
			return nil, nil, nil
		}
	}
}
