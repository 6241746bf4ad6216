package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/pflag"
	"golang.org/x/net/netutil"

	"github.com/confine/confine/internal/config/runflags"
	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/service/api"
	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/target"
	"github.com/confine/confine/internal/service/workdir"
	"github.com/confine/confine/internal/service/worker"
)

const (
	// maxJobs leaves places for direct runs and for targets.
	maxJobs = workdir.Places / 4
	// maxConnections keeps clients from taking the descriptors that jobs and the queue need.
	maxConnections = 2048
)

// node is what serve and worker have in common: a process that runs jobs and may listen.
type node struct {
	nats     natsFlags
	http     httpFlags
	ceiling  *runflags.Flags
	jobs     int
	grace    duration
	logLevel slog.Level
	logJSON  bool

	log      *slog.Logger
	metrics  *prometheus.Registry
	dir      *workdir.Dir
	runner   *job.Runner
	listener net.Listener
	// ports are those that this process listens on.
	ports []int
}

func (n *node) register(set *pflag.FlagSet, jobsUsage string) {
	n.http.registerTLS(set)
	set.IntVar(&n.jobs, "jobs", min(max(runtime.NumCPU(), 2), maxJobs), jobsUsage)
	n.grace = duration(10 * time.Second)
	set.Var(&n.grace, "grace", "when told to stop, give running jobs this long")
	set.TextVar(&n.logLevel, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error")
	set.BoolVar(&n.logJSON, "log-json", false, "log as JSON Lines")
	n.ceiling = registerCeiling(set, runflags.Options{})
	// They are parsed only to be refused with a reason.
	set.Lookup(string(settings.AllowNetwork)).Hidden = true
	set.Lookup(string(settings.Publish)).Hidden = true
}

// prepare checks the flags, and makes all that needs no connection.
func (n *node) prepare(minJobs int) error {
	if n.jobs < minJobs || n.jobs > maxJobs {
		return fmt.Errorf("--jobs must be from %d to %d", minJobs, maxJobs)
	}
	if n.http.listen != "" {
		if err := n.http.checkListen("--listen", n.http.listen, n.nats.AllowPlaintext); err != nil {
			return err
		}
	}
	opts := &slog.HandlerOptions{Level: n.logLevel}
	n.log = slog.New(slog.NewTextHandler(os.Stderr, opts))
	if n.logJSON {
		n.log = slog.New(slog.NewJSONHandler(os.Stderr, opts))
	}
	n.metrics = prometheus.NewRegistry()
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	resolved, err := n.ceiling.Resolve()
	if err != nil {
		return err
	}
	for _, warning := range resolved.Warnings {
		n.log.Warn(warning)
	}
	n.dir, err = workdir.Open(os.TempDir(), append(n.nats.secrets(), present(n.http.tokenFile, n.http.key)...)...)
	if err != nil {
		return err
	}
	n.runner, err = job.NewRunner(resolved.Command, n.dir, n.log, n.metrics)
	return err
}

// listen binds the HTTP port, and returns its URL.
func (n *node) listen() (string, error) {
	secure, err := n.http.tls()
	if err != nil {
		return "", err
	}
	plain, err := net.Listen("tcp", n.http.listen)
	if err != nil {
		return "", fmt.Errorf("%w (choose another address with --listen)", err)
	}
	n.ports = append(n.ports, plain.Addr().(*net.TCPAddr).Port)
	n.listener = netutil.LimitListener(plain, maxConnections)
	if secure == nil {
		return "http://" + plain.Addr().String(), nil
	}
	n.listener = tls.NewListener(n.listener, secure)
	return "https://" + plain.Addr().String(), nil
}

// join returns what the HTTP routes need, with a worker unless there are to be no jobs.
func (n *node) join(ctx context.Context, q *queue.Queue, natsPorts func() []int, token string) (cfg api.Config, err error) {
	cfg = api.Config{Token: token, Queue: q, Metrics: n.metrics, Log: n.log, TempFile: n.dir.TempFile}
	if n.jobs == 0 {
		return cfg, nil
	}
	checkPorts := func(ctx context.Context) error {
		if !n.runner.GrantsPorts() {
			return nil
		}
		servers, err := q.ServerPorts(ctx)
		if err != nil {
			return err
		}
		return n.runner.CheckPorts(slices.Concat(n.ports, servers, natsPorts()))
	}
	cfg.Worker, err = worker.New(ctx, worker.Config{
		Queue: q, Runner: n.runner, Targets: target.NewCache(q, n.dir), Jobs: n.jobs,
		CheckPorts: checkPorts, Log: n.log, Metrics: n.metrics,
	})
	return cfg, err
}

func portsOf(conn *nats.Conn) func() []int { return func() []int { return broker.Ports(conn) } }

// run serves and works until ctx ends. What is under way then gets the grace
// time, and is cancelled after it. Either of server and work may be nil.
func (n *node) run(ctx context.Context, server *http.Server, work *worker.Worker) error {
	stop, fail := context.WithCancel(ctx)
	defer fail()
	abort, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()

	var parts sync.WaitGroup
	var serveErr error
	if work != nil {
		parts.Go(func() { work.Run(stop, abort) })
	}
	if server != nil {
		server.BaseContext = func(net.Listener) context.Context { return abort }
		parts.Go(func() {
			if err := server.Serve(n.listener); !errors.Is(err, http.ErrServerClosed) {
				serveErr = fmt.Errorf("serve HTTP: %w", err)
				fail()
			}
		})
	}
	<-stop.Done()
	n.log.Info("stopping", "grace", n.grace.String())
	defer time.AfterFunc(time.Duration(n.grace), cancel).Stop()
	if server != nil {
		// A cancelled run still has its result to send.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Duration(n.grace)+5*time.Second)
		defer cancel()
		if server.Shutdown(last) != nil {
			_ = server.Close() // It can only repeat that the listener is closed.
		}
	}
	parts.Wait()
	return serveErr
}
