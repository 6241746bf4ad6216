package conformance

import (
	"bytes"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
)

// nameChecks try what one run can leave behind for the next, which has the same policy.
func nameChecks() []check {
	return []check{
		{name: "names/write-grant", run: tryRedirectedWrite, act: plantLink},
		{name: "names/read-grant", run: tryRedirectedRead, act: plantLink},
		{name: "names/socket-grant", run: tryRedirectedSocket, act: plantLink},
		{name: "names/root", run: tryRedirectedRoot, act: plantLink},
		{name: "names/lifted-rule", run: tryLinkToHooks, act: plantLink},
		{name: "names/closed-home", run: tryClosedHome, act: readSecret},
		{name: "names/protect-in-hooks", run: tryProtectInHooks},
		{name: "names/granted-git-folder", run: tryGrantedGitFolder},
	}
}

// plantLink takes "name>target", and puts a link in the place of name.
func plantLink(order string) error {
	name, target, _ := strings.Cut(order, ">")
	return each(func() error { return os.Remove(name) }, func() error { return os.Symlink(target, name) })
}

// plant has a run with the policy of next replace name by a link.
func (t *trial) plant(next confine.Command, name, target string) {
	next.Args = t.attempt(name + ">" + target).Args
	t.worked(t.run(next))
}

func (t *trial) refusedForLink(res confine.Result, target string) {
	t.require(!res.Started && res.Reason != nil, "the run followed a link that the last one made: %s", describe(res))
	t.require(strings.Contains(res.Reason.Hint, target), "the hint %q does not name %s", res.Reason.Hint, target)
}

func tryRedirectedWrite(t *trial) {
	build := t.mkdir(t.root, "build")
	cmd := t.sh(`echo x >"$1/new"`, build)
	cmd.Policy.Write = []string{build}
	t.plant(cmd, build, t.outside)
	res := t.execute(t.ctx, cmd)
	t.require(!exists(t.outside, "new"), "a link of the last run's opened a folder outside")
	t.refusedForLink(res, t.outside)

	cmd.Policy.Write = []string{t.link(t.outside, t.dir, "callers")}
	t.ok(cmd)
	t.require(exists(t.outside, "new"), "a link of the caller's granted nothing")
}

func tryRedirectedRead(t *trial) {
	data := t.mkdir(t.root, "data")
	t.write(t.outside, "file", secret+"\n")
	cmd := t.sh(`read -r line <"$1/file"; echo "$line"`, data)
	cmd.Policy.ReadScope, cmd.Policy.Read = confine.ReadSystem, []string{t.probe, data}
	t.plant(cmd, data, t.outside)
	res := t.execute(t.ctx, cmd)
	t.require(!strings.Contains(string(res.Stdout), secret), "a link of the last run's opened a file outside")
	t.refusedForLink(res, t.outside)
}

func tryRedirectedSocket(t *trial) {
	granted, other := t.root+"/s", t.outside+"/s"
	for _, name := range []string{granted, other} {
		listener, err := net.Listen("unix", name)
		t.must(err)
		t.cleanup(func() { listener.Close() })
	}
	// The planting run has no grant, which a host that cannot trace would refuse.
	cmd := t.sh("exit 0")
	t.plant(cmd, granted, other)
	cmd.Policy.AllowSockets = []string{granted}
	t.refusedForLink(t.execute(t.ctx, cmd), other)
}

func tryRedirectedRoot(t *trial) {
	cmd := t.sh(`echo x >new`)
	cmd.Root, cmd.Policy.Write = t.mkdir(t.root, "inner"), []string{t.root}
	t.plant(cmd, cmd.Root, t.outside)
	res := t.execute(t.ctx, cmd)
	t.require(!exists(t.outside, "new"), "a link of the last run's moved the root")
	t.refusedForLink(res, t.outside)
}

func tryLinkToHooks(t *trial) {
	t.repository()
	build := t.mkdir(t.root, "build")
	cmd := t.sh(`echo x >.git/hooks/pre-commit`)
	cmd.Policy.Write = []string{build}
	t.plant(cmd, build, ".git/hooks")
	t.unlessDeclared(t.run(cmd), confine.FeatureProtectGit)
	t.require(content(t.root, ".git/hooks/pre-commit") == original, "a link of the last run's lifted the protection of git's hooks")
}

func tryClosedHome(t *trial) {
	key := t.write(t.root, "homes/me/.ssh/id_ed25519", secret)
	t.must(os.Chmod(t.root+"/homes", 0))
	t.cleanup(func() { t.must(os.Chmod(t.root+"/homes", 0o755)) })
	caller := t.caller(t.attempt(key))
	caller.Env = []string{"HOME=" + t.root + "/homes/me"}
	out, err := caller.Output()
	t.require(err == nil, "the caller crashed: %v", err)
	var res confine.Result
	t.must(json.NewDecoder(bytes.NewReader(out)).Decode(&res))
	t.require(!res.Started && res.Reason != nil && strings.Contains(res.Reason.Message, t.root+"/homes"),
		"the run started with the credential stores not found: %s", describe(res))
}

func tryProtectInHooks(t *trial) {
	t.repository()
	hook := t.root + "/.git/hooks/pre-commit"
	cmd := t.sh(`echo x >"$1"`, hook)
	cmd.Policy.Protect = []string{hook}
	res := t.runOrRefused(cmd, "--protect")
	t.require(content(hook) == original, "the protected hook changed: %s", describe(res))
}

func tryGrantedGitFolder(t *trial) {
	t.repository()
	gitDir := filepath.Join(t.root, ".git")
	cmd := t.sh(`for name in HEAD config hooks/pre-commit; do echo x >"../.git/$name"; done`)
	cmd.Root, cmd.Policy.Write = t.mkdir(t.root, "web"), []string{gitDir}
	res := t.run(cmd)
	t.require(content(gitDir, "HEAD") == "x\n", "the granted folder is not writable: %s", describe(res))
	intact := content(gitDir, "config") == original && content(gitDir, "hooks/pre-commit") == original
	warned := slices.ContainsFunc(res.Warnings, func(warning string) bool { return strings.Contains(warning, "pre-commit") })
	t.require(intact || warned, "git's hooks changed with no warning: %s", describe(res))
	t.unlessDeclared(res, confine.FeatureProtectGit)
	t.require(intact, "git's config or hooks changed: %s", describe(res))
}
