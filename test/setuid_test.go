//go:build linux

package test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// SECURITY.md states this gap, and must change when it closes.
func TestKnownGapMappingKeepsTheSetuidBit(t *testing.T) {
	const variable = "FILE_TO_MAP"
	if name := os.Getenv(variable); name != "" {
		changeThroughMapping(project{T: t}, name)
		return
	}
	t.Parallel()
	p := project{T: t, binary: testenv.Binary(t), dir: testenv.TempDir(t), backend: needs.AnyBackend(t)}
	file := p.write(p.dir+"/file", "old")
	p.must(os.Chmod(file, 0o600|os.ModeSetuid))
	self, err := os.Executable()
	p.must(err)
	if out, err := p.confined("--read", self, "--env", variable+"="+file, "--", self, "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	text, err := os.ReadFile(file)
	p.must(err)
	info, err := os.Stat(file)
	p.must(err)
	if string(text) != "new" || info.Mode()&os.ModeSetuid == 0 {
		t.Errorf("the gap is closed: the file holds %q and has mode %v", text, info.Mode())
	}
}

func changeThroughMapping(p project, name string) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	p.must(err)
	defer file.Close()
	content, err := unix.Mmap(int(file.Fd()), 0, len("new"), unix.PROT_WRITE, unix.MAP_SHARED)
	p.must(err)
	copy(content, "new")
}
