package testenv

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// User is the uid and gid of the ordinary user that root's tests run as, and
// SecondGroup is that user's other group. Neither is 65534: a user namespace
// shows every foreign owner as that, which hides faults of ownership.
const (
	User        = 1234
	SecondGroup = 2345
)

// AlsoAsUser, when the test runs as root, runs it once more as [User] after it
// has passed. That run has a HOME and TMPDIR of its own, the part of PATH that
// the user can reach, and the binaries that this process has built.
func AlsoAsUser(t *testing.T) {
	t.Helper()
	if os.Geteuid() == 0 {
		t.Cleanup(func() {
			if !t.Failed() && !t.Skipped() {
				rerunTest(t)
			}
		})
	}
}

// AsUser is for a test that needs an ordinary user. As root it runs the test
// as [User] and returns false, and the caller must then return.
func AsUser(t *testing.T) bool {
	t.Helper()
	if os.Geteuid() != 0 {
		return true
	}
	if rerunTest(t) {
		Skip(t, "the run as uid %d was skipped", User)
	}
	return false
}

// MainAlsoAsUser runs a package's tests and, as root, runs them again as
// [User]. It returns the exit status for TestMain.
func MainAlsoAsUser(m *testing.M) int {
	if status := m.Run(); status != 0 || os.Geteuid() != 0 || flagValue("list") != "" || flagValue("bench") != "" || flagValue("fuzz") != "" {
		return status
	}
	out, err := rerun("-test.run="+flagValue("run"), fmt.Sprintf("-test.v=%t", testing.Verbose()))
	if err != nil || testing.Verbose() {
		fmt.Printf("as uid %d:\n%s", User, quoted(out))
	}
	if err != nil {
		fmt.Printf("FAIL as uid %d: %v\n", User, err)
		return 1
	}
	return 0
}

func flagValue(name string) string { return flag.Lookup("test." + name).Value.String() }

func rerunTest(t *testing.T) (skipped bool) {
	t.Helper()
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	if asked := strings.Split(flagValue("run"), "/"); len(asked) > len(levels) {
		levels = append(levels, asked[len(levels):]...)
	}
	out, err := rerun("-test.run="+strings.Join(levels, "/"), "-test.v")
	skipped = bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" "))
	if err == nil && !skipped && !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		err = errors.New("the test did not run")
	}
	if err != nil {
		t.Errorf("as uid %d: %v\n%s", User, err, quoted(out))
	} else {
		t.Logf("as uid %d:\n%s", User, quoted(out))
	}
	return skipped
}

// quoted keeps tools that read test output from taking the child's for ours.
func quoted(out []byte) string {
	var text strings.Builder
	for line := range bytes.Lines(out) {
		text.WriteString("| ")
		text.Write(line)
	}
	return text.String()
}

func rerun(args ...string) (out []byte, err error) {
	dir, err := openDir()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, removeAll(dir)) }()
	cmd, err := userCommand(dir)
	if err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, args...)
	for _, name := range []string{"short", "skip", "timeout", "parallel"} {
		cmd.Args = append(cmd.Args, "-test."+name+"="+flagValue(name))
	}
	return cmd.CombinedOutput()
}

// userCommand furnishes dir with all that the test binary needs as [User],
// who may be unable to reach the binary itself or the checkout.
func userCommand(dir string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	image, err := os.ReadFile(self)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(dir, filepath.Base(self)))
	Become(cmd)
	reachable := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !openToAll(dir) })
	cmd.Env = append(os.Environ(), "PATH="+strings.Join(reachable, string(filepath.ListSeparator)))
	errs := []error{writeProgram(cmd.Path, image)}
	for variable, name := range map[string]string{"HOME": "h", "TMPDIR": "t"} {
		path := filepath.Join(dir, name)
		errs = append(errs, os.Mkdir(path, 0o755), os.Chown(path, User, User))
		cmd.Env = append(cmd.Env, variable+"="+path)
	}
	if os.Getenv(binariesVar) == "" {
		cmd.Env = append(cmd.Env, binariesVar+"="+dir)
	}
	built.Lock()
	for name, image := range built.images {
		errs = append(errs, writeProgram(filepath.Join(dir, name), image))
	}
	built.Unlock()
	cmd.Dir = startDir
	if !openToAll(startDir) {
		cmd.Dir = dir
		err := os.CopyFS(filepath.Join(dir, "testdata"), os.DirFS(filepath.Join(startDir, "testdata")))
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return cmd, errors.Join(errs...)
}
