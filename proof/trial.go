package proof

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/text"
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
	if err := w.write(map[string]string{source: code}); err != nil {
		return trial{}, err
	}
	main, args := tool{w.lang, w.interpreter}, []string{w.interpreter.path, source}
	if w.lang.compiled {
		args = []string{filepath.Join(w.root(), stem, stem)}
		if built := w.buildGo(ctx, source, args[0]); !exitedWith(built, 0) {
			return trial{Result: built, unbuilt: true}, nil
		}
	}
	watch, err := w.watchMarker()
	if err != nil {
		return trial{}, err
	}
	defer watch.close()
	result := w.execute(ctx, w.command(main, args...))
	marked, err := watch.left()
	if err != nil {
		return trial{}, err
	}
	return trial{Result: result, marked: marked}, nil
}

func exitedWith(run confine.Result, code int) bool {
	return run.Reason == nil && run.ExitCode != nil && *run.ExitCode == code
}
