package startup

import (
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/confine/confine/internal/core/plan"
)

// The bounds on the work for one watched name.
const (
	maxEntries  = 2048
	maxDepth    = 16
	maxRead     = 16
	maxReadSize = 64 << 10
)

// checkouts holds whole working trees, and no settings of this one.
const checkouts = ".claude/worktrees"

type kind uint8

const (
	special kind = iota
	regular
	folder
	link
)

type stamp struct {
	kind          kind
	mode          uint32
	inode         uint64
	size, changed int64
}

// state is what is known of one file.
type state struct {
	// leadsTo is where a link ends, or its text if that is nowhere. The rest is about that end.
	leadsTo string
	stamp
	read bool
	sum  uint64
}

// same goes by content where it can. A write through mmap may leave every time as
// it was, and a file that is written again with the same text deserves no warning.
func (s state) same(now state) bool {
	if s.read && now.read {
		return s.leadsTo == now.leadsTo && s.mode == now.mode && s.sum == now.sum
	}
	return s.leadsTo == now.leadsTo && s.stamp == now.stamp
}

// seed is secret, so a command cannot make two texts with one sum.
var seed = maphash.MakeSeed()

// survey holds the files at and beneath one watched name, as the host would reach them.
type survey struct {
	root   string
	states map[string]state
	// order has the names in states, the shallowest first.
	order []string
	// partial says that a bound was reached, or that something the host can open was out of sight.
	partial bool

	queue   []place
	entered map[string]bool
	reads   int
}

// place is a name in the root, and its path with no link above the last element.
type place struct{ name, path string }

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// look returns nil if there is nothing under that name.
func look(root, name string) *survey {
	top := place{name, root + "/" + name}
	if _, err := stampOf(top.path); err != nil {
		return nil
	}
	s := &survey{root: root, states: map[string]state{}, queue: []place{top}, entered: map[string]bool{}}
	for i := 0; i < len(s.queue); i++ {
		s.visit(s.queue[i])
	}
	return s
}

func (s *survey) visit(at place) {
	var now state
	var err error
	now.stamp, err = stampOf(at.path)
	if isMissing(err) || at.name == checkouts {
		return
	}
	if now.kind == link {
		now, at.path, err = follow(at.path)
	}
	s.partial = s.partial || errors.Is(err, syscall.ENAMETOOLONG)
	inRoot := plan.Within(at.path, s.root)
	switch {
	case now.kind == folder && inRoot && s.enter(at):
		if now.leadsTo == "" {
			return // Its files speak for it.
		}
		now.stamp = stamp{}
	case now.kind == folder && !inRoot:
		now.stamp = stamp{}
	case now.kind == regular && inRoot && now.size <= maxReadSize && s.reads < maxRead:
		s.reads++
		now.sum, now.read = s.sum(at.path)
	}
	s.states[at.name], s.order = now, append(s.order, at.name)
}

// follow returns the state of what a link leads to, and its path.
func follow(name string) (state, string, error) {
	end, err := filepath.EvalSymlinks(name)
	if err != nil {
		text, _ := os.Readlink(name) // A link that has gone leads nowhere too.
		return state{leadsTo: text}, "", err
	}
	found, _ := stampOf(end) // The same holds for its target.
	return state{leadsTo: end, stamp: found}, end, nil
}

// open stays in the root and never waits, even if a process is swapping files meanwhile.
func (s *survey) open(path string) (*os.File, error) {
	root, err := os.OpenRoot(s.root + "/.")
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile("."+strings.TrimPrefix(path, s.root), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// enter queues a folder's entries. One that is closed is judged by its own change time.
func (s *survey) enter(at place) (open bool) {
	if s.entered[at.path] {
		return true
	}
	if _, err := stampOf(at.path + "/."); err != nil {
		return false
	}
	dir, err := s.open(at.path)
	if err != nil {
		s.partial = true // It can be entered, so its files can change while it does not.
		return false
	}
	defer dir.Close()
	s.entered[at.path] = true
	room := maxEntries - len(s.queue)
	if strings.Count(at.name, "/") == maxDepth {
		room = 0
	}
	names, err := dir.Readdirnames(room + 1)
	s.partial = s.partial || len(names) > room
	slices.Sort(names)
	for _, name := range names[:min(room, len(names))] {
		s.queue = append(s.queue, place{at.name + "/" + name, at.path + "/" + name})
	}
	return err == nil || errors.Is(err, io.EOF)
}

func (s *survey) sum(path string) (sum uint64, read bool) {
	file, err := s.open(path)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	text, err := io.ReadAll(io.LimitReader(file, maxReadSize+1))
	return maphash.Bytes(seed, text), err == nil && len(text) <= maxReadSize
}
