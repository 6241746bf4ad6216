package engine

import (
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/report/gitwatch"
	"github.com/confine/confine/internal/report/startup"
)

// fileWatch is a look at the files that the host may later run.
type fileWatch struct {
	git     gitwatch.Watch
	startup startup.Watch
}

func watchFiles(req *resolve.Request) fileWatch {
	return fileWatch{gitwatch.Start(req.GitFolders), startup.Snapshot(req.Root)}
}

func (w *fileWatch) changes() []string { return append(w.git.Changes(), w.startup.Warnings()...) }

// changedFiles warns of what has changed since r's look. In a session, that is the
// last look that found a change, so what the background does between commands is told too.
func (r *run) changedFiles() []string {
	warnings := r.watch.changes()
	if r.in == nil || len(warnings) == 0 {
		return warnings
	}
	r.in.watch.Store(new(watchFiles(r.req)))
	return r.watch.changes() // Again, so that nothing falls between the two looks.
}
