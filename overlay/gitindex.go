package overlay

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine/internal/tree"
)

// Git's index holds what is staged, and a cache of each file's times and inode.
// Even "git status" rewrites the cache, so indexes are compared by the former alone.

const (
	maxIndexSize = 256 << 20
	maxIndexName = 4096
	// maxGitFolders bounds the search for indexes. One that it misses is compared by its bytes.
	maxGitFolders = 1000
)

// isGitIndex covers the indexes of submodules and linked worktrees too.
func isGitIndex(name string) bool {
	name = "/" + name
	return strings.HasSuffix(name, "/.git/index") ||
		path.Base(name) == "index" && (strings.Contains(name, "/.git/modules/") || strings.Contains(name, "/.git/worktrees/"))
}

// staged is a digest of what an index stages. It is empty for any other file,
// and for an index that cannot be read or understood.
func (v *view) staged(name string) string {
	if !isGitIndex(name) {
		return ""
	}
	if info, err := v.lstat(name); err != nil || info == nil || !info.Mode().IsRegular() || info.Size() > maxIndexSize {
		return ""
	}
	file, err := tree.Open(v.root, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxIndexSize))
	if err != nil {
		return ""
	}
	return stagedDigest(data)
}

// stagedDigest tells the repository's hash by the checksum, which is all zeros with index.skipHash.
func stagedDigest(data []byte) string {
	for _, size := range []int{sha256.Size, sha1.Size} {
		if len(data) < size {
			continue
		}
		body, sum := data[:len(data)-size], data[len(data)-size:]
		if bytes.Equal(sum, make([]byte, size)) || bytes.Equal(sum, checksum(body, size)) {
			if digest := digestIndex(body, size); digest != "" {
				return digest
			}
		}
	}
	return ""
}

func checksum(body []byte, size int) []byte {
	if size == sha256.Size {
		sum := sha256.Sum256(body)
		return sum[:]
	}
	sum := sha1.Sum(body) //nolint:gosec,nolintlint // As at the import.
	return sum[:]
}

// cacheExtensions are the parts of an index that git can work out again.
var cacheExtensions = []string{"TREE", "UNTR", "FSMN", "EOIE", "IEOT"}

// digestIndex reads versions 2 to 4 of gitformat-index(5).
func digestIndex(body []byte, hashSize int) string {
	in, sum := &indexReader{rest: body}, sha256.New()
	signature, version, count := string(in.take(4)), in.number(), in.number()
	if signature != "DIRC" || version < 2 || version > 4 {
		return ""
	}
	fmt.Fprintln(sum, count)
	var name []byte
	for ; count > 0 && !in.failed; count-- {
		const extended, nameLength = 0x4000, 0x0fff
		start := len(in.rest)
		in.take(24) // Times, device and inode.
		mode := in.number()
		in.take(12) // Owner, group and size.
		object := in.take(hashSize)
		flags, more := binary.BigEndian.Uint16(in.take(2)), uint16(0)
		if flags&extended != 0 {
			more = binary.BigEndian.Uint16(in.take(2))
		}
		if version == 4 {
			name = append(name[:len(name)-in.dropped(len(name))], in.text()...)
		} else {
			name = in.text()
			in.take((len(in.rest) - start) & 7) // Padding to a multiple of eight.
		}
		if len(name) > maxIndexName {
			return ""
		}
		fmt.Fprintf(sum, "%o %x %x %x %s\x00", mode, object, flags&^(extended|nameLength), more, name)
	}
	for len(in.rest) > 0 {
		signature, size := string(in.take(4)), in.number()
		if uint64(size) > uint64(len(in.rest)) {
			return ""
		}
		if data := in.take(int(size)); !slices.Contains(cacheExtensions, signature) {
			fmt.Fprintf(sum, "%s %d %s", signature, size, data)
		}
	}
	if in.failed {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// indexReader gives zeros once it has failed.
type indexReader struct {
	rest   []byte
	failed bool
}

func (r *indexReader) fail() { r.rest, r.failed = nil, true }

func (r *indexReader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *indexReader) number() uint32 { return binary.BigEndian.Uint32(r.take(4)) }

func (r *indexReader) text() []byte {
	text, rest, found := bytes.Cut(r.rest, []byte{0})
	r.rest = rest
	if !found {
		r.fail()
	}
	return text
}

// dropped reads how many bytes, up to limit, a name drops from the end of the one before.
func (r *indexReader) dropped(limit int) int {
	for n := 0; ; n = (n + 1) << 7 {
		b := r.take(1)[0]
		n |= int(b & 0x7f)
		if n > limit {
			r.fail()
			return 0
		}
		if b&0x80 == 0 {
			return n
		}
	}
}

// noteIndexes records what is staged in the tree that a run is about to see: in
// its own repository, in those one folder down, and in their submodules and worktrees.
func (s *store) noteIndexes(top string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	v := newView(root)
	s.Indexes = map[rawName]string{}
	queue := []string{".git"}
	names, _ := v.list(".") // What cannot be listed is compared by its bytes.
	for name := range names {
		// The view would list each folder. This is only a filter for it.
		if _, err := v.root.Lstat(name + "/.git"); err == nil {
			queue = append(queue, name+"/.git")
		}
	}
	for i := 0; i < min(len(queue), maxGitFolders); i++ {
		dir := queue[i]
		if digest := v.staged(dir + "/index"); digest != "" {
			s.Indexes[rawName(dir+"/index")] = digest
		}
		names, _ := v.list(dir) // As above.
		for name := range names {
			// A folder with no HEAD is on the way to a git folder.
			if !names["HEAD"] || name == "modules" || name == "worktrees" {
				queue = append(queue, dir+"/"+name)
			}
		}
	}
	return nil
}

// startedFrom is what an index staged when the command got it, if that is known.
func (r *recorder) startedFrom(e entry, since time.Time) string {
	if !e.Stale {
		return r.root.staged(e.name())
	}
	if r.Method == byOverlayfs && !since.Equal(r.LastRun) {
		return "" // The notes are of the last run, from which it was covered.
	}
	return r.Indexes[e.Path]
}

// stagesNothingNew reports whether the entry is an index, and the root's stages
// what the command found there or what it left.
func (e entry) stagesNothingNew(root *view) bool {
	now := root.staged(e.name())
	return now != "" && (now == e.StagedBefore || now == e.StagedAfter)
}

// ignoreRefreshes makes no change of an index that stages what it did before,
// if the run has changed nothing else in its git folder.
func ignoreRefreshes(entries []entry) {
	busy := map[string]bool{}
	var refreshed []int
	for i, e := range slices.Backward(entries) {
		if e.Before.Type == regular && e.StagedBefore != "" && e.StagedBefore == e.StagedAfter {
			refreshed = append(refreshed, i)
		} else if e.changed() || busy[e.name()] {
			busy[path.Dir(e.name())] = true
		}
	}
	for _, i := range refreshed {
		if e := &entries[i]; !busy[path.Dir(e.name())] {
			e.After = e.Before
		}
	}
}
