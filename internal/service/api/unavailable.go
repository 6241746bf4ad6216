package api

import (
	"log/slog"
	"net/http"
)

// NewUnavailable returns a server that answers every request with 503, for a process that cannot start yet.
func NewUnavailable(problem error, log *slog.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusServiceUnavailable, map[string]string{"status": "unavailable", "reason": problem.Error()})
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusServiceUnavailable, problem.Error())
	})
	return Config{Log: log}.server(mux)
}
