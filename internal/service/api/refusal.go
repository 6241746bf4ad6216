package api

import (
	"fmt"
	"net/http"
	"time"
)

// drainPause is the silence after which a refused client is taken to have stopped sending.
const drainPause = 3 * time.Second

// refusal is an error that is the client's to mend.
type refusal struct {
	code  int
	cause string
}

func (r refusal) Error() string { return r.cause }

func refuse(w http.ResponseWriter, code int, cause string) {
	if code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	cause = fmt.Sprintf("%.2000s", cause) // It may quote the request.
	reply(w, code, map[string]string{"error": cause})
}

// drained answers at once, and then discards what next left of the body. To
// close the connection instead would reset it, and a client that reads only
// after it has sent everything would never see the answer.
func drained(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close") // Until bodyRead.
		next.ServeHTTP(w, r)
		control := http.NewResponseController(w)
		if w.Header().Get("Connection") == "" || control.Flush() != nil {
			return
		}
		scrap := make([]byte, 8<<10)
		for end := time.Now().Add(transferTime); time.Now().Before(end); {
			_ = control.SetReadDeadline(time.Now().Add(drainPause)) // If it fails, so does the read.
			if _, err := r.Body.Read(scrap); err != nil {
				return
			}
		}
	})
}

// bodyRead tells drained that nothing is left, so the connection can be used again.
func bodyRead(w http.ResponseWriter) { w.Header().Del("Connection") }

// routed puts JSON in place of the mux's own refusals.
func routed(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own, pattern := mux.Handler(r)
		if pattern != "" {
			mux.ServeHTTP(w, r)
			return
		}
		said := headersOnly{}
		own.ServeHTTP(said, r)
		if allow := said.Header().Get("Allow"); allow != "" {
			w.Header().Set("Allow", allow)
			refuse(w, http.StatusMethodNotAllowed, fmt.Sprintf("this route takes %s, not %.20s", allow, r.Method))
			return
		}
		refuse(w, http.StatusNotFound, fmt.Sprintf("no such route: %.80q", r.URL.Path))
	})
}

// headersOnly keeps the headers of an answer, and drops the rest.
type headersOnly http.Header

func (h headersOnly) Header() http.Header       { return http.Header(h) }
func (headersOnly) Write(p []byte) (int, error) { return len(p), nil }
func (headersOnly) WriteHeader(int)             {}
