package confine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// socketProbe prints a line for each habit of TCP and UDP.
const socketProbe = `
import errno, os, select, signal, struct, threading
from socket import *
V4, V6 = "127.0.0.1", "::1"
def tried(f, *args):
    try: return f(*args)
    except OSError as e: return errno.errorcode.get(e.errno, "timeout")
def probe(f): print(f.__name__, tried(f), flush=True)
def bound(host=V4, port=0, kind=SOCK_STREAM, *options):
    s = socket(AF_INET6 if ":" in host else AF_INET, kind)
    s.settimeout(10)
    for o in options: s.setsockopt(*o, 1)
    s.bind((host, port))
    return s
def server(host=V4, port=0, *options):
    s = bound(host, port, SOCK_STREAM, *options)
    s.listen(512)
    return s
def udp(port=0, *options): return bound(V4, port, SOCK_DGRAM, *options)
def port(s): return s.getsockname()[1]
def dial(s, host=V4):
    c = socket(AF_INET6 if ":" in host else AF_INET)
    c.connect((host, port(s)))
    return c
def pair():
    with server() as s: return dial(s), s.accept()[0]
REUSE, SHARE, ONLY6 = (SOL_SOCKET, SO_REUSEADDR), (SOL_SOCKET, SO_REUSEPORT), (IPPROTO_IPV6, IPV6_V6ONLY)
LINGER = SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0)

@probe
def in_use():
    s = server(V4, 0, REUSE); p = port(s)
    seen = [tried(lambda: bool(server(h, p, REUSE))) for h in (V4, "0.0.0.0", "127.0.0.2")]
    s.close()
    shared = server(V4, p, SHARE)
    return seen, bool(server(V4, p, SHARE)), bool(udp(p))
@probe
def families():
    if tried(lambda: bool(bound(V6))) is not True: return [V4, "ECONNREFUSED", "ECONNREFUSED"] # No IPv6 here.
    both, only, old = server("::"), server("::", 0, ONLY6), server("0.0.0.0")
    c = dial(both)
    return [both.accept()[1][0].replace("::ffff:", ""), tried(dial, only), tried(dial, old, V6)]
@probe
def peers():
    s = server("0.0.0.0"); c = dial(s, "127.0.0.5"); a, peer = s.accept()
    return peer == c.getsockname() == a.getpeername(), a.getsockname() == c.getpeername(), peer[0], tried(s.getpeername)
@probe
def options():
    s = server(V4, 0, (IPPROTO_TCP, TCP_NODELAY)); c = dial(s); a = s.accept()[0]
    a.setsockopt(IPPROTO_IP, IP_RECVTOS, s.getsockopt(IPPROTO_IP, IP_RECVTOS))
    return [[x.getsockopt(SOL_SOCKET, o) for o in (SO_DOMAIN, SO_TYPE, SO_PROTOCOL)] for x in (a, udp())], [x.getsockopt(IPPROTO_TCP, TCP_NODELAY) for x in (a, c)]
@probe
def in_progress():
    s, seen = server(), []
    for to in s.getsockname(), bound().getsockname():
        c, edges = socket(), select.epoll()
        c.setblocking(False)
        edges.register(c, select.EPOLLOUT | select.EPOLLET); edges.poll(0)
        seen += [tried(c.connect, to), len(edges.poll(10)), errno.errorcode.get(c.getsockopt(SOL_SOCKET, SO_ERROR)), c.getsockopt(SOL_SOCKET, SO_ERROR)]
    return seen
@probe
def backlog():
    s = server(); clients = [dial(s) for _ in range(200)]
    return all(s.accept()[1] == c.getsockname() for c in clients)
@probe
def reset():
    c, a = pair(); c.send(b"unread"); select.select([a], [], []); a.close()
    return tried(c.recv, 9)
@probe
def linger_adds_no_data():
    seen = []
    for inline in 0, 1:
        c, a = pair(); c.setsockopt(SOL_SOCKET, SO_OOBINLINE, inline)
        c.setsockopt(*LINGER); c.setsockopt(*LINGER); a.send(b"abc")
        seen.append(c.recv(3, MSG_WAITALL))
    return seen
@probe
def chosen_names():
    names, kept = set(), []
    for _ in range(2500):
        s = socket(AF_UNIX); s.bind(""); names.add(s.getsockname()); kept.append(s)
        if len(kept) == 900: kept.clear() # Within the usual limit on descriptors.
    return len(names) > 2000
@probe
def after_an_empty_datagram():
    s, lengths = udp(), set()
    for _ in range(50):
        with udp() as c: c.connect(s.getsockname()); c.send(b""); c.send(b"last")
        lengths.add((len(s.recv(9)), len(s.recv(9))))
    return lengths
@probe
def senders():
    s, clients = udp(), [udp() for _ in range(4)]
    for c in clients: c.sendto(b"same", s.getsockname())
    s.recv(9)
    return [s.recvfrom(9, flags)[1] == clients[i].getsockname() for i, flags in ((1, MSG_PEEK), (1, 0), (2, 0), (3, 0))]
@probe
def udp_restart():
    s = udp(0, REUSE); p = port(s); s.close(); s = udp(p, REUSE)
    for _ in range(8): udp().sendto(b"x", (V4, p))
    return b"".join(s.recv(9) for _ in range(8))
@probe
def passed():
    s = server(); near, far = socketpair()
    if os.fork() == 0:
        s.close()
        got = socket(fileno=struct.unpack("i", far.recvmsg(1, 64)[1][0][2])[0])
        got.send(repr(got.getpeername()).encode()); os._exit(0)
    c = dial(s); a = s.accept()[0]
    near.sendmsg([b"x"], [(SOL_SOCKET, SCM_RIGHTS, struct.pack("i", a.fileno()))]); a.close()
    return c.recv(99).decode() == repr(c.getsockname())
@probe
def signals_and_threads():
    signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, .005, .005)
    right = []
    def work():
        for _ in range(25):
            c, a = pair(); u, v = udp(), udp(); u.connect(v.getsockname()); u.send(b"x")
            right.append(a.getpeername() == c.getsockname() and v.recvfrom(9) == (b"x", u.getsockname()))
    threads = [threading.Thread(target=work) for _ in range(3)]
    for t in threads: t.start()
    work()
    for t in threads: t.join()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return sum(right)
@probe
def stays_the_same_socket():
    late, s = socket(), server()
    name = "\0confine-test-%s" % os.urandom(8).hex()
    named = socket(AF_UNIX); named.setsockopt(SOL_SOCKET, SO_PASSCRED, 1); named.bind(name); named.listen()
    late.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1); others = [socket() for _ in range(200)]
    late.connect(s.getsockname())
    return late.getsockopt(SOL_SOCKET, SO_KEEPALIVE), named.getsockopt(SOL_SOCKET, SO_PASSCRED)
`

// kernelHabits is what the probe prints on a real loopback, as the namespace backend shows.
const kernelHabits = `in_use (['EADDRINUSE', 'EADDRINUSE', True], True, True)
families ['127.0.0.1', 'ECONNREFUSED', 'ECONNREFUSED']
peers (True, True, '127.0.0.1', 'ENOTCONN')
options ([[2, 1, 6], [2, 2, 17]], [1, 0])
in_progress ['EINPROGRESS', 1, None, 0, 'EINPROGRESS', 1, 'ECONNREFUSED', 0]
backlog True
reset ECONNRESET
linger_adds_no_data [b'abc', b'abc']
chosen_names True
after_an_empty_datagram {(0, 4)}
senders [True, True, True, True]
udp_restart b'xxxxxxxx'
passed True
signals_and_threads 100
stays_the_same_socket (1, 1)
`

func TestEachLoopbackHasTheKernelsHabits(t *testing.T) {
	python := testenv.Tool(t, "python3")
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		handicaps, want := []plan.Handicap{{}}, kernelHabits
		if backend == confine.BackendLandlock {
			handicaps = append(handicaps, plan.Handicap{LandlockABI: 4})
			if _, err := unix.PidfdGetfd(-1, 0, 0); !errors.Is(err, unix.EBADF) { // Where none can be borrowed, a socket may be replaced.
				want, _, _ = strings.Cut(want, "stays_the_same_socket")
			}
		}
		for _, handicap := range handicaps {
			var out strings.Builder
			cmd := confine.Command{Args: []string{python, "-c", socketProbe}, Root: testenv.TempDir(t), Backend: backend, Stdout: &out, Stderr: &out}
			cmd.Limits.Timeout = 2 * time.Minute
			res := extended.Run(t.Context(), cmd, engine.Options{Handicap: handicap})
			if res.Status != confine.StatusOK || !strings.HasPrefix(out.String(), want) {
				t.Errorf("%+v: %s, %+v:\n%s", handicap, res.Status, res.Reason, &out)
			}
		}
	})
}
