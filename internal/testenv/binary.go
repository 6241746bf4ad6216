package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

const (
	module = "github.com/confine/confine"
	// binariesVar names a folder of binaries that are already built, for a
	// process that has no toolchain: the run as a user, or an emulated guest.
	binariesVar = "CONFINE_TEST_BINARIES"
)

// built holds each binary in memory, so that no file outlives its test.
var built struct {
	sync.Mutex
	images map[string][]byte
}

// Binary returns the path of the confine command, which every user can run.
// It is built once for each test process.
func Binary(t testing.TB) string {
	t.Helper()
	return Command(t, "confine")
}

// Command is Binary for any program under cmd/.
func Command(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv(binariesVar); dir != "" {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err != nil {
			t.Fatalf("%v (ask for the binary before calling AsUser)", err)
		}
		return path
	}
	path := filepath.Join(TempDir(t), name)
	if err := install(name, path); err != nil {
		t.Fatal(err)
	}
	return path
}

func install(name, path string) error {
	built.Lock()
	defer built.Unlock()
	if image, ok := built.images[name]; ok {
		return writeProgram(path, image)
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, module+"/cmd/"+name)
	build.Env = append(startEnv, "CGO_ENABLED=0")
	build.Dir = startDir
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	image, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if built.images == nil {
		built.images = map[string][]byte{}
	}
	built.images[name] = image
	return nil
}

// Tests change their folder and their HOME, and the toolchain needs the real ones.
var (
	startEnv    = os.Environ()
	startDir, _ = os.Getwd() // Without it the build runs in the current folder.
)
