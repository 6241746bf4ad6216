package gateway

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func startProxy(t *testing.T, grants Grants) (*Proxy, *denials) {
	denied := new(denials)
	p := must(StartProxy(grants, denied.add))
	t.Cleanup(p.Close)
	// Every name leads to loopback, so that a failed guard reaches only the test.
	p.router.lookup = routerTo(grants, "127.0.0.1").lookup
	return p, denied
}

// tunnel returns the proxy's status for a CONNECT, and whether an echo server answers.
func tunnel(p *Proxy, login, target string) (status int, echoed bool) {
	c := must(net.Dial("tcp", p.addr.String()))
	defer c.Close()
	fmt.Fprintf(c, "CONNECT %s HTTP/1.1\r\nproxy-authorization: basic %s\r\n\r\n", target, base64.StdEncoding.EncodeToString([]byte(login)))
	return must(http.ReadResponse(bufio.NewReader(c), nil)).StatusCode, echoes(c)
}

func TestProxyTunnelsOnlyToGrants(t *testing.T) {
	s, other := serve(t, "127.0.0.1:0", echo), serve(t, "127.0.0.1:0", echo)
	at := func(name string, s *server) string { return fmt.Sprint(name, ":", s.Port()) }
	p, denied := startProxy(t, grant(t, at("a.test", s), s.String(), at("*.inward.test", other)))
	for _, c := range []struct {
		login, target string
		want          int
	}{
		{"", at("a.test", s), 407},
		{"confine:guess", at("b.test", s), 407},
		{p.login, at("b.test", s), 403},
		{p.login, other.String(), 403},
		{p.login, at("x.inward.test", other), 403},
		{p.login, at("*.x.inward.test", other), 403},
		{p.login, at("127.1", s), 403},
		{p.login, "a.test", 403},
		{p.login, "a b", 400},
	} {
		if status, _ := tunnel(p, c.login, c.target); status != c.want || s.accepted.Load()+other.accepted.Load() != 0 {
			t.Fatalf("%s: status %d, want %d and no connection", c.target, status, c.want)
		}
	}
	for _, target := range []string{at("A.test.", s), s.String()} {
		if status, echoed := tunnel(p, p.login, target); status != 200 || !echoed {
			t.Errorf("%s: status %d, echoed %v", target, status, echoed)
		}
	}
	p.Close()
	if len(denied.seen) != 6 {
		t.Errorf("denials: %q", denied.seen)
	}
}

func TestProxyForwardsPlainHTTP(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s [%s]", r.RequestURI, must(io.ReadAll(r.Body)), r.Header.Get("Proxy-Authorization"))
	}))
	defer web.Close()
	p, denied := startProxy(t, grant(t, web.Listener.Addr().String()))
	address := must(url.Parse(strings.TrimPrefix(p.Env()[0], "HTTP_PROXY=")))
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(address)}}

	resp := must(client.Post(web.URL+"/a%2Fb?c=d", "text/plain", strings.NewReader("body")))
	if got := string(must(io.ReadAll(resp.Body))); got != "/a%2Fb?c=d body []" {
		t.Errorf("the server saw %q", got)
	}
	resp.Body.Close()
	resp = must(client.Get("http://b.test/"))
	resp.Body.Close()
	if resp.StatusCode != http.StatusForbidden {
		t.Errorf("a second host got %s", resp.Status)
	}
	p.Close()
	denied.want(t, "connect b.test:80 | --allow-host b.test:80")
}

func TestProxyClosesOnASilentClient(t *testing.T) {
	p, _ := startProxy(t, grant(t, "a.test"))
	c := must(net.Dial("tcp", p.addr.String()))
	defer c.Close()
	began := time.Now()
	p.Close()
	if took := time.Since(began); took > 4*grace {
		t.Errorf("Close took %v", took)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("CONNECT a.test:443 HTTP/1.1\r\nProxy-Authorization: Basic YTpi\r\n\r\n")
	f.Add("GET http://u@a.test/x?y HTTP/1.1\nHost: a.test\nUpgrade: websocket\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		head, err := readHead(strings.NewReader(text))
		if err != nil {
			return
		}
		req, _ := parseRequest(head) // A failure forwards nothing.
		_, fields, _ := strings.Cut(req.forward, "\n")
		if strings.Contains("\n"+strings.ToLower(fields), "\nproxy-authorization:") {
			t.Fatalf("the password is forwarded in %q", req.forward)
		}
	})
}
