//go:build linux && (amd64 || arm64)

package broker

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

// failingFile takes only so many pages, as a full disk that copies on write does.
type failingFile struct {
	*os.File
	pages int
}

func (f *failingFile) WriteAt(data []byte, at int64) (int, error) {
	room := f.pages * 4096
	if len(data) > room {
		n, _ := f.File.WriteAt(data[:room], at)
		return n, io.ErrShortWrite
	}
	f.pages -= (len(data) + 4095) / 4096
	return f.File.WriteAt(data, at)
}

func TestGitNeverReadsAHalfWrittenConfig(t *testing.T) {
	testenv.Tool(t, "git")
	text := func(name string) string {
		return "[user]\nname = " + name + strings.Repeat("\n", 4096) + "email = " + name + "\n"
	}
	for pages := range 4 {
		name := t.TempDir() + "/config"
		file, err := os.Create(name)
		if err != nil {
			t.Fatal(err)
		}
		size, _ := file.WriteString(text("old"))
		err = overwrite(&failingFile{file, pages}, size, text("new"))
		file.Close()
		git := exec.Command("git", "config", "--list", "--file", name)
		git.Dir, git.Env = "/", []string{"GIT_CONFIG_NOSYSTEM=1"}
		out, refused := git.Output()
		switch got := string(out); {
		case err == nil && got == "user.name=new\nuser.email=new\n":
		case err != nil && pages < 3 && (refused != nil || got == "user.name=old\nuser.email=old\n"):
		default:
			t.Errorf("after %d pages (%v) git reads %q (%v)", pages, err, got, refused)
		}
	}
}
