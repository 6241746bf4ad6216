//go:build linux

package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// A workload is a script that needs a loopback, a terminal or System V IPC, and no flag.
// Its $PORT is taken on the host, so a server can have it only on a loopback of the run's own.
type workload struct{ tool, script, want string }

var workloads = []workload{
	{"node", `node -e '
		const server = require("http").createServer((request, response) => response.end("from " + request.socket.remoteAddress))
		server.listen(process.env.PORT, "0.0.0.0", async () => {
			console.log(await (await fetch("http://localhost:" + process.env.PORT)).text())
			process.exit()
		})'`, "from 127.0.0.1\n"},
	{"redis-server", `
		redis-server --port $PORT --save '' >&2 &
		until redis-cli -p $PORT ping >&2; do kill -0 $!; sleep 0.05; done
		redis-benchmark -p $PORT -c 10 -n 200 -t incr -q >&2
		redis-cli -p $PORT get counter:__rand_int__
		redis-cli -p $PORT shutdown
		wait $!`, "200\n"},
	{"erl", `erl -noshell -eval '
		Port = list_to_integer(os:getenv("PORT")),
		{ok, Listener} = gen_tcp:listen(Port, [{active, false}]),
		{ok, Client} = gen_tcp:connect({127,0,0,1}, Port, []),
		{ok, Server} = gen_tcp:accept(Listener),
		ok = gen_tcp:send(Client, "hello"),
		io:format("~p~n", [gen_tcp:recv(Server, 5)]),
		halt().'`, `{ok,"hello"}`},
	// Left alone, tmux puts its socket in /tmp.
	{"tmux", `
		tmux -S socket -f /dev/null new-session -d -x 91 -y 17 'stty size >size; tmux wait-for -S done; cat'
		tmux -S socket wait-for done
		tmux -S socket kill-server
		cat size`, " 91\n"},
	{"script", `script -qec 'echo hello >/dev/tty; tty' /dev/null`, "hello\r\n/dev/pts/"},
	{"python3", `python3 -c 'import pty; pty.spawn(["sh", "-c", "test -t 0 && echo a terminal"])'`, "a terminal\r\n"},
	// In a user namespace the real chown fails with EINVAL, which fakeroot does not hide.
	{"fakeroot-sysv", `FAKEROOTDONTTRYCHOWN=1 fakeroot-sysv sh -ec 'touch file; chown 7:8 file; stat -c %u:%g file'`, "7:8\n"},
}

func portOf(listener net.Listener) string {
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// hostServer greets each client on the host's loopback, and returns its port.
func (p project) hostServer() string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the host") }))
	p.Cleanup(server.Close)
	return portOf(server.Listener)
}

// eachWorkload gives each a folder of its own, and has run return its result.
func (p project) eachWorkload(run func(p project, args ...string) confine.Result) {
	for _, w := range workloads {
		p.Run(w.tool, func(t *testing.T) {
			testenv.Tool(t, w.tool)
			p := project{t, p.binary, testenv.TempDir(t), p.backend, p.env}.withOwnHome()
			res := run(p, "--timeout", "1m", "--env", "PORT="+p.hostServer(), "--", "sh", "-ec", w.script)
			if res.Status != confine.StatusOK {
				p.Fatalf("%s", show(res))
			}
			p.want(string(res.Stdout), w.want)
		})
	}
}

func TestServersAndTerminals(t *testing.T) {
	everywhere(t, func(p project) { p.eachWorkload(project.run) })
}

func TestServersAndTerminalsInAContainer(t *testing.T) {
	t.Parallel()
	needs.Backend(t, confine.BackendLandlock)
	p := project{T: t, binary: testenv.Binary(t)}
	p.eachWorkload(func(p project, args ...string) (res confine.Result) {
		decode(p.T, p.on(docker20, append([]string{"run", "--json"}, args...)...), &res)
		return res
	})
}

func TestJavaServer(t *testing.T) {
	testenv.Long(t, "it compiles Java")
	everywhere(t, func(p project) {
		testenv.Tool(p, "javac")
		p.write(p.dir+"/Server.java", `import java.net.*;

public class Server {
	public static void main(String[] args) throws Exception {
		int port = Integer.parseInt(args[0]);
		var server = com.sun.net.httpserver.HttpServer.create(new InetSocketAddress(port), 0);
		server.createContext("/", exchange -> exchange.sendResponseHeaders(204, -1));
		server.start();
		var url = URI.create("http://" + InetAddress.getLocalHost().getHostAddress() + ":" + port).toURL();
		var loopback = NetworkInterface.getByInetAddress(InetAddress.getLoopbackAddress());
		System.out.println(((HttpURLConnection) url.openConnection()).getResponseCode() + " on " + loopback.getName());
		server.stop(0);
	}
}
`)
		p.want(p.ok("--", "java", "Server.java", p.hostServer()), "204 on lo\n")
	})
}

func TestCurlReachesOnlyAnAllowedPort(t *testing.T) {
	everywhere(t, func(p project) {
		testenv.Tool(p, "curl")
		p = p.withOwnHome()
		allowed, other := p.hostServer(), p.hostServer()
		res := p.run("--allow-port", allowed, "--", "sh", "-c", `for port; do curl -s localhost:$port || echo "failed with $?"; done`, "sh", allowed, other)
		p.want(string(res.Stdout), "the host\nfailed with 7\n")
		if len(res.Denials) != 1 || res.Denials[0].Hint != "--allow-port "+other || res.Status != confine.StatusBlocked {
			p.Errorf("the other port is not named: %s", show(res))
		}
	})
}

func TestPublishedServer(t *testing.T) {
	everywhere(t, func(p project) {
		testenv.Tool(p, "node")
		free, err := net.Listen("tcp", "127.0.0.1:0")
		p.must(err)
		p.must(free.Close())
		cmd := p.confined("--timeout", "1m", "--publish", portOf(free), "--", "node", "-e", `
			const server = require("net").createServer(client => { client.end("the run"); server.close() })
			server.listen(process.argv[1], () => console.log("listening"))`, portOf(free))
		out, err := cmd.StdoutPipe()
		p.must(err)
		p.must(cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		p.must(err)
		client, err := net.Dial("tcp", free.Addr().String())
		p.must(err)
		got, err := io.ReadAll(client)
		p.must(err)
		p.must(client.Close())
		p.want(string(got), "the run")
		p.must(cmd.Wait())
	})
}
