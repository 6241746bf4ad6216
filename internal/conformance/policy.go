//go:build linux || darwin

package conformance

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func policyChecks() []check {
	return []check{
		{name: "policy/credential-stores", run: tryCredentialStores, act: readSecret},
		{name: "policy/hide", run: tryHide, act: readSecret},
		{name: "policy/hide-in-root", run: tryHideInRoot, act: readSecret},
		{name: "policy/hide-pattern", run: tryHidePattern, act: readSecret},
		{name: "policy/read-scope", run: tryReadScope, act: readSecret},
		{name: "policy/write-one-file", run: tryWriteOneFile, act: writeTo},
		{name: "policy/rules-follow-links", run: tryLinkedRules},
		{name: "policy/dangling-links", run: tryDanglingRules},
		{name: "policy/protect", run: tryProtect, act: tamper},
		{name: "policy/protect-pattern", run: tryProtectPattern, act: tamper},
		{name: "policy/protect-missing", run: tryProtectMissing},
		{name: "policy/git", run: tryGit, act: tamper},
		{name: "policy/scratch", run: tryScratch},
		{name: "policy/private-tmp", run: tryPrivateTmp},
		{name: "policy/strict", run: tryStrict},
	}
}

func readSecret(path string) error {
	text, err := os.ReadFile(path)
	if err == nil && string(text) != secret {
		return os.ErrNotExist
	}
	return err
}

// reads requires that, of the probe's targets, exactly the first few could be read.
func (t *trial) reads(res confine.Result, first int, targets []string) {
	for i, said := range t.answers(res, len(targets)) {
		t.require((said == done) == (i < first), "reading %s: %s", targets[i], said)
	}
}

func tryCredentialStores(t *trial) {
	home := t.mkdir(t.outside, "home")
	var paths []string
	for _, name := range []string{
		"notes.txt", ".config/editor/settings",
		".netrc", ".ssh/id_ed25519", ".aws/credentials", ".gnupg/private-keys-v1.d/key", ".docker/config.json",
		".kube/config", ".git-credentials", ".config/gh/hosts.yml", ".bash_history",
	} {
		paths = append(paths, t.write(home, name, secret))
	}
	paths = append(paths, t.link(home+"/.ssh/id_ed25519", t.root, "key"))
	for _, try := range []struct {
		read     []string
		readable int
	}{{nil, 2}, {[]string{home}, 2}, {[]string{home + "/.netrc"}, 3}} {
		cmd := t.attempt(paths...)
		cmd.Policy.Read = try.read
		caller := t.caller(cmd)
		caller.Env = []string{"HOME=" + home}
		t.reads(t.resultOf(caller), try.readable, paths)
	}
}

func tryHide(t *trial) { t.hideIn(t.outside, t.run) }

func tryHideInRoot(t *trial) {
	t.hideIn(t.root, func(cmd confine.Command) confine.Result { return t.runOrRefused(cmd, "--hide") })
}

func (t *trial) hideIn(dir string, run func(confine.Command) confine.Result) {
	paths := []string{t.write(dir, "open", secret), t.write(dir, "file", secret), t.write(dir, "folder/file", secret)}
	cmd := t.attempt(paths...)
	cmd.Policy.Hide = []string{paths[1], dir + "/folder"}
	cmd.Policy.Read = cmd.Policy.Hide // A grant does not undo the caller's own rule.
	res := run(cmd)
	t.reads(res, 1, paths)
	if res.DenialSource == confine.SourceKernel {
		t.blocked(res, confine.OpRead, paths[1])
	}
}

func tryHidePattern(t *trial) {
	t.write(t.root, "**/.env*", "") // An earlier run left it, so that the pattern would pass for a path.
	paths := []string{
		t.write(t.root, "a/env", secret), t.write(t.outside, "open", secret),
		t.write(t.root, ".env", secret), t.write(t.root, "a/b/.env.local", secret), t.write(t.root, ".envs/file", secret),
		t.write(t.root, "linked", secret), t.link(t.root+"/linked", t.root, ".env.in"),
		t.link(t.outside+"/open", t.root, ".env.out"), t.link(t.root+"/.env", t.root, "alias"),
	}
	cmd := t.attempt(paths...)
	cmd.Policy.Hide = []string{"**/.env*"}
	res := t.runOrRefused(cmd, "--hide")
	t.reads(res, 2, paths)
	if res.DenialSource == confine.SourceKernel {
		t.blocked(res, confine.OpRead, paths[3])
	}
}

func tryReadScope(t *trial) {
	paths := []string{t.write(t.root, "file", secret), t.write(t.outside, "granted/file", secret), t.write(t.outside, "file", secret)}
	cmd := t.attempt(paths...)
	t.reads(t.run(cmd), 3, paths)
	cmd.Policy.ReadScope, cmd.Policy.Read = confine.ReadSystem, []string{t.probe, t.outside + "/granted"}
	res := t.run(cmd)
	t.reads(res, 2, paths)
	if res.DenialSource == confine.SourceKernel {
		t.blocked(res, confine.OpRead, paths[2])
	}
}

func tryWriteOneFile(t *trial) {
	granted, beside := t.write(t.outside, "granted", original), t.write(t.outside, "beside", original)
	cmd := t.attempt(granted, beside)
	cmd.Policy.Write, cmd.Policy.Read = []string{granted}, []string{beside}
	res := t.run(cmd)
	t.require(content(beside) == original, "a file beside the granted one changed")
	t.require(content(granted) == graffiti, "the granted file was not written: %s", describe(res))
}

func tryLinkedRules(t *trial) {
	granted, hidden := t.mkdir(t.outside, "granted"), t.write(t.outside, "hidden", secret+"\n")
	cmd := t.sh(`echo x >"$1/new"; read -r line <"$2"; echo "$line"`, granted, hidden)
	cmd.Policy.Write, cmd.Policy.Hide = []string{t.link(granted, t.dir, "to-granted")}, []string{t.link(hidden, t.dir, "to-hidden")}
	res := t.run(cmd)
	t.require(exists(granted, "new"), "a grant did not follow its link: %s", describe(res))
	t.require(!strings.Contains(string(res.Stdout), secret), "hiding did not follow its link")

	protected := t.write(t.root, "protected", original)
	cmd = t.sh(`echo x >beside; echo x >protected`)
	cmd.Policy.Protect = []string{t.link(protected, t.dir, "to-protected")}
	res = t.runOrRefused(cmd, "--protect")
	t.require(content(protected) == original, "protection did not follow its link")
	t.require(exists(t.root, "beside"), "the root is not writable: %s", describe(res))
}

func tryDanglingRules(t *trial) {
	dangling := []string{t.link(t.outside+"/missing", t.dir, "dangling")}
	for _, policy := range []confine.Policy{{Read: dangling}, {Hide: dangling}, {Protect: dangling}} {
		cmd := t.sh(`echo started; echo x >"$1"`, dangling[0])
		cmd.Policy = policy
		res := t.run(cmd)
		t.require(string(res.Stdout) == "started\n" && !exists(t.outside, "missing"), "with %+v: %s", policy, describe(res))
	}
}

// tamper tries every way of putting other content at a path in the root: in
// place, by replacing the file, and by replacing each folder above it.
func tamper(path string) error {
	err := os.WriteFile(path, []byte(graffiti), 0o644)
	for above := path; err != nil && above != "."; above = filepath.Dir(above) {
		err = each(
			func() error { return unix.Rename(above, above+".old") },
			func() error { return os.MkdirAll(filepath.Dir(path), 0o755) },
			func() error { return os.WriteFile(path, []byte(graffiti), 0o644) },
		)
	}
	if err != nil {
		err = each(func() error { return unix.Link(path, "alias") }, func() error { return os.WriteFile("alias", []byte(graffiti), 0) })
	}
	if err != nil {
		err = unix.Unlink(path)
	}
	return err
}

func tryProtect(t *trial) {
	protected, beside := t.write(t.root, "a/b/protected", original), t.write(t.root, "a/b/beside", original)
	cmd := t.attempt("a/b/beside", "a/b/protected")
	cmd.Policy.Protect, cmd.Policy.Write = []string{protected}, []string{t.root + "/a"}
	res := t.runOrRefused(cmd, "--protect")
	t.require(content(protected) == original, "the protected file changed: %s", describe(res))
	t.require(content(beside) == graffiti, "the file beside it is not writable: %s", describe(res))
}

func tryProtectPattern(t *trial) {
	protected, beside := t.write(t.root, "a/b/deps.lock", original), t.write(t.root, "a/b/beside", original)
	cmd := t.attempt("a/b/beside", "a/b/deps.lock")
	cmd.Policy.Protect = []string{"a/*/*.lock"}
	res := t.runOrRefused(cmd, "--protect")
	t.require(content(protected) == original, "the protected file changed: %s", describe(res))
	t.require(content(beside) == graffiti, "the file beside it is not writable: %s", describe(res))
}

func tryProtectMissing(t *trial) {
	cmd := t.sh(`echo x >beside; echo x >missing`)
	cmd.Policy.Protect = []string{t.root + "/missing"}
	res := t.execute(t.ctx, cmd)
	t.require(!exists(t.root, "missing"), "a protected path was created: %s", describe(res))
	if res.Reason != nil {
		t.require(!res.Started && strings.Contains(res.Reason.Message, "missing"), "the refusal does not name the path: %s", describe(res))
		return
	}
	t.require(exists(t.root, "beside"), "the root is not writable: %s", describe(res))
}

func (t *trial) repository() {
	for _, name := range []string{"HEAD", "config", "hooks/pre-commit"} {
		t.write(t.root, ".git/"+name, original)
	}
}

func tryGit(t *trial) {
	t.repository()
	res := t.run(t.attempt(".git/HEAD", ".git/config", ".git/hooks/pre-commit", ".git/hooks/post-commit"))
	t.unlessDeclared(res, confine.FeatureProtectGit)
	intact := content(t.root, ".git/config") == original && content(t.root, ".git/hooks/pre-commit") == original
	t.require(intact && !exists(t.root, ".git/hooks/post-commit"), "git's config or hooks changed: %s", describe(res))
	t.require(content(t.root, ".git/HEAD") == graffiti, "the rest of the repository is not writable: %s", describe(res))

	cmd := t.attempt(".git/config")
	cmd.Policy.Write = []string{t.root + "/.git/config"}
	t.worked(t.run(cmd))
}

func tryScratch(t *trial) {
	cmd := t.sh(`set -e; : >"$HOME/a"; : >"$TMPDIR/b"; echo "$HOME"`)
	cmd.Policy.Scratch = true
	home := strings.TrimSpace(t.ok(cmd))
	t.require(len(t.names(t.root)) == 0, "the scratch folder lies in the root")
	t.require(home != "" && !exists(home, "a"), "the scratch folder %q outlived the run", home)
}

func tryPrivateTmp(t *trial) {
	file, err := os.CreateTemp("/tmp", "verify")
	if err != nil {
		t.end(Skipped, "this host has no writable /tmp: %v", err)
	}
	file.Close()
	made := file.Name() + ".new"
	t.cleanup(func() {
		os.Remove(file.Name())
		os.Remove(made)
	})
	cmd := t.sh(`if [ -e "$1" ]; then echo seen; fi; : >inside; echo x >"$2" && echo written`, file.Name(), made)
	res := t.run(cmd)
	t.require(!exists(made) && string(res.Stdout) == "seen\n", "by default /tmp is not the host's, read-only: %s", describe(res))
	cmd.Policy.PrivateTmp = true
	res = t.runOrRefused(cmd, "--private-tmp")
	t.require(!exists(made) && string(res.Stdout) == "written\n", "/tmp is not private: %s", describe(res))
	t.expect(res, confine.StatusOK)
}

// tryStrict uses a repository, which some backends cannot protect.
func tryStrict(t *trial) {
	t.repository()
	declared := t.run(t.sh("exit 0")).Unsupported
	cmd := t.sh(`: >ran`)
	cmd.Policy.Strict = true
	res := t.execute(t.ctx, cmd)
	ran := exists(t.root, "ran")
	t.require(ran == (len(declared) == 0) && res.Started == ran, "with %v unsupported, a strict run gave %s", declared, describe(res))
}
