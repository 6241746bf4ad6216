//go:build linux

package test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

const sshWorldVar = "CONFINE_TEST_SSH_WORLD"

// sshWorld covers the accounts, the host names and ssh's system settings. It
// runs in new mount and network namespaces, with a folder of root's as $1.
const sshWorld = `
ip link set lo up
cd "$1"
mkdir -p etc/conf.d 'more settings'
echo "me:x:$2:$2::$1/account/home:/bin/sh" > passwd
echo "sshd:x:99:99::/:/bin/false" >> passwd
echo "127.0.0.1 localhost" > hosts
echo 'Include /etc/ssh/conf.d/*.conf' > etc/ssh_config
echo "include = \"$1/more settings/nested\" empty # comment" > etc/conf.d/a.conf
ln -s "$1/linked" etc/conf.d/b.conf
echo 'ConnectTimeout 17' > 'more settings/nested'
echo 'ServerAliveInterval 19' > linked
: > etc/empty
chmod -R a+rX,go-w .
install -d -o "$2" account
mount --bind passwd /etc/passwd
mount --bind hosts /etc/hosts
mount --bind etc /etc/ssh
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
cd account
id=$2
shift 2
exec setpriv --reuid "$id" --regid "$id" --groups 2345 "$@"
`

// inSSHWorld runs the test again in that world as root and as a user, and returns true there.
func inSSHWorld(t *testing.T) bool {
	if os.Getenv(sshWorldVar) != "" {
		return true
	}
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Skip(t, "only root can make files of root's")
	}
	for _, tool := range []string{"ssh", "sshd", "git", "ip", "setpriv"} {
		testenv.Tool(t, tool)
	}
	binaries := filepath.Dir(testenv.Binary(t))
	self := filepath.Join(testenv.TempDir(t), "test")
	if out, err := exec.Command("install", "-m755", fmt.Sprintf("/proc/%d/exe", os.Getpid()), self).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, uid := range []int{0, testenv.User} {
		dir := testenv.TempDir(t)
		cmd := exec.Command("sh", "-ec", sshWorld, "sh", dir, fmt.Sprint(uid), self, "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
		cmd.Env = []string{
			sshWorldVar + "=" + dir, "HOME=" + dir + "/account/home", "PATH=" + os.Getenv("PATH"), "CONFINE_TEST_BINARIES=" + binaries,
			testenv.RequireVar + "=" + os.Getenv(testenv.RequireVar),
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
		out, err := cmd.CombinedOutput()
		switch text := strings.ReplaceAll(string(out), "\n", "\n| "); {
		case cmd.Process == nil:
			testenv.Missing(t, "namespace", "make namespaces: %v", err)
		case err != nil || !strings.Contains(text, "--- PASS"):
			t.Errorf("as uid %d: %v\n| %s", uid, err, text)
		case strings.Contains(text, "--- SKIP"):
			defer testenv.Skip(t, "as uid %d:\n| %s", uid, text)
		}
	}
	return false
}

// sshUser has a key in an agent, and knows one of the two keys of a server on port 2222.
type sshUser struct {
	project
	home, socket string
}

func newSSHUser(t *testing.T, backend confine.Backend) sshUser {
	u := sshUser{project{t, testenv.Binary(t), testenv.TempDir(t), backend, os.Environ()}, os.Getenv("HOME"), testenv.TempDir(t) + "/s"}
	u.env = append(u.env, "SSH_AUTH_SOCK="+u.socket)
	server := testenv.TempDir(t)
	t.Cleanup(func() { os.RemoveAll(u.home) })
	u.plain("sh", "-ec", `
		mkdir -p ~/.ssh
		for key in ~/.ssh/id_ed25519 "$0/host"; do ssh-keygen -q -N '' -t ed25519 -f "$key"; done
		ssh-keygen -q -N '' -t ecdsa -f "$0/other"
		echo "[127.0.0.1]:2222 $(cat "$0/host.pub")" > ~/.ssh/known_hosts
		echo 'Compression yes' > ~/.ssh/config
		cp ~/.ssh/id_ed25519.pub "$0/authorized"`, server)
	u.serve("unix", u.socket, "ssh-agent", "-D", "-a", u.socket)
	u.serve("tcp", "127.0.0.1:2222", testenv.Tool(t, "sshd"), "-D", "-f", os.DevNull, "-h", server+"/host", "-h", server+"/other",
		"-oListenAddress=127.0.0.1:2222", "-oPidFile=none", "-oStrictModes=no", "-oAuthorizedKeysFile="+server+"/authorized")
	u.plain("ssh-add", u.home+"/.ssh/id_ed25519")
	return u
}

func (u sshUser) serve(network, address string, args ...string) {
	cmd := u.command(args...)
	u.must(cmd.Start())
	u.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial(network, address); err == nil {
			conn.Close()
			return
		}
	}
	u.Fatalf("%s does not listen", args[0])
}

// refused runs a script that must fail to reach target, and returns that denial.
func (u sshUser) refused(target, script string, flags ...string) confine.Denial {
	u.Helper()
	res := u.run(append(flags, "--", "sh", "-c", script, target)...)
	at := slices.IndexFunc(res.Denials, func(d confine.Denial) bool { return d.Target == target })
	if at < 0 || res.ExitCode == nil || *res.ExitCode == 0 || strings.Contains(string(res.Stdout), "PRIVATE") {
		u.Fatalf("%s: %s", script, show(res))
	}
	return res.Denials[at]
}

func TestSSHAcceptsRootsSettings(t *testing.T) {
	if !inSSHWorld(t) {
		return
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		p, world := project{t, testenv.Binary(t), testenv.TempDir(t), backend, os.Environ()}, os.Getenv(sshWorldVar)
		want := p.plain("ssh", "-G", "git.test")
		if !strings.Contains(want, "connecttimeout 17") || !strings.Contains(want, "serveraliveinterval 19") {
			t.Fatalf("ssh did not read the settings:\n%s", want)
		}
		for _, flags := range [][]string{nil, {"--allow-host", "git.test"}, {"--read-scope", "system", "--read", world}} {
			if got := p.ok(append(flags, "--", "ssh", "-G", "git.test")...); got != want {
				t.Errorf("%q: got\n%s\nwant\n%s", flags, got, want)
			}
		}
		// A copy opens nothing that the policy closes.
		for _, flags := range [][]string{{"--hide", world + "/linked"}, {"--read-scope", "system"}} {
			if res := p.run(append(flags, "--", "cat", world+"/linked")...); len(res.Stdout) > 0 || res.Status != confine.StatusBlocked {
				t.Errorf("%q: %s", flags, show(res))
			}
		}
	})
}

func TestSSHAgent(t *testing.T) {
	if !inSSHWorld(t) {
		return
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		u := newSSHUser(t, backend)
		u.pushes()
		u.keepsKeys()
		u.isLedToTheFlag()
		u.findsKnownHosts()
		u.needsAnAgent()
	})
}

func (u sshUser) pushes() {
	remote := testenv.TempDir(u.T)
	u.plain("sh", "-ec", `git init -q --bare "$0"; git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m pushed`, remote)
	world := os.Getenv(sshWorldVar)
	variants := [][]string{nil, {"--read-scope", "system", "--read", world + "/more settings", "--read", world + "/linked"}}
	if u.backend == confine.BackendNamespace {
		variants = append(variants, []string{"--private-tmp"})
	}
	for i, flags := range variants {
		branch := fmt.Sprint("refs/heads/b", i)
		u.ok(append(flags, "--ssh-agent", "--allow-host", "127.0.0.1:2222", "--", "git", "push", "ssh://127.0.0.1:2222"+remote, "HEAD:"+branch)...)
		u.plain("git", "-C", remote, "rev-parse", "--verify", branch)
	}
	explained := u.plain(u.binary, "explain", "--backend", string(u.backend), "--ssh-agent")
	for _, want := range []string{u.socket + "  (your agent", "SSH_AUTH_SOCK=" + u.socket, "known_hosts  (ssh's known hosts", ".ssh  (reads only"} {
		if !strings.Contains(explained, want) {
			u.Errorf("explain lacks %q:\n%s", want, explained)
		}
	}
}

func (u sshUser) keepsKeys() {
	if d := u.refused(u.home+"/.ssh/id_ed25519", `cat "$0"`, "--ssh-agent"); !d.Tolerated {
		u.Errorf("a look at a key is not tolerated: %+v", d)
	}
	for _, name := range []string{"config", "known_hosts", "authorized_keys"} {
		if d := u.refused(u.home+"/.ssh/"+name, `echo planted >> "$0"`, "--ssh-agent"); d.Tolerated {
			u.Errorf("a write is tolerated: %+v", d)
		}
	}
	u.plain("sh", "-c", "! grep -r planted ~/.ssh")
	u.refused(u.home+"/.ssh/known_hosts", `cat "$0"`, "--ssh-agent", "--hide", u.home+"/.ssh/known_hosts")

	// A key that is made during the run is hidden too.
	cmd := u.confined("--ssh-agent", "--", "sh", "-c", `echo started; read line; cat "$0"; echo ended`, u.home+"/.ssh/id_later")
	in, err := cmd.StdinPipe()
	u.must(err)
	out, err := cmd.StdoutPipe()
	u.must(err)
	u.must(cmd.Start())
	var word string
	_, err = fmt.Fscan(out, &word)
	u.must(err)
	u.write(u.home+"/.ssh/id_later", "PRIVATE\n")
	u.must(in.Close())
	if _, err := fmt.Fscan(out, &word); err != nil || word != "ended" {
		u.Errorf("a later key: read %q, %v", word, err)
	}
	u.must(cmd.Wait())
}

func (u sshUser) isLedToTheFlag() {
	for target, script := range map[string]string{
		u.socket: `SSH_AUTH_SOCK=$0 ssh-add -l`, u.home + "/.ssh/known_hosts": "ssh -oBatchMode=yes -p2222 127.0.0.1 true",
	} {
		d := u.refused(target, script, "--allow-host", "127.0.0.1:2222")
		if !strings.Contains(d.Why, "--ssh-agent") || !strings.HasPrefix(d.Hint, "--tolerate") {
			u.Errorf("%s: %+v", script, d)
		}
		u.ok("--ssh-agent", "--allow-host", "127.0.0.1:2222", "--", "sh", "-c", script, target)
	}
}

func (u sshUser) findsKnownHosts() {
	known := u.home + "/.ssh/known_hosts"
	want := u.plain("cat", known, known)
	// It is a link to a file beside it, then to one elsewhere, and the folder is too large to outline.
	for _, change := range []string{
		":", "mv known_hosts known_hosts.work; ln -s known_hosts.work known_hosts",
		"mv known_hosts.work ../hosts; ln -sf ../hosts known_hosts", "touch $(seq 70)",
	} {
		u.plain("sh", "-ec", "cd ~/.ssh; "+change)
		for _, flag := range []string{"--read-scope=host", "--read-scope=system", "--read=" + u.home + "/.ssh/config"} {
			if got := u.ok("--ssh-agent", flag, "--", "sh", "-c", `cat "$0" ~/.ssh/known_hosts`, known); got != want {
				u.Errorf("%s, %s: got %q", change, flag, got)
			}
		}
	}
	u.plain("ln", "-s", u.home+"/.ssh/id_ed25519", u.dir+"/planted")
	for _, target := range []string{"id_ed25519", u.dir + "/planted"} {
		u.plain("ln", "-sf", target, known)
		res := u.run("--ssh-agent", "--", "sh", "-c", `cat "$0" ~/.ssh/*`, known)
		if !res.Started || len(res.Stdout) > 0 || !strings.Contains(fmt.Sprint(res.Warnings), "stays hidden") {
			u.Errorf("a link to %s: %s", target, show(res))
		}
	}
}

func (u sshUser) needsAnAgent() {
	u.plain("ln", "-s", u.socket, u.home+"/.ssh/agent")
	u.plain("ln", "-s", u.socket, u.dir+"/agent")
	u.env = append(u.env, "SSH_AUTH_SOCK="+u.home+"/.ssh/agent")
	u.ok("--ssh-agent", "--", "ssh-add", "-l")
	for socket, want := range map[string]string{
		"": "SSH_AUTH_SOCK is not set", u.dir + "/gone": "no socket", u.dir + "/agent": "a run could have made", u.socket: "is hidden",
	} {
		u.env = append(u.env, "SSH_AUTH_SOCK="+socket)
		res := u.run("--ssh-agent", "--env", "SSH_AUTH_SOCK="+u.socket, "--hide", u.socket, "--", "true")
		if res.Started || res.Reason.Code != confine.ReasonInvalid || !strings.Contains(res.Reason.Message, want) || !strings.Contains(res.Reason.Message, "--ssh-agent") {
			u.Errorf("%q: %s", socket, show(res))
		}
	}
}
