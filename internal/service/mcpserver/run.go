package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/tree"
)

const maxDenials = 40

func (t *tools) run(ctx context.Context, req job.Request, report *progress) (json.RawMessage, bool, error) {
	cmd, warnings, err := req.Command(t.Run)
	if err == nil && req.Dir != "" {
		cmd.Dir, err = folderIn(cmd.Root, req.Dir)
	}
	if err != nil {
		return nil, false, err
	}
	stdout, stderr := &excerpt{size: cmd.Limits.MaxOutput}, &excerpt{size: cmd.Limits.MaxOutput}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(stdout, report), io.MultiWriter(stderr, report)
	run := runAlone
	if t.shared != nil {
		run = t.shared.run
	}
	result := run(ctx, cmd)
	if ctx.Err() != nil && t.shared == nil {
		// Nobody reads this result, and no later one names the files that it changed. A session does, at its end.
		for _, warning := range result.Warnings {
			t.Note(warning)
		}
	}
	if result.Started {
		stdout, stderr = stdout.fit(), stderr.fit()
		result.Stdout, result.Stderr = stdout.bytes(), stderr.bytes()
		result.Truncated = stdout.cut() || stderr.cut()
	}
	result.Warnings = slices.Concat(result.Warnings, warnings)
	result.Denials = slices.DeleteFunc(result.Denials, func(denial confine.Denial) bool { return denial.Tolerated })
	if extra := len(result.Denials) - maxDenials; extra > 0 {
		result.Denials = result.Denials[:maxDenials]
		result.Warnings = append(result.Warnings, fmt.Sprintf("%d more denials are left out", extra))
	}
	text, err := json.Marshal(result)
	return text, result.Reason != nil, err
}

// runAlone gives cmd a sandbox of its own.
func runAlone(ctx context.Context, cmd confine.Command) confine.Result {
	result := confine.Run(ctx, cmd)
	if slices.ContainsFunc(result.Warnings, func(warning string) bool { return strings.Contains(warning, "that the command left running") }) {
		result.Warnings = append(slices.Clip(result.Warnings), "no process outlives its call: start a server and use it in one call,"+
			" or ask the operator to start confined mcp with --session")
	}
	return result
}

// folderIn returns dir relative to root. This process is not confined, so it looks
// at nothing outside the root, and has one error for all that it might learn.
func folderIn(root, dir string) (string, error) {
	name := filepath.Clean(dir)
	real, _ := tree.Resolve(root) // A root that is gone fails below.
	for _, top := range []string{root, real} {
		if inner, err := filepath.Rel(top, name); err == nil && filepath.IsAbs(name) && filepath.IsLocal(inner) {
			name = inner
		}
	}
	opened, err := os.OpenRoot(root)
	if err != nil {
		return "", fmt.Errorf("dir: %w", err)
	}
	defer opened.Close()
	if info, err := opened.Stat(name); err != nil || !info.IsDir() {
		return "", fmt.Errorf("dir: %.200q is not a folder in the root, %s: to work elsewhere, use cd in a shell", dir, root)
	}
	return name, nil
}
