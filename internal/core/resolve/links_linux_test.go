package resolve

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

// inOwnMounts reports whether the test has a mount namespace to itself. If not, it runs the test again in one.
func inOwnMounts(t *testing.T) bool {
	t.Helper()
	const marker = "CONFINE_TEST_OWN_MOUNTS"
	if os.Getenv(marker) != "" {
		return true
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		testenv.Skip(t, "no mount namespace: %v", err)
	}
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func TestAMountInTheRootPutsALinkInReach(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	root, shared, target := base+"/root", base+"/shared", base+"/target"
	link, settings, point := shared+"/link", shared+"/settings", root+"/shared"
	err = errors.Join(os.MkdirAll(point, 0o755), os.Mkdir(shared, 0o755), os.MkdirAll(target+"/inner", 0o755),
		os.Mkdir(target+"/beside", 0o755), os.Symlink(target+"/beside", target+"/inner/out"),
		os.Symlink(target, link), os.WriteFile(settings, nil, 0o644))
	if err != nil {
		t.Fatal(err)
	}
	expectTrust := func(want bool) {
		t.Helper()
		req, failure := Resolve(Spec{Root: root})
		if failure != nil {
			t.Fatal(failure)
		}
		_, usable := req.ThrowawayParent(link)
		derived := NewDerived([]string{root})
		for check, got := range map[string]bool{
			"CheckLinks":      CheckLinks("report", link+"/new", []string{root}) == nil,
			"Grantable":       derived.Grantable(link),
			"Unchanged":       derived.Unchanged(settings),
			"Configures":      derived.Configures(settings),
			"ThrowawayParent": usable,
		} {
			if got != want {
				t.Errorf("%s trusts the path: %v, want %v", check, got, want)
			}
		}
		// A grant that is named through the link does not vouch for the links in it.
		if got := CheckLinks("report", target+"/inner/out/new", []string{root, link}) == nil; got != want {
			t.Errorf("a link in a grant is trusted: %v, want %v", got, want)
		}
		if !derived.Unchanged(target) {
			t.Error("a folder that no mount shows is not trusted")
		}
	}
	expectTrust(true)
	if err := syscall.Mount(shared, point, "", syscall.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(point, syscall.MNT_DETACH) }) // If it stays, removing the folder fails the test.
	expectTrust(false)
}
