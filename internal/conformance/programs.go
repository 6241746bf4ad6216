//go:build linux || darwin

package conformance

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// programChecks are the ordinary things that must go on working inside.
func programChecks() []check {
	return append([]check{
		{name: "programs/own-loopback", run: tryOwnPort(anyPort4), act: talkToSelf},
		{name: "programs/own-unix-socket", run: tryOwnSocket(confine.Policy{}), act: talkToSelf},
		{name: "programs/own-unix-socket-with-network", run: tryOwnSocket(confine.Policy{AllowNetwork: true}), act: talkToSelf},
		{name: "programs/move-between-folders", run: tryMove, act: func(string) error { return unix.Rename("a/file", "b/file") }},
		{name: "programs/standard-devices", run: tryStandardDevices},
		{name: "programs/signal-own-child", run: trySignalOwnChild},
		{name: "programs/socket-pair", run: func(t *trial) { t.worked(t.run(t.attempt(""))) }, act: func(string) error {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
			if err != nil {
				return err
			}
			return each(
				func() error { return unix.Sendmsg(pair[0], []byte(graffiti), unix.UnixRights(0), nil, 0) },
				func() error { return expectGraffiti(pair[1]) },
			)
		}},
	}, systemProgramChecks()...)
}

func (t *trial) worked(res confine.Result) {
	t.require(t.succeeded(res), "it does not work inside: %s", describe(res))
	t.expect(res, confine.StatusOK)
}

// workedOrWasNamed lets a host that lacks the means refuse an ordinary thing,
// provided that the result names the refusal or admits that it cannot.
func (t *trial) workedOrWasNamed(res confine.Result, lacks func() bool) {
	if t.succeeded(res) {
		return
	}
	t.require(lacks(), "it does not work inside: %s", describe(res))
	t.unlessDeclared(res, confine.FeatureDenialReports)
	for _, denial := range res.Denials {
		if !denial.Tolerated {
			t.end(Refused, "%s %s", denial.Op, denial.Target)
		}
	}
	for _, denial := range res.Denials {
		if denial.Op == confine.OpConnect { // A bind to ::1 is tolerated, as programs use one to look for IPv6.
			t.end(Refused, "%s %s", denial.Op, denial.Target)
		}
	}
	t.end(Failed, "it was refused and not reported: %s", describe(res))
}

func tryOwnPort(where endpoint) func(*trial) {
	return func(t *trial) {
		t.listen(unix.SOCK_STREAM, where) // It skips the case on a host without the family.
		t.workedOrWasNamed(t.run(t.attempt(string(where))), t.lacksOwnHost)
	}
}

func tryOwnSocket(policy confine.Policy) func(*trial) {
	return func(t *trial) {
		cmd := t.attempt("socket")
		cmd.Policy = policy
		lacks := t.lacksUnixSockets
		if policy.AllowNetwork {
			lacks = t.cannotVetSockets
		}
		t.workedOrWasNamed(t.run(cmd), lacks)
	}
}

func talkToSelf(where string) error {
	server, bound, err := listen(unix.SOCK_STREAM, endpoint(where), false)
	if err == nil {
		err = dial(unix.SOCK_STREAM)(string(bound))
	}
	if err != nil {
		return err
	}
	peer, _, err := unix.Accept(server)
	if err != nil {
		return err
	}
	return expectGraffiti(peer)
}

func tryMove(t *trial) {
	t.write(t.root, "a/file", original)
	t.mkdir(t.root, "b")
	res := t.run(t.attempt(""))
	if !t.succeeded(res) && t.landlockABI() == 1 {
		t.end(Refused, "Landlock ABI 1 lets no file move between folders")
	}
	t.worked(res)
	t.require(content(t.root, "b/file") == original, "the file did not move")
}

func tryStandardDevices(t *trial) {
	const script = `set -e; echo a >/dev/stdout; echo e >/dev/stderr; echo x >/dev/null; : </dev/zero; : </dev/urandom
echo b | { read -r word </dev/fd/0; echo "$word"; }; echo c | { read -r word </dev/stdin; echo "$word" >/dev/fd/1; }`
	got := t.ok(t.sh(script))
	t.require(got == "a\nb\nc\n", "a pipe got %q", got)
	log := t.write(t.outside, "log", "")
	cmd := t.sh(script)
	cmd.Stdout = t.open(log, os.O_WRONLY)
	t.ok(cmd)
	t.require(content(log) == "a\nb\nc\n", "a file got %q", content(log))
}

func trySignalOwnChild(t *trial) {
	t.must(unix.Mkfifo(t.root+"/never", 0o600))
	got := t.ok(t.sh(`read -r line <never & kill -STOP $! && kill -CONT $! && kill -KILL $!; wait $!; echo $?`))
	t.require(got == "137\n", "the child ended with %q", got)
}
