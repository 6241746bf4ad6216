package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/confine/confine/internal/core/filelock"
	"github.com/confine/confine/internal/tree"
)

// What an overlay's folder holds. Only the layer is ever within a command's reach.
const (
	manifestName = "overlay.json"
	baselineName = "baseline.json" // the copy, as it was made
	layerName    = "layer"         // overlayfs's upper folder, or the copy
	workName     = "work"          // overlayfs's own
	draftName    = "draft.json"    // a file that is being saved
)

const (
	manifestFormat = "confine-overlay"
	// Version 2 adds Only, Indexes, and an entry's StagedBefore, StagedAfter and
	// Merged. Version 1 reads as version 2 without them.
	manifestVersion = 2
	baselineVersion = 1
)

type method string

const (
	byOverlayfs method = "overlayfs"
	byCopy      method = "copy"
)

// stage is saved before the work that it names, so that a crash is always seen.
type stage string

const (
	stageEmpty     stage = "empty"     // there are no changes, and any layer is debris
	stageRunning   stage = "running"   // the layer may differ from the entries
	stageReady     stage = "ready"     // the entries describe the layer
	stageApplying  stage = "applying"  // the root may hold some of the changes
	stageFinishing stage = "finishing" // it holds all but the folders' modes
)

type manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// ID is part of the names of apply's temporary files. It is drawn after the
	// last run, so that no command can leave a file of such a name.
	ID       uint64    `json:"id,omitempty,string"`
	Root     rawName   `json:"root"`
	Method   method    `json:"method,omitempty"`
	Stage    stage     `json:"stage"`
	FirstRun time.Time `json:"firstRun,omitzero"`
	LastRun  time.Time `json:"lastRun,omitzero"`
	// Entries has every path that a run touched, each after the folder it is in.
	Entries []entry `json:"entries,omitempty"`
	// Only has the paths of the apply that is under way, if it is not of everything.
	Only []rawName `json:"only,omitempty"`
	// Indexes has what git's indexes staged when the copy was made, or on
	// overlayfs when the last run began.
	Indexes map[rawName]string `json:"indexes,omitempty"`
}

// rawName is a path, which need not be UTF-8. JSON holds it with Go's escapes.
type rawName string

func (n rawName) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (n *rawName) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = rawName(name)
	return err
}

// store is an overlay's folder, locked.
type store struct {
	manifest
	dir     string
	folder  *os.File
	created bool // the folder is this call's own
}

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

func lockFolder(dir string) (*store, error) {
	dir, err := tree.Resolve(dir)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is not an overlay: it does not exist", dir)
	}
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%q is not an overlay: it is not a folder", dir)
	}
	if owner := factsOf(info).uid; owner != os.Geteuid() {
		return nil, fmt.Errorf("%q is not an overlay of yours: it belongs to uid %d", dir, owner)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := lock(folder); err != nil {
		folder.Close()
		return nil, fmt.Errorf("%q is in use by another command: %w", dir, err)
	}
	return &store{dir: dir, folder: folder}, nil
}

func (s *store) close() {
	filelock.Unlock(s.folder)
	s.folder.Close()
}

func open(dir string) (*store, error) {
	if dir == "" {
		return nil, errors.New("no overlay is named")
	}
	s, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func openOrCreate(dir, root string) (*store, error) {
	_, missing := os.Lstat(dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	s.created = missing != nil
	if err := s.adopt(root); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *store) adopt(root string) error {
	names, err := s.folder.Readdirnames(-1)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		s.manifest = manifest{Format: manifestFormat, Version: manifestVersion, Root: rawName(root), Stage: stageEmpty}
		return errors.Join(s.folder.Chmod(0o700), s.save())
	}
	if err := s.load(); err != nil {
		return fmt.Errorf("%w; name a new or empty folder", err)
	}
	switch {
	case s.Stage == stageEmpty:
		s.Root = rawName(root)
	case s.Stage == stageApplying || s.Stage == stageFinishing:
		return fmt.Errorf(`%q is partly applied: with "confine changes", %s`, s.dir, s.howToFinish())
	case string(s.Root) != root:
		return fmt.Errorf("%q holds changes to another root, %q", s.dir, s.Root)
	}
	return nil
}

func (s *store) load() error {
	err := s.readJSON(manifestName, &s.manifest)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%q is not an overlay: it has no %s", s.dir, manifestName)
	case s.Format == manifestFormat && s.Version > manifestVersion:
		return fmt.Errorf("%q has format version %d, newer than this release knows (%d)", s.dir, s.Version, manifestVersion)
	case err == nil:
		err = s.validate()
	}
	if err != nil {
		return fmt.Errorf("%q is not an overlay: %s: %w", s.dir, manifestName, err)
	}
	return nil
}

func (m *manifest) validate() error {
	if m.Format != manifestFormat || m.Version < 1 || !filepath.IsAbs(string(m.Root)) {
		return errors.New("it is not confine's")
	}
	switch m.Stage {
	case stageEmpty, stageRunning, stageReady, stageApplying, stageFinishing:
	default:
		return fmt.Errorf("unknown stage %q", m.Stage)
	}
	seen := make(map[string]bool, len(m.Entries))
	for _, e := range m.Entries {
		name := e.name()
		if seen[name] || !filepath.IsLocal(name) || path.Clean(name) != name || name != "." && !seen[path.Dir(name)] {
			return fmt.Errorf("path %q is out of place", name)
		}
		seen[name] = true
	}
	return nil
}

func (s *store) readJSON(name string, value any) error {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := tree.Open(root, name)
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewDecoder(file).Decode(value)
}

// writeJSON replaces a file whole, or not at all.
func (s *store) writeJSON(name string, value any) error {
	if err := tree.Remove(s.path(draftName)); err != nil {
		return err
	}
	file, err := os.OpenFile(s.path(draftName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(s.path(draftName), s.path(name)); err != nil {
		return err
	}
	return s.folder.Sync()
}

func (s *store) save() error {
	s.Version = manifestVersion
	return s.writeJSON(manifestName, s.manifest)
}

func (s *store) advance(to stage) error {
	s.Stage = to
	return s.save()
}

// clear drops the changes. The manifest goes first, because half a layer would
// read as a run that deleted the rest.
func (s *store) clear() error {
	if s.Stage != stageEmpty {
		s.Method, s.Entries, s.FirstRun, s.LastRun = "", nil, time.Time{}, time.Time{}
		s.Only, s.Indexes = nil, nil
		if err := s.advance(stageEmpty); err != nil {
			return err
		}
	}
	return s.removeLayer()
}

func (s *store) removeLayer() error {
	var errs []error
	for _, name := range []string{layerName, workName, baselineName, draftName} {
		errs = append(errs, tree.Remove(s.path(name)))
	}
	return errors.Join(errs...)
}

func (s *store) remove() error {
	// The manifest goes first here too. Unlike saving it, that works on a full disk.
	if err := os.Remove(s.path(manifestName)); err != nil {
		return err
	}
	if err := s.removeLayer(); err != nil {
		return err
	}
	if err := os.Remove(s.dir); err != nil {
		return fmt.Errorf("the changes are discarded, but the folder stays: %w", err)
	}
	return nil
}

// abandon undoes a new overlay in which nothing ran.
func (s *store) abandon() {
	// The caller reports why nothing ran, and an empty overlay is harmless.
	if s.created {
		_ = s.remove()
	} else {
		_ = s.clear()
	}
}

// openRoot refuses a root that has been replaced by a link to somewhere else.
func (s *store) openRoot() (*os.Root, error) {
	if real, err := filepath.EvalSymlinks(string(s.Root)); err != nil || real != string(s.Root) {
		return nil, fmt.Errorf("the root %q has been moved or removed", s.Root)
	}
	return os.OpenRoot(string(s.Root))
}
