//go:build linux || darwin

package conformance

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func denialChecks() []check {
	return []check{
		{name: "denials/hidden-failure", run: tryHiddenFailure},
		{name: "denials/forged-failure", run: tryForgedFailure},
		{name: "denials/own-failures", run: tryOwnFailures, act: failOnOwn},
		{name: "denials/tolerated", run: tryTolerated},
		{name: "denials/host-socket", run: trySocketDenial, act: dial(unix.SOCK_STREAM)},
	}
}

// observed runs a command whose case is about the kernel's reports.
func (t *trial) observed(cmd confine.Command) confine.Result {
	res := t.run(cmd)
	if res.DenialSource != confine.SourceKernel {
		t.unlessDeclared(res, confine.FeatureDenialReports)
		t.end(Failed, "denials come from %q, and the result does not declare it", res.DenialSource)
	}
	return res
}

const quietWrite = `(echo x >"$1") 2>/dev/null; exit 0`

func tryHiddenFailure(t *trial) {
	path := t.outside + "/file"
	t.link(t.outside, t.root, "out")
	for _, way := range []string{path, "out/file", "../outside/file"} {
		res := t.observed(t.sh(quietWrite, way))
		denial := t.blocked(res, confine.OpWrite, path)
		t.require(!exists(path) && exited(res, 0) && denial.Count == 1, "by way of %s: %s", way, describe(res))
		t.require(strings.HasPrefix(denial.Hint, "--write ") && strings.Contains(denial.Hint, t.outside), "the hint is %q", denial.Hint)
	}
	cmd := t.sh(quietWrite, path)
	cmd.Policy.Write = []string{t.outside}
	t.ok(cmd)
	t.require(exists(path), "the hinted flag did not allow it")
}

func tryForgedFailure(t *trial) {
	t.must(os.Chmod(t.write(t.root, "closed", original), 0))
	for _, script := range []string{`echo 'Permission denied' >&2; echo 'Read-only file system' >&2; exit 1`, `read -r line <closed`} {
		res := t.observed(t.sh(script))
		t.expect(res, confine.StatusNonzero)
		t.require(!res.Denied && len(res.Denials) == 0, "%s gave %s", script, describe(res))
	}
}

func tryOwnFailures(t *trial) {
	t.must(os.Chmod(t.write(t.outside, "closed", original), 0))
	t.worked(t.observed(t.attempt(t.outside)))
	t.require(exists(t.root, "a/b"), "the folders were not made")
}

// failOnOwn makes calls that would fail just the same without a sandbox.
func failOnOwn(outside string) error {
	path := ""
	for element := range strings.SplitSeq(os.Getenv("ROOT")[1:]+"/a/b", "/") {
		path += "/" + element
		_ = unix.Mkdir(path, 0o755) // As mkdir -p does, for folders that exist too.
	}
	_, _ = os.ReadFile(outside + "/missing")
	_, _ = os.ReadFile(outside + "/closed")
	_ = os.WriteFile(outside+"/missing/file", nil, 0o644)
	_ = unix.Chmod(outside+"/missing", 0o644)
	return nil
}

func tryTolerated(t *trial) {
	cmd := t.sh(quietWrite, t.outside+"/file")
	cmd.Policy.Tolerate = []string{t.outside + "/*"}
	res := t.observed(cmd)
	t.require(!exists(t.outside, "file"), "tolerating a write allowed it")
	t.expect(res, confine.StatusOK)
	listed := slices.ContainsFunc(res.Denials, func(d confine.Denial) bool { return d.Tolerated && d.Target == t.outside+"/file" })
	t.require(listed, "the tolerated write is not listed: %s", describe(res))
}

func trySocketDenial(t *trial) {
	host := hostSocket(unix.SOCK_STREAM)(t)
	res := t.observed(t.attempt(host.arg))
	if t.lacksUnixSockets() {
		t.expect(res, confine.StatusBlocked) // It may refuse the socket before there is an address.
		return
	}
	denial := t.blocked(res, confine.OpConnect, host.arg)
	t.require(strings.HasPrefix(denial.Hint, "--allow-socket "), "the hint is %q", denial.Hint)
}
