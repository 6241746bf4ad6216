package proxy

import (
	"compress/gzip"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// unscreenable says why a response cannot be searched for secrets.
type unscreenable string

func (u unscreenable) Error() string {
	return "the host's answer is withheld, as it cannot be checked: " + string(u)
}

var charsetParameter = regexp.MustCompile(`(?i);\s*charset\s*=[^;,]*`)

// askForWholeText asks for a response in which a secret would be found: not cut
// into ranges, in no wide character set, and compressed in no way that the proxy cannot undo.
func askForWholeText(header http.Header) {
	for name := range header {
		if slices.Contains([]string{"range", "if-range", "request-range", "accept-charset"}, strings.Map(asServersRead, name)) {
			delete(header, name)
		}
	}
	for i, accepted := range header["Accept"] {
		header["Accept"][i] = charsetParameter.ReplaceAllString(accepted, "")
	}
	encoding := "identity"
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
}

// screen has the body scrubbed as it passes, or refuses the response.
func (e *exchange) screen(res *http.Response) error {
	res.Header.Del("Alt-Svc") // The run can reach no other service.
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		return unscreenable("it switches to another protocol")
	case len(e.forms) == 0:
		return nil
	case res.StatusCode == http.StatusPartialContent:
		return unscreenable("it is only a range")
	}
	res.Header.Del("Accept-Ranges")
	var text io.Reader = res.Body
	resized := slices.ContainsFunc(e.forms, func(f form) bool { return len(f.value) != len(f.placeholder) })
	switch strings.ToLower(strings.Join(res.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip", "x-gzip":
		text, resized = &gunzipper{packed: res.Body}, true
		res.Header.Del("Content-Encoding")
		res.Header.Del("Content-Length")
	default:
		return unscreenable("it has an encoding that was not asked for")
	}
	if resized && res.Request.Method != http.MethodHead {
		res.ContentLength = -1
		res.Header.Del("Content-Length")
	}
	res.Body = struct {
		io.Reader
		io.Closer
	}{newScrubber(text, e.forms), res.Body}
	return nil
}

// gunzipper reads nothing until it is read, so that the headers need not wait for the body.
type gunzipper struct {
	packed io.Reader
	plain  *gzip.Reader
}

func (g *gunzipper) Read(into []byte) (n int, err error) {
	if g.plain == nil {
		if g.plain, err = gzip.NewReader(g.packed); err != nil {
			return 0, err
		}
	}
	return g.plain.Read(into)
}

func (e *exchange) scrubHeader(header http.Header) {
	inName := func(name string) bool { return scrub(name, e.forms) != name }
	for name, values := range header {
		if inName(name) {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = scrub(value, e.forms)
		}
	}
	// This header lists names.
	if slices.ContainsFunc(header["Trailer"], inName) {
		header.Del("Trailer")
	}
}

// answerWriter scrubs the headers of the response, and of each 1xx before it.
// It has no Unwrap, so that nothing can take over the connection.
type answerWriter struct {
	http.ResponseWriter
	exchange *exchange
}

func (w *answerWriter) WriteHeader(status int) {
	header := w.Header()
	w.exchange.scrubHeader(header)
	if _, given := header["Content-Type"]; !given && status >= http.StatusOK {
		header["Content-Type"] = nil // Or one would be guessed.
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *answerWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}
