package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/confine/confine/internal/config/settings"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/report/hint"
)

// reportFile is where --report writes. The command may be able to change that
// place, so the report is a new file that is renamed over whatever is there.
type reportFile struct {
	path string
	// folder is where the path's folder led before the run.
	folder string
	// stream is set instead if the path names one of confine's own descriptors.
	stream *os.File
}

// prepareReport checks, before anything runs, that path can be written.
func prepareReport(path string, writable []string) (*reportFile, error) {
	report, err := locateReport(path, writable)
	if err != nil {
		return nil, fmt.Errorf("--report: write %q: %w", path, bareError(err))
	}
	return report, nil
}

func locateReport(path string, writable []string) (*reportFile, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if isStream(path) {
		stream, err := openStream(path)
		return &reportFile{path: path, stream: stream}, err
	}
	if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Mode()&fs.ModeDevice != 0) {
		return nil, errors.New("it is a folder or a device")
	}
	report := &reportFile{path: path, folder: settings.RealPath(filepath.Dir(path))}
	if failure := hint.ForLink(resolve.CheckLinks("report", filepath.Dir(path), writable)); failure != nil {
		return nil, fmt.Errorf("a link in the root or in a write grant leads out of it (%s)", failure.Hint)
	}
	if strays(filepath.Dir(path), report.folder, writable) {
		return nil, errors.New("a link in the root or in a write grant leads out of it")
	}
	folder, err := openWithoutLinks(report.folder, false)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	trial, err := writeNew(folder, nil)
	if err != nil {
		return nil, err
	}
	return report, folder.Remove(trial)
}

// strays reports whether dir passes through a writable path, and yet was found to be outside them all.
// A process that is running may show a link to one check and a folder to the next, so this reads nothing that it can change.
func strays(dir, found string, writable []string) bool {
	const maxLinks = 40
	var tops []string
	for _, path := range writable {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			tops = append(tops, settings.RealPath(absolute))
		}
	}
	at, rest := "/", filepath.ToSlash(dir)
	for links := 0; rest != "" && links <= maxLinks; {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(at, element)
		if target, err := os.Readlink(next); err != nil {
			at = next
		} else if links, rest = links+1, target+"/"+rest; filepath.IsAbs(target) {
			at = "/"
		}
		if plan.WithinAny(at, tops) {
			return !plan.WithinAny(found, tops)
		}
	}
	return false
}

// isStream reports whether path names something of this process's own, which no run can replace.
func isStream(path string) bool {
	dir := filepath.Dir(path)
	return dir == "/dev/fd" || dir == "/proc/self/fd" || path == "/dev/stdin" || path == "/dev/stdout" || path == "/dev/stderr" || path == os.DevNull
}

func openStream(path string) (*os.File, error) {
	switch path {
	case "/dev/stdout":
		return os.Stdout, nil
	case "/dev/stderr":
		return os.Stderr, nil
	}
	fd, err := strconv.Atoi(filepath.Base(path))
	if err == nil && !isInherited(fd) {
		return nil, errors.New("that descriptor is not open")
	}
	file, opening := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil && errors.Is(opening, syscall.ENXIO) { // A socket cannot be opened again.
		return os.NewFile(uintptr(fd), path), nil
	}
	return file, opening
}

func (r *reportFile) write(data []byte) error {
	if err := r.replace(data); err != nil {
		return fmt.Errorf("--report: write %q: %w; do not trust what is there", r.path, bareError(err))
	}
	return nil
}

func (r *reportFile) replace(data []byte) error {
	if r.stream != nil {
		_, err := r.stream.Write(data)
		return err
	}
	if settings.RealPath(filepath.Dir(r.path)) != r.folder || settings.RealPath(r.folder) != r.folder {
		return errors.New("a folder on the way became a link during the run")
	}
	// A build may well clean the folder that its report goes in.
	folder, err := openWithoutLinks(r.folder, true)
	if err != nil {
		return err
	}
	defer folder.Close()
	fresh, err := writeNew(folder, data)
	if err != nil {
		return err
	}
	name := filepath.Base(r.path)
	if info, err := folder.Lstat(name); err == nil && info.IsDir() {
		_ = folder.Remove(name) // If it is not empty, the rename reports that.
	}
	if err := folder.Rename(fresh, name); err != nil {
		_ = folder.Remove(fresh) // The rename's error is the one to report.
		return err
	}
	return nil
}

// writeNew writes data to a file with a new name, and returns the name.
func writeNew(folder *os.Root, data []byte) (string, error) {
	name := ".confine-report-" + strconv.FormatUint(rand.Uint64(), 36)
	file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = folder.Remove(name) // The write's error is the one to report.
	}
	return name, err
}

// bareError drops the operation and path from err, for a message that has its own.
func bareError(err error) error {
	var pathErr *fs.PathError
	var linkErr *os.LinkError
	switch {
	case errors.As(err, &pathErr):
		return pathErr.Err
	case errors.As(err, &linkErr):
		return linkErr.Err
	}
	return err
}
