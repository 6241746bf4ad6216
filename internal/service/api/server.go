// Package api is the HTTP interface.
package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/schema"
	"github.com/confine/confine/internal/service/worker"
)

// The time that a client gets.
const (
	headerTime   = 5 * time.Second
	transferTime = 30 * time.Second // for a whole request, and again for its answer
	idleTime     = time.Minute
)

// maxScrapers bounds the requests for metrics that are under way.
const maxScrapers = 64

// Config is what the routes need.
type Config struct {
	Token string
	Queue *queue.Queue
	// Worker is nil if this process runs nothing itself.
	Worker  *worker.Worker
	Metrics *prometheus.Registry
	Log     *slog.Logger
	// TempFile makes a file without a name, for a large body.
	TempFile func() (*os.File, error)
}

// NewMonitor returns a server with /healthz and /metrics alone. If there is no
// token, the metrics are open.
func NewMonitor(cfg Config) *http.Server {
	return cfg.server(cfg.monitor())
}

// NewServer returns a server with every route.
func NewServer(cfg Config) (*http.Server, error) {
	if cfg.Token == "" {
		return nil, errors.New("serve HTTP: no token")
	}
	mux := cfg.monitor()
	server := cfg.server(mux)
	serving, stop := context.WithCancel(context.Background())
	server.RegisterOnShutdown(stop)
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, schema.OpenAPI) })
	requests := promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "confined_http_requests_total", Help: "Requests to the API, by route and status code.",
	}, []string{"route", "code"})
	for route, handler := range newJobs(serving, cfg).routes() {
		mux.Handle(route, promhttp.InstrumentHandlerCounter(requests.MustCurryWith(prometheus.Labels{"route": route}), cfg.guard(handler)))
	}
	cfg.Metrics.MustRegister(queueCollector{cfg.Queue, prometheus.NewDesc("confined_queue_jobs", "Jobs in the queue, by state.", []string{"state"}, nil)})
	return server, nil
}

func (c Config) monitor() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", c.health)
	// A compressor would cost each slow reader far more than the text does.
	scrape, scrapers := promhttp.HandlerFor(c.Metrics, promhttp.HandlerOpts{DisableCompression: true}), make(gate, maxScrapers)
	var metrics http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !scrapers.try() {
			refuse(w, http.StatusTooManyRequests, "too many requests are under way")
			return
		}
		defer scrapers.leave()
		scrape.ServeHTTP(w, r)
	})
	if c.Token != "" {
		metrics = c.guard(metrics)
	}
	mux.Handle("GET /metrics", metrics)
	return mux
}

func (c Config) server(mux *http.ServeMux) *http.Server {
	return &http.Server{
		Handler:           drained(routed(mux)),
		ReadHeaderTimeout: headerTime, ReadTimeout: transferTime, WriteTimeout: transferTime, IdleTimeout: idleTime,
		MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
}

// guard compares digests, so that the time it takes tells nothing of the token's length.
func (c Config) guard(next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(c.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="confined"`)
			refuse(w, http.StatusUnauthorized, `send the server's token as "Authorization: Bearer TOKEN"`)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (c Config) health(w http.ResponseWriter, _ *http.Request) {
	var state worker.Health
	if c.Worker != nil {
		state = c.Worker.Health()
	} else {
		state.Problem = worker.CheckRoom() // Large bodies pass through the same folder.
	}
	if state.Problem == nil {
		state.Problem = c.Queue.Health()
	}
	code, body := http.StatusOK, struct {
		Status  string          `json:"status"`
		Backend confine.Backend `json:"backend,omitempty"`
		Reason  string          `json:"reason,omitempty"`
	}{Status: "ok", Backend: state.Backend}
	if state.Problem != nil {
		code, body.Status, body.Reason = http.StatusServiceUnavailable, "unavailable", state.Problem.Error()
	}
	reply(w, code, body)
}

func reply(w http.ResponseWriter, code int, body any) {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false) // A finding's fields come back as they were written.
	if err := enc.Encode(body); err != nil {
		refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	send(w, code, text.Bytes())
}

func send(w http.ResponseWriter, code int, body []byte) {
	begin(w, code, int64(len(body)))
	_, _ = w.Write(body) // It fails only if the client has gone.
}

// begin sends the headers of a JSON answer. The client's time starts now,
// however long its run took.
func begin(w http.ResponseWriter, code int, size int64) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTime)) // It fails only if the client has gone.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
}

// takeTime stops the client's clock until begin.
func takeTime(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // It fails only if the client has gone.
}

// queueCollector asks the queue at each scrape, as every process changes it.
type queueCollector struct {
	queue *queue.Queue
	desc  *prometheus.Desc
}

func (c queueCollector) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

func (c queueCollector) Collect(out chan<- prometheus.Metric) {
	counts, err := c.queue.Count(context.Background())
	if err != nil {
		return // An absent series is how Prometheus says "not known".
	}
	for state, n := range map[queue.State]uint64{queue.Queued: counts.Queued, queue.Running: counts.Running, queue.Done: counts.Done} {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(n), string(state))
	}
}
