package proxy

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/secret"
)

// values are the caller's variables. The second is shorter than its placeholder.
var values = map[string]string{"TOKEN": token.Value, "SHORT": "short/value+1&"}

// world is a proxy between a client and one server, which stands for every host.
type world struct {
	*testing.T
	policy        *secret.Policy
	proxy         *server
	secure, plain *httptest.Server
	transport     *http.Transport

	mu      sync.Mutex
	seen    []*http.Request
	denials []plan.Denial
}

// newWorld's server has a certificate for example.com and the names below it.
func newWorld(t *testing.T, http2 bool, secrets, rules []string, handler http.HandlerFunc) *world {
	w := &world{T: t}
	record := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.seen = append(w.seen, r)
		w.mu.Unlock()
		if handler != nil {
			handler(out, r)
		}
	})
	w.secure, w.plain = httptest.NewUnstartedServer(record), httptest.NewServer(record)
	w.secure.EnableHTTP2, w.secure.Config.ErrorLog = http2, quiet
	w.secure.StartTLS()
	t.Cleanup(w.secure.Close)
	t.Cleanup(w.plain.Close)
	var err error
	w.policy, err = secret.Parse(secrets, rules, func(name string) (string, bool) { return values[name], true })
	w.must(err)
	roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.secure.Certificate().Raw})
	w.proxy, err = newServer(secret.Setup{Policy: *w.policy, Roots: string(roots)}, w)
	w.must(err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(w.proxy.authority))
	w.transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: trusted}, ForceAttemptHTTP2: http2, DisableCompression: true,
		DialContext: func(_ context.Context, _, site string) (net.Conn, error) { return w.connect(site), nil },
	}
	t.Cleanup(w.transport.CloseIdleConnections)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) connect(sites ...string) net.Conn {
	near, far := net.Pipe()
	go w.proxy.accept(far, sites)
	return near
}

func (w *world) dial(_ context.Context, site string) (net.Conn, error) {
	if strings.HasSuffix(site, ":80") {
		return net.Dial("tcp", w.plain.Listener.Addr().String())
	}
	return net.Dial("tcp", w.secure.Listener.Addr().String())
}

func (w *world) deny(d plan.Denial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.denials = append(w.denials, d)
}

// take returns what has reached the server and what was denied, since the last call.
func (w *world) take() (seen []*http.Request, denials []plan.Denial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen, denials, w.seen, w.denials = w.seen, w.denials, nil, nil
	return seen, denials
}

// get returns a response's status, and all of it that a client can see.
func (w *world) get(url string, header ...string) (int, string) {
	w.Helper()
	var all strings.Builder
	trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
		_, err := fmt.Fprint(&all, h)
		return err
	}}
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(w.Context(), trace), http.MethodGet, url, nil)
	w.must(err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := w.transport.RoundTrip(req)
	w.must(err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	w.must(err)
	fmt.Fprint(&all, res.Status, res.Header, string(body), res.Trailer)
	return res.StatusCode, all.String()
}

// send writes a request as it is given.
func (w *world) send(conn net.Conn, head string) int {
	w.Helper()
	go func() { _, _ = io.WriteString(conn, head+"\r\n\r\n") }() // A failure shows as no answer.
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	w.must(err)
	defer res.Body.Close()
	go conn.Close()
	return res.StatusCode
}

func (w *world) secured(name string, sites ...string) net.Conn {
	return tls.Client(w.connect(sites...), &tls.Config{ServerName: name, InsecureSkipVerify: true}) //nolint:gosec // A run need not verify.
}

func eachProtocol(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("http1", func(t *testing.T) { test(t, false) })
	t.Run("http2", func(t *testing.T) { test(t, true) })
}

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestAValueGoesOnlyIntoTheHeadersOfHTTPSToItsHost(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		w := newWorld(t, http2, []string{"TOKEN@example.com", "SHORT@b.example.com", "SHORT@other.test"}, nil, nil)
		first, second := w.policy.Secrets[0].Placeholder, w.policy.Secrets[1].Placeholder
		for url, want := range map[string]string{
			"https://example.com/":   values["TOKEN"] + " " + second,
			"https://b.example.com/": first + " " + values["SHORT"],
			"http://example.com/":    first + " " + second,
		} {
			both := first + " " + second
			w.get(url+first+"?a;b="+first, "X-Key", both, "Authorization", basic("me:"+both))
			seen, _ := w.take()
			r := seen[0]
			if r.Header.Get("X-Key") != want || r.Header.Get("Authorization") != basic("me:"+want) || r.RequestURI != "/"+first+"?a;b="+first {
				t.Errorf("%s got %s with %v", url, r.RequestURI, r.Header)
			}
			if r.TLS != nil && (r.ProtoMajor == 2) != http2 {
				t.Errorf("%s got %s", url, r.Proto)
			}
		}
		status, text := w.get("https://other.test/", "X-Key", second)
		if seen, _ := w.take(); status != http.StatusBadGateway || len(seen) > 0 || !strings.Contains(text, "not other.test") {
			t.Errorf("a host with another's certificate got %d requests: %s", len(seen), text)
		}
	})
}

func TestNoEchoBringsAValueBack(t *testing.T) {
	echoes := map[string]func(w http.ResponseWriter, r *http.Request, key string){
		"header": func(w http.ResponseWriter, _ *http.Request, key string) { w.Header().Set("Echo", key) },
		"name": func(w http.ResponseWriter, _ *http.Request, key string) {
			w.Header().Set("Echo-"+key, "1")
			w.Header().Set("Echo", key)
		},
		"lower": func(w http.ResponseWriter, _ *http.Request, key string) {
			w.Header().Set("Access-Control-Allow-Headers", strings.ToLower(key))
		},
		"upper": func(w http.ResponseWriter, _ *http.Request, key string) { fmt.Fprint(w, strings.ToUpper(key)) },
		"html":  func(w http.ResponseWriter, _ *http.Request, key string) { fmt.Fprint(w, html.EscapeString(key)) },
		"charset": func(w http.ResponseWriter, r *http.Request, key string) {
			if strings.Contains(r.Header.Get("Accept-Charset")+r.Header.Get("Accept_Charset")+r.Header.Get("Accept"), "utf-16") {
				key = strings.Join(strings.Split(key, ""), "\x00")
			}
			fmt.Fprint(w, key)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request, key string) {
			http.Redirect(w, r, "https://b.example.com/"+key, http.StatusFound)
		},
		"early": func(w http.ResponseWriter, _ *http.Request, key string) {
			w.Header().Set("Link", key)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
		},
		"trailer": func(w http.ResponseWriter, _ *http.Request, key string) {
			w.Header().Set("Trailer", "Echo")
			w.(http.Flusher).Flush()
			w.Header().Set("Echo", key)
			w.Header().Set(http.TrailerPrefix+"Unannounced", key)
		},
		"range": func(w http.ResponseWriter, r *http.Request, key string) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(key))
		},
		"bytes": func(w http.ResponseWriter, _ *http.Request, key string) {
			for _, b := range key {
				fmt.Fprintf(w, "%c", b)
				w.(http.Flusher).Flush()
				time.Sleep(time.Millisecond)
			}
		},
		"gzip": func(w http.ResponseWriter, r *http.Request, key string) {
			w.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, key)
			packed.Close()
		},
	}
	eachProtocol(t, func(t *testing.T, http2 bool) {
		for name, value := range values {
			w := newWorld(t, http2, []string{name + "@example.com"}, nil, func(w http.ResponseWriter, r *http.Request) {
				echoes[r.URL.Path[1:]](w, r, r.Header.Get("X-Key"))
			})
			placeholder := w.policy.Secrets[0].Placeholder
			for way := range echoes {
				if way == "name" && name == "SHORT" {
					continue // No name can hold it.
				}
				_, text := w.get("https://example.com/"+way, "X-Key", placeholder, "Range", "bytes=0-11", "Accept-Encoding", "br, gzip",
					"Accept-Charset", "utf-16", "Accept_Charset", "utf-16", "Accept", "text/plain; Charset=utf-16")
				if seen, _ := w.take(); len(seen) != 1 || strings.Contains(strings.ToLower(text), strings.ToLower(value[:12])) || !strings.Contains(text, placeholder) {
					t.Errorf("%s by %s, after %d requests: %s", name, way, len(seen), text)
				}
			}
			if _, text := w.get("https://example.com/range", "X-Key", basic("me:"+placeholder)); !strings.Contains(text, basic("me:"+placeholder)) {
				t.Errorf("%s in Basic: %s", name, text)
			}
		}
	})
}

func TestManyLoginsDoNotCrowdOutTheOneThatIsEchoed(t *testing.T) {
	const tiny = "pw12345" // It is too short to be looked for in all base64.
	values["TINY"] = tiny
	defer delete(values, "TINY")
	w := newWorld(t, false, []string{"TINY@example.com"}, nil, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Authorization"])
	})
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://example.com/", nil)
	w.must(err)
	for n := range 100 {
		req.Header.Add("Authorization", basic(fmt.Sprint(n, ":", w.policy.Secrets[0].Placeholder)))
	}
	res, err := w.transport.RoundTrip(req)
	w.must(err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	w.must(err)
	if seen, _ := w.take(); seen[0].Header.Get("Authorization") != basic("0:"+tiny) || string(body) != fmt.Sprint(req.Header["Authorization"]) {
		t.Errorf("the host got %q, and the run %s", seen[0].Header.Get("Authorization"), body)
	}
}

// The host returns the login of the request before, as a page of logs would.
func TestALoginConfirmsNoPartOfAValue(t *testing.T) {
	var stored atomic.Value
	w := newWorld(t, false, []string{"TOKEN@example.com"}, nil, func(w http.ResponseWriter, r *http.Request) {
		if old := stored.Swap(r.Header.Get("Authorization")); old != nil {
			w.Header().Set("Date", "always the same")
			fmt.Fprint(w, old)
		}
	})
	placeholder := w.policy.Secrets[0].Placeholder
	answer := func(guess string) string {
		w.get("https://example.com/", "Authorization", basic(placeholder+":"+placeholder))
		_, text := w.get("https://example.com/", "Authorization", basic(placeholder+":"+guess))
		return text
	}
	if right, wrong := answer(token.Value[:1]), answer("x"); right != wrong {
		t.Errorf("a right guess gives %s, and a wrong one %s", right, wrong)
	}
}

// Many servers leave the body of a GET unread, and take it for the next request.
func TestABodyIsNotASecondRequest(t *testing.T) {
	w := newWorld(t, false, nil, []string{"GET example.com/a"}, nil)
	const second = "DELETE /b HTTP/1.1\r\nHost: example.com"
	w.send(w.secured("example.com", "example.com:443"), "GET /a HTTP/1.1\r\nHost: example.com")
	w.send(w.secured("example.com", "example.com:443"), fmt.Sprintf("GET /a HTTP/1.1\r\nHost: example.com\r\nContent-Length: %d\r\n\r\n%s", len(second)+4, second))
	if seen, _ := w.take(); len(seen) != 2 || seen[0].Close || !seen[1].Close {
		t.Errorf("only a request with a body must be the last of its connection: %v", seen)
	}
}

// HTTP/2 can carry a space, which in HTTP/1 ends the target.
func TestAQueryCannotEndTheRequestLine(t *testing.T) {
	w := newWorld(t, true, nil, []string{"GET example.com/a"}, nil)
	w.get("https://example.com/a?b /c")
	if seen, _ := w.take(); len(seen) != 1 || seen[0].RequestURI != "/a?b%20/c" {
		t.Errorf("the host got %v", seen)
	}
}

func TestAHostWithoutRulesKeepsOnlyTheOverridesThatStayWithIt(t *testing.T) {
	w := newWorld(t, false, []string{"TOKEN@example.com"}, nil, nil)
	w.get("https://example.com/", "X-Host", "b.example.com", "X_Forwarded_Host", "b.example.com", "X-HTTP-Method-Override", "GET")
	if seen, _ := w.take(); strings.Contains(fmt.Sprint(seen[0].Header), "b.example.com") || seen[0].Header.Get("X-HTTP-Method-Override") != "GET" {
		t.Errorf("the host got %v", seen[0].Header)
	}
}

func TestOnlyAFewDownloadsAreTakenFarAhead(t *testing.T) {
	var counts [maxWide + 1]atomic.Int64
	w := newWorld(t, true, nil, []string{"GET example.com/**"}, func(w http.ResponseWriter, r *http.Request) {
		sent := &counts[len(r.URL.RawQuery)]
		for block := make([]byte, 32<<10); sent.Load() < 8<<20; sent.Add(int64(len(block))) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	for i := range counts {
		conn := w.secured("example.com", "example.com:443")
		defer conn.(*tls.Conn).NetConn().Close()
		_, err := fmt.Fprintf(conn, "GET /?%s HTTP/1.1\r\nHost: example.com\r\n\r\n", strings.Repeat("a", i))
		w.must(err)
		least := int64(wideWindow / 2)
		if i == maxWide {
			least = 1
		}
		for end := time.Now().Add(20 * time.Second); counts[i].Load() < least; time.Sleep(time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("the proxy took only %d bytes of download %d", counts[i].Load(), i)
			}
		}
	}
	first, last := &counts[0], &counts[maxWide]
	for before := int64(0); before != last.Load(); time.Sleep(200 * time.Millisecond) {
		before = last.Load()
	}
	if first.Load() > 5<<20 || last.Load() > 1<<20 {
		t.Errorf("the proxy took %d bytes of the first, and %d of the last", first.Load(), last.Load())
	}
}

func TestADenialIsShortHoweverLongTheRequest(t *testing.T) {
	w := newWorld(t, false, nil, []string{"GET example.com/a"}, nil)
	long := strings.Repeat("A", 100<<10)
	for _, line := range []string{"GET /" + long, long + " /a"} {
		w.send(w.secured("example.com", "example.com:443"), line+" HTTP/1.1\r\nHost: example.com")
		if seen, denials := w.take(); len(seen) > 0 || len(denials) != 1 || len(fmt.Sprint(denials)) > 4<<10 {
			t.Errorf("%d reached the host, and the denials take %d bytes", len(seen), len(fmt.Sprint(denials)))
		}
	}
}

func TestAHostWithAnUnknownAuthorityGetsNothing(t *testing.T) {
	w := newWorld(t, false, []string{"TOKEN@example.com"}, nil, nil)
	var err error
	w.proxy, err = newServer(secret.Setup{Policy: *w.policy}, w)
	w.must(err)
	status := w.send(w.secured("example.com", "example.com:443"), "GET / HTTP/1.1\r\nHost: example.com")
	if seen, _ := w.take(); status != http.StatusBadGateway || len(seen) > 0 {
		t.Errorf("status %d, and %d reached the host", status, len(seen))
	}
}

func TestAnAnswerThatCannotBeCheckedIsWithheld(t *testing.T) {
	for _, head := range []string{
		"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\n",
		"HTTP/1.1 206 Partial Content\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
		"HTTP/1.1 ",
	} {
		w := newWorld(t, false, []string{"TOKEN@example.com"}, nil, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			fmt.Fprint(conn, head, token.Value[3:], "\r\n")
			conn.Close()
		})
		if status, text := w.get("https://example.com/"); status != http.StatusBadGateway || strings.Contains(text, token.Value[3:]) {
			t.Errorf("%q gave %s", head, text)
		}
	}
}

func TestEventsPassAtOnceAndLengthsAreKept(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		const event = "data: tok\n\n"
		w := newWorld(t, http2, []string{"TOKEN@example.com"}, nil, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, event)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		res, err := (&http.Client{Transport: w.transport, Timeout: 10 * time.Second}).Get("https://example.com/")
		w.must(err)
		defer res.Body.Close()
		if _, err := io.ReadFull(res.Body, make([]byte, len(event))); err != nil || res.ContentLength != 1000 {
			t.Errorf("the length is %d: %v", res.ContentLength, err)
		}
	})
}

func TestOnlyRequestsThatMatchARuleReachTheHost(t *testing.T) {
	rules := []string{
		"GET example.com/docs/**", "POST example.com/v1/*/run", "* example.com/any", "GET example.com/**/*.tgz",
		"GET example.com/@scope/*", "PUT example.com/**", "GET example.com/a%2Ab",
	}
	w := newWorld(t, false, nil, rules, nil)
	for line, want := range map[string]string{
		"GET /docs/a/b?x=/../y": "", "GET /%64ocs/a": "", "POST /v1/a/run": "", "DELETE /any": "", "GET /a.tgz": "", "GET /a/b/c.tgz": "",
		"GET /@scope%2fname": "", "PUT /a%2Fb;c": "", "GET /a*b": "", "GET https://example.com/docs/a": "",

		"POST /docs/a":     "--allow-http 'POST example.com:443/docs/a'",
		"HEAD /docs/a":     "--allow-http 'HEAD example.com:443/docs/a'",
		"GET /docsx?a=b":   "--allow-http 'GET example.com:443/docsx'",
		"GET /axb":         "--allow-http 'GET example.com:443/axb'",
		"GET /**":          "--allow-http 'GET example.com:443/%2A%2A'",
		"POST /v1/a/b/run": "--allow-http 'POST example.com:443/v1/a/b/run'",

		"GET /docs/../admin": whyPath, "GET /docs/%2e%2e/admin": whyPath, "GET /docs/..%2fadmin": whyPath, "GET /docs/..;/admin": whyPath,
		"GET /docs/%252e%252e/admin": whyPath, "GET /docs/..%5cadmin": whyPath, "GET /docs//a": whyPath, "GET /docs%2fa": whyPath,
		"GET /admin;.tgz": whyPath, "GET /admin%3f.tgz": whyPath, "GET /admin%00.tgz": whyPath, "GET /docs/%c0%ae": whyPath,
		"PUT /a/../b": whyPath, "OPTIONS *": whyPath, "GET https:docs": whyPath,
		"get /docs/a": whyMethod, "* /docs/a": whyMethod, "GET https://b.example.com/docs/a": whyOtherHost,
	} {
		status := w.send(w.secured("example.com", "example.com:443"), line+" HTTP/1.1\r\nHost: example.com\r\nX-HTTP-Method-Override: DELETE\r\nX_Original_URL: /admin\r\nX_Forwarded_Host: b\r\nX-Forwarded-Method: PUT\r\nX.HTTP.Method: PUT")
		seen, denials := w.take()
		switch {
		case want == "" && (len(seen) != 1 || len(denials) > 0 || strings.Contains(fmt.Sprint(seen[0].Header), "X")):
			t.Errorf("%s: the host got %v, and the denials are %v", line, seen, denials)
		case want != "" && (status != http.StatusForbidden || len(seen) > 0 || len(denials) != 1 || !strings.HasPrefix(denials[0].Hint+denials[0].Why, want)):
			t.Errorf("%s: status %d, %d reached the host, and the denials are %v", line, status, len(seen), denials)
		}
	}
}

func TestARequestMustStayWithItsHostAndWithHTTP(t *testing.T) {
	w := newWorld(t, false, []string{"TOKEN@example.com", "TOKEN@b.example.com"}, nil, nil)
	for _, c := range []struct{ name, head, why string }{
		{"example.com", "GET / HTTP/1.1\r\nHost: EXAMPLE.com.:443", ""},
		{"", "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: upgrade\r\nUpgrade: h2c", ""},
		{"b.example.com", "GET / HTTP/1.1\r\nHost: example.com", whyOtherHost},
		{"b.example.com", "GET / HTTP/1.1\r\nHost: b.example.com", whyOtherHost},
		{"example.com", "GET / HTTP/1.1\r\nHost: example.com:8443", whyOtherHost},
		{"example.com", "GET / HTTP/1.0", whyOtherHost},
		{"example.com", "TRACE / HTTP/1.1\r\nHost: example.com", whyEcho},
		{"example.com", "CONNECT example.com:443 HTTP/1.1\r\nHost: example.com", whyTunnel},
		{"example.com", "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: upgrade\r\nUpgrade: websocket", whyTunnel},
	} {
		w.send(w.secured(c.name, "example.com:443"), c.head)
		seen, denials := w.take()
		passed := len(seen) == 1 && len(denials) == 0 && seen[0].Host == "example.com" && seen[0].Header.Get("Upgrade") == ""
		refused := len(seen) == 0 && len(denials) == 1 && denials[0].Why == c.why
		if c.why == "" && !passed || c.why != "" && !refused {
			t.Errorf("%q to %q: the host got %v, and the denials are %v", c.head, c.name, seen, denials)
		}
	}
}

func TestTheAuthorityIsConstrainedToTheSites(t *testing.T) {
	authority, _, err := certify([]secret.Site{{Name: "example.com"}, {Name: "::1"}})
	if err != nil {
		t.Fatal(err)
	}
	block, _ := pem.Decode([]byte(authority))
	root, err := x509.ParseCertificate(block.Bytes)
	if err != nil || fmt.Sprint(root.PermittedDNSDomains, root.PermittedIPRanges) != "[invalid example.com] [0.0.0.0/32 ::1/128]" {
		t.Errorf("got %+v, %v", root, err)
	}
}

// By the length of the user's name, the run decides whether the base64 has a character to escape.
func TestALoginIsReplacedWhenItsEchoIsEscaped(t *testing.T) {
	values["MARKS"] = "dummy~0123456789?abcdefgh"
	defer delete(values, "MARKS")
	for _, escaped := range [][]string{{"/", `\/`}, {"+", `\u002B`}, {"+", "%2B", "/", "%2F"}} {
		w := newWorld(t, false, []string{"MARKS@example.com"}, nil, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, strings.NewReplacer(escaped...).Replace(r.Header.Get("Authorization")))
		})
		for _, user := range []string{"a:", "ab:", "abc:"} {
			_, text := w.get("https://example.com/", "Authorization", basic(user+w.policy.Secrets[0].Placeholder))
			if digits := basic(user + values["MARKS"])[len("Basic ")+16:][:8]; strings.Contains(text, digits) {
				t.Errorf("after %q, with %q: %s", user, escaped, text)
			}
		}
	}
}
