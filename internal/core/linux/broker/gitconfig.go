//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/gitconfig"
	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/plan"
)

// gitConfigs is what the broker needs to change repositories' configs for the run.
type gitConfigs struct {
	// layer holds a descriptor of the layer over the root, with nothing in it protected, if there is one.
	layer []int
	edits map[string]gitEdit
}

// gitEdit is a config before the run's changes, and after the latest.
type gitEdit struct{ original, written string }

// UseLayer lends the broker the layer's descriptor, if the plan's view needs one.
func (b *Broker) UseLayer(fds []int) { b.git.layer = fds }

// replaceGitConfig stands in for git's rename of config.lock over a protected
// config, if the change is harmless. It checks and writes its own copy of the text.
func (b *Broker) replaceGitConfig(th *ptrace.Thread, call *seccomp.PathCall) bool {
	op := decode.ReadFileOp(th, call)
	name := op.NewName.Path
	isConfig := slices.Contains(b.plan.View.Protected, plan.Restriction{Path: name, Builtin: true, GitConfig: true})
	if !isConfig || op.FlagBits != 0 || op.Target.Path != name+".lock" || !b.plan.View.CanWrite(op.Target.Path) {
		return false
	}
	text, err := readLock(th, op.Target)
	if err != nil {
		return false
	}
	folder, err := decode.Open(th, decode.Location{Path: path.Dir(name)})
	if err != nil {
		return false
	}
	defer folder.Close()
	file, err := b.openGitConfig(th, name)
	if err != nil {
		return false
	}
	defer file.Close()
	if !b.git.amend(file, text) {
		return false
	}
	_ = unix.Unlinkat(folder.FD, path.Base(op.Target.Path), 0) // Only the run can have made this fail, and git then names the lock.
	return true
}

func readLock(th *ptrace.Thread, at decode.Location) (string, error) {
	lock, err := decode.Open(th, at)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if !lock.Is(unix.S_IFREG) || lock.Path != at.Path {
		return "", unix.EINVAL
	}
	file, err := os.OpenFile(lock.Name(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return readConfig(file)
}

// readConfig reads enough of a file that is too long for it to be refused.
func readConfig(file *os.File) (string, error) {
	text, err := io.ReadAll(io.LimitReader(file, gitconfig.MaxSize+1))
	return string(text), err
}

// openGitConfig opens the very file that the run sees read-only, by a mount that is writable.
func (b *Broker) openGitConfig(th *ptrace.Thread, name string) (*os.File, error) {
	seen, err := decode.Open(th, decode.Location{Path: name})
	if err != nil {
		return nil, err
	}
	defer seen.Close()
	from, rest := unix.AT_FDCWD, name
	if b.plan.View.Layered && plan.Within(name, b.plan.Root) {
		if len(b.git.layer) == 0 {
			return nil, unix.EBADF
		}
		from, rest = b.git.layer[0], "."+strings.TrimPrefix(name, b.plan.Root)
	}
	fd, err := unix.Openat2(from, rest, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	found := &decode.Handle{FD: fd}
	defer found.Close()
	// A second name would change too, which it does not in a rename.
	if found.ReadStat() != nil || found.ID() != seen.ID() || !found.Is(unix.S_IFREG) || found.Stat.Nlink != 1 {
		return nil, unix.ESTALE
	}
	fd, err = unix.Open(found.Name(), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// amend writes in place, as a rename would take the read-only mount away.
func (g *gitConfigs) amend(file *os.File, text string) bool {
	if excludeReaders(file) != nil {
		return false
	}
	defer unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) //nolint:errcheck // Closing the file ends the lease too.
	present, err := readConfig(file)
	edit := g.edits[file.Name()]
	if edit.written != present {
		edit.original = present // It is the first change, or the host has made one since.
	}
	if err != nil || !gitconfig.Harmless(edit.original, text) {
		return false
	}
	if text != present && overwrite(file, len(present), text) != nil {
		_ = overwrite(file, len(present), present) // There is nothing more to try.
		return false
	}
	if g.edits == nil {
		g.edits = map[string]gitEdit{}
	}
	g.edits[file.Name()] = gitEdit{edit.original, text}
	return true
}

// excludeReaders waits until nobody else has file open, and then makes them wait.
// The start of one harmless text and the end of another can make a harmful one.
func excludeReaders(file *os.File) (err error) {
	for range 100 {
		if _, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return err
}

type rewritable interface {
	io.WriterAt
	Truncate(size int64) error
}

// overwrite pads with empty lines, so that a full disk mostly shows before the old text is touched.
// A write can still stop between two pages, so git must refuse a longer file until all of it is there.
func overwrite(file rewritable, size int, text string) error {
	const page = 4096
	padding := func(n int) string { return strings.Repeat("\n", max(n, 0)) }
	if _, err := file.WriteAt([]byte(padding(len(text)-size)), int64(size)); err != nil {
		return err
	}
	padded := text + padding(size-len(text))
	if len(padded) > page {
		if _, err := file.WriteAt([]byte("!"+padded[1:]), 0); err != nil {
			return err
		}
		padded = padded[:1]
	}
	if _, err := file.WriteAt([]byte(padded), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}
