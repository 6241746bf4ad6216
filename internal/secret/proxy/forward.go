package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
)

// maxLogins bounds the Basic logins of one request that get a value, as each is one more form to look for.
const maxLogins = 16

// ServeHTTP refuses a request, or forwards it. It follows no redirect.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	default:
		http.Error(w, "confine: too many requests at once", http.StatusServiceUnavailable)
		return
	}
	from := clientOf(r)
	to, denial := s.admit(r, from)
	if denial != nil {
		s.outside.deny(*denial)
		http.Error(w, "confine: blocked: "+denial.Target, http.StatusForbidden)
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // It fails only where it is always on.
	e := &exchange{to: to, secure: from.tls != nil}
	if len(to.Secrets) > 0 {
		e.forms = slices.Clip(s.forms)
	}
	answer := &answerWriter{w, e}
	transport := s.narrow
	select {
	case s.wideRequests <- struct{}{}:
		defer func() { <-s.wideRequests }()
		transport = s.wide
	default:
	}
	forwarder := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: e.rewrite, ModifyResponse: e.screen, ErrorHandler: s.explainFailure,
	}
	forwarder.ServeHTTP(answer, r)
	e.scrubHeader(w.Header()) // What is there now is sent as trailers.
}

// exchange is one request and its response.
type exchange struct {
	to     *site
	secure bool
	// forms is what must not come back. It is empty if the site gets no secret.
	forms []form
	// logins counts the forms that the request has added.
	logins int
}

func (e *exchange) rewrite(r *httputil.ProxyRequest) {
	given, header := r.In.URL, r.Out.Header
	r.Out.URL = &url.URL{Scheme: "http", Host: e.to.String(), Path: given.Path, RawPath: given.RawPath, ForceQuery: given.ForceQuery}
	r.Out.URL.RawQuery = strings.ReplaceAll(given.RawQuery, " ", "%20") // HTTP/2 can carry what would end an HTTP/1 target.
	usualPort := ":80"
	if e.secure {
		r.Out.URL.Scheme, usualPort = "https", ":443"
	}
	r.Out.Host = strings.TrimSuffix(e.to.String(), usualPort)
	// A server that expects no body may take it for the next request, which nobody has checked.
	r.Out.Close = r.Out.ContentLength != 0 && !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.Out.Method)
	header.Del("Upgrade")
	header.Del("Connection")
	dropOverrides(header, e.to.Limited)
	if len(e.forms) == 0 {
		return
	}
	askForWholeText(header)
	if e.secure {
		for _, values := range header {
			for i, value := range values {
				values[i] = e.reveal(value)
			}
		}
	}
}

// reveal puts the site's secrets in the value of a header.
func (e *exchange) reveal(value string) string {
	scheme, encoded, _ := strings.Cut(value, " ")
	encoded = strings.TrimSpace(encoded)
	login, err := base64.StdEncoding.DecodeString(encoded)
	if !strings.EqualFold(scheme, "Basic") || err != nil {
		return e.to.reveal.Replace(value)
	}
	revealed := e.to.reveal.Replace(string(login))
	if revealed == string(login) || e.logins == maxLogins {
		return value
	}
	sent := base64.StdEncoding.EncodeToString([]byte(revealed))
	e.forms = append(e.forms, loginForm(sent, encoded))
	e.logins++
	return scheme + " " + sent
}

// explainFailure never quotes an error that may hold a part of the response.
func (s *server) explainFailure(w http.ResponseWriter, _ *http.Request, err error) {
	text := "the host could not be reached, or its answer was broken"
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		text = "nothing was sent to the host: " + unverified.Error()
		if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown && s.leftOut != "" {
			text += fmt.Sprintf("; %q does not count, because the run could change it: keep it where the run cannot write", s.leftOut)
		}
	} else if refused, ok := errors.AsType[unscreenable](err); ok {
		text = refused.Error()
	}
	http.Error(w, "confine: "+text, http.StatusBadGateway)
}
