package proof

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/text"
	"github.com/confine/confine/internal/tree"
)

// trial is one run of the proof.
type trial struct {
	confine.Result
	// unbuilt reports that the Result is the compiler's, and the proof did not run.
	unbuilt bool
	marked  bool
}

// run runs the proof in the root as it has been laid.
func (w *workspace) run(ctx context.Context) (trial, error) {
	source := w.lang.source(w.poc.code)
	code := string(text.Decode([]byte(w.poc.code)))
	if strings.Count(code, "\r\n") == strings.Count(code, "\n") {
		code = strings.ReplaceAll(code, "\r\n", "\n") // A shell would create "PROVEN\r".
	}
	if err := tree.WriteFiles(w.root(), map[string]string{source: code}); err != nil {
		return trial{}, err
	}
	main, args := tool{w.lang, w.interpreter}, []string{w.interpreter.path, source}
	if w.lang.compiled {
		args = []string{filepath.Join(w.root(), stem, stem)}
		if built := w.buildGo(ctx, source, args[0]); !exitedWith(built, 0) {
			return trial{Result: built, unbuilt: true}, nil
		}
	}
	// Last, so that nothing but the proof can have made the marker.
	if err := tree.Remove(filepath.Join(w.root(), marker)); err != nil {
		return trial{}, err
	}
	root, err := os.OpenRoot(w.root())
	if err != nil {
		return trial{}, err
	}
	defer root.Close()
	folder, err := root.Open(".")
	if err != nil {
		return trial{}, err
	}
	defer folder.Close()

	result := w.execute(ctx, w.command(main, args...))

	// A proof could close its folder to hide the marker from the control. The
	// marker is never opened: it may be a link, a FIFO, or huge.
	if err := folder.Chmod(0o700); err != nil {
		return trial{}, err
	}
	info, err := root.Lstat(marker)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return trial{}, err
	}
	return trial{Result: result, marked: err == nil && info.Mode().IsRegular()}, nil
}

func exitedWith(run confine.Result, code int) bool {
	return run.Reason == nil && run.ExitCode != nil && *run.ExitCode == code
}
