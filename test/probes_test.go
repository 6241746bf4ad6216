//go:build linux

package test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

// refusals lists a result's real denials, one string each.
func refusals(res confine.Result) (list []string) {
	for _, d := range res.Denials {
		if !d.Tolerated {
			list = append(list, fmt.Sprint(d.Op, " ", d.Target, " ", d.Count, " ", d.Hint))
		}
	}
	slices.Sort(list)
	return list
}

func (p project) wantRefusals(res confine.Result, want ...string) {
	p.Helper()
	if !slices.Equal(refusals(res), want) || res.ExitCode == nil || *res.ExitCode != 0 {
		p.Errorf("want exit 0 and %q: %s", want, show(res))
	}
}

func (p project) hostListener(address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	p.must(err)
	p.Cleanup(func() { listener.Close() })
	return listener
}

func python(script string, args ...string) []string {
	return append([]string{"--", "python3", "-c", "import os, sys, time\nfrom socket import *\n" + script}, args...)
}

func TestOnlyADatagramThatIsSentIsADenial(t *testing.T) {
	const connected = `
def connected(host, port=9999, family=AF_INET):
    s = socket(family, SOCK_DGRAM)
    s.connect((host, port))
    return s
`
	testenv.Tool(t, "python3")
	everywhere(t, func(p project) {
		for _, grants := range [][]string{nil, {"--allow-host", "192.0.2.1:80"}} {
			p.wantRefusals(p.run(append(grants, python(connected+`
for to in ("192.0.2.9", 0), ("192.0.2.1", 9999): socket().bind((connected(*to).getsockname()[0], 0))
try: connected("2001:db8::1", family=AF_INET6)
except OSError: pass # The host may lack IPv6.
`)...)...))
			p.wantRefusals(p.run(append(grants, python(connected+`
s = connected("192.0.2.1")
s.send(b"x")
try: s.sendmsg([b"x"])
except OSError: pass # Where the call is seen, it fails.
s.connect(("192.0.2.2", 1))
s.connect(("192.0.2.3", 2))
os.write(s.fileno(), b"x")
s.close()
connected("192.0.2.4").send(b"x")
os._exit(0)
`)...)...),
				"connect 192.0.2.1:9999 2 --allow-host 192.0.2.1:9999",
				"connect 192.0.2.3:2 1 --allow-host 192.0.2.3:2",
				"connect 192.0.2.4:9999 1 --allow-host 192.0.2.4:9999")
		}
	})
}

func TestAHeadlessBrowserOnALocalPage(t *testing.T) {
	testenv.Long(t, "it starts a browser")
	if _, err := exec.LookPath("chromium"); err != nil {
		testenv.Skip(t, "%v", err)
	}
	everywhere(t, func(p project) {
		p.write(p.dir+"/page.html", "<script>document.write(6 * 7)</script>")
		out := p.ok("--timeout", "2m", "--", "sh", "-ec", `
			python3 -m http.server 8123 --bind 127.0.0.1 >&2 &
			until curl -so /dev/null 127.0.0.1:8123; do kill -0 $!; sleep 0.05; done
			chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
				--disable-component-update --disable-sync --no-sandbox --user-data-dir="$(mktemp -d)" \
				--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE localhost' --dump-dom http://localhost:8123/page.html
			kill $!`)
		if !strings.Contains(out, "42") {
			p.Errorf("the page is %q", out)
		}
	})
}

func TestALookupCountsOnce(t *testing.T) {
	testenv.Tool(t, "curl")
	everywhere(t, func(p project) {
		p.wantRefusals(p.run("--", "sh", "-c", "curl a.test; curl a.test; curl -4 b.test; curl short; true"),
			"connect a.test 2 --allow-host a.test", "connect b.test 1 --allow-host b.test", "connect short 1 --allow-host short")
	})
}

func TestARefusedBindIsNamed(t *testing.T) {
	testenv.Tool(t, "python3")
	everywhere(t, func(p project) {
		text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start") // Without it, only root may.
		first, err := strconv.Atoi(strings.TrimSpace(string(text)))
		worksOutside := os.Geteuid() == 0 || err == nil && first <= 80
		out, _ := p.confined(python(`socket().bind(("127.0.0.1", 80))`)...).CombinedOutput() // It fails.
		const line = "confine: blocked: listen on 127.0.0.1:80 (no grant is offered: no run can take a port below 1024, so choose a higher one;"
		if strings.Contains(string(out), line) != worksOutside || !strings.Contains(string(out), "PermissionError") {
			p.Errorf("it would work outside: %t, and gave:\n%s", worksOutside, out)
		}
	})
}

func TestAPortOfTheHostsLoopback(t *testing.T) {
	const client = `
port = int(sys.argv[1])
def dial(timeout=None):
    with socket() as s:
        s.settimeout(timeout)
        return s.connect_ex(("127.0.0.1", port)) == 0
`
	testenv.Tool(t, "python3")
	everywhere(t, func(p project) {
		host := p.hostListener("127.0.0.1:0").(*net.TCPListener)
		port := portOf(host)
		denied := "connect 127.0.0.1:" + port + " 2 --allow-port " + port
		p.wantRefusals(p.run(python(client+"assert not dial() and not dial(5)", port)...), denied)
		p.wantRefusals(p.run(python(client+`dial(); time.sleep(1.2); dial(); socket(AF_INET, SOCK_DGRAM).bind(("", port))`, port)...), denied)
		// The run's own server comes at once, comes late, or has gone.
		for _, script := range []string{
			`dial(5); s = create_server(("", port)); assert dial(5)`,
			`dial(); time.sleep(1.2); dial(); s = create_server(("127.0.0.1", port)); assert dial()`,
			`create_server(("", port)).close(); assert not dial()`,
		} {
			p.wantRefusals(p.run(python(client+script, port)...))
		}
		p.must(host.SetDeadline(time.Now().Add(50 * time.Millisecond)))
		if _, err := host.Accept(); err == nil {
			p.Error("the host's server was reached")
		}

		// Nothing would have answered at another address, nor does confine's own listener count.
		other := p.hostListener("127.0.0.2:0")
		port = portOf(other)
		p.wantRefusals(p.run(python(client+"assert not dial()", port)...))
		other.Close()
		p.wantRefusals(p.run(append([]string{"--publish", port}, python(client+"assert not dial()", port)...)...))
	})
}

func TestAWaitOnAPortOfTheHostIsToldWhileItLasts(t *testing.T) {
	const script = `
import select
port = int(sys.argv[1])
while not select.select([0], [], [], 0.1)[0]: socket().connect_ex(("127.0.0.1", port))
create_server(("", port))`
	testenv.Tool(t, "python3")
	everywhere(t, func(p project) {
		port := portOf(p.hostListener("127.0.0.1:0"))
		cmd := p.confined(append([]string{"--timeout", "1m"}, python(script, port)...)...)
		input, err := cmd.StdinPipe()
		p.must(err)
		output, err := cmd.StderrPipe()
		p.must(err)
		p.must(cmd.Start())
		lines := bufio.NewReader(output)
		first, _ := lines.ReadString('\n') // What is missing is found below.
		input.Close()
		rest, _ := io.ReadAll(lines)
		if err := cmd.Wait(); err != nil || !strings.Contains(first, "(allow it with --allow-port "+port+")") || !bytes.Contains(rest, []byte("not blocked after all")) {
			p.Errorf("%v:\n%s%s", err, first, rest)
		}
	})
}
