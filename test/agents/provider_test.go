//go:build linux && full

package agents

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// provider stands in for the internet: a proxy that leads every name to one TLS server.
type provider struct {
	host, proxy string
	authority   []byte

	mu       sync.Mutex
	requests []request
}

type request struct {
	host, path, body string
	header           http.Header
}

// model answers a request, and asks for command to be run unless the request holds its output.
type model func(w http.ResponseWriter, r request, command string)

// newProvider serves answer at host, to requests that hold key.
func newProvider(t *testing.T, host, key, command string, answer model) *provider {
	p := &provider{host: host}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A request that is cut short gets no useful answer.
		seen := request{r.Host, r.URL.Path, string(body), r.Header}
		p.mu.Lock()
		p.requests = append(p.requests, seen)
		p.mu.Unlock()
		switch {
		case strings.HasSuffix(r.URL.Path, "/hello"): // Claude Code's check of the connection.
		case r.Host != host:
			http.NotFound(w, r)
		case r.Header.Get("Upgrade") != "":
			w.WriteHeader(http.StatusUpgradeRequired)
		case r.Method == http.MethodPost && !strings.Contains(fmt.Sprint(r.Header), key):
			http.Error(w, `{"error": {"message": "wrong key"}}`, http.StatusBadRequest)
		default:
			answer(w, seen, command)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS, p.authority = anyName(t)
	server.StartTLS()
	t.Cleanup(server.Close)

	proxy := httptest.NewServer(tunnelTo(server.Listener.Addr().String()))
	t.Cleanup(proxy.Close)
	p.proxy = proxy.URL
	return p
}

// seen returns the requests since the last call.
func (p *provider) seen() []request {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

func tunnelTo(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		near, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		// Either copy ends with an error when its peer leaves.
		go func() {
			_, _ = io.Copy(far, buffered)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	}
}

// anyName returns a server's settings that certify whatever name is asked for, and their authority.
func anyName(t *testing.T) (*tls.Config, []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "mock"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	der, err := x509.CreateCertificate(rand.Reader, authority, authority, key.Public(), key)
	must(t, err)
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		leaf := &x509.Certificate{Subject: pkix.Name{CommonName: hello.ServerName}, DNSNames: []string{hello.ServerName}, NotBefore: from, NotAfter: until}
		der, err := x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), key)
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
	}}
	return config, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
