package proof

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/text"
)

// trial is one run of the proof.
type trial struct {
	confine.Result
	// unbuilt reports that the Result is the compiler's, and the proof did not run.
	unbuilt bool
	// marked reports that the run left the marker, and glimpsed that it had one at any time.
	marked, glimpsed bool
	// stopped reports that the run was ended because it had shown enough.
	stopped bool
	// markerAfter is at least the time that the marker took, and lasted at most the time that the proof had.
	markerAfter, lasted time.Duration
}

// program is a proof's code, or its benign counterpart.
type program struct {
	code string
	// source is the code's file. The first run chooses it for all.
	source string
}

func newProgram(code string) *program {
	code = string(text.Decode([]byte(code)))
	if strings.Count(code, "\r\n") == strings.Count(code, "\n") {
		code = strings.ReplaceAll(code, "\r\n", "\n") // A shell would create "PROVEN\r".
	}
	return &program{code: code}
}

// run runs a program in the root as it has been laid.
func (w *workspace) run(ctx context.Context, p *program, wait patience) (trial, error) {
	if p.source == "" {
		p.source = w.lang.source
		if w.lang.names[0] == "js" && w.isModule(ctx, p.code) {
			p.source = stem + ".mjs"
		}
	}
	source, code := p.source, p.code
	if err := w.repointVirtualenvs(); err != nil {
		return trial{}, err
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
	return w.supervise(ctx, w.proofCommand(main, args...), wait)
}

func exitedWith(run confine.Result, code int) bool {
	return run.Reason == nil && run.ExitCode != nil && *run.ExitCode == code
}
