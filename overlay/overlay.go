// Package overlay runs a command on a root that it sees as writable, and keeps
// its changes in another folder until they are applied or discarded.
//
//	result := overlay.Run(ctx, cmd, dir)
//	err := overlay.Show(os.Stdout, dir)
//	changes, err := overlay.Apply(ctx, dir)
//
// It uses overlayfs where that works, and otherwise a copy of the root. On
// overlayfs, rename(2) of a folder that was there before the run fails with
// EXDEV, which mv handles by copying, and which is otherwise a denial.
// CONFINE_OVERLAY=copy in the caller's environment makes a new overlay a copy,
// which has no such limit.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/tree"
)

// Run is [confine.Run], except that changes to the root collect in dir. That
// must be missing, empty, or an overlay of the same root, whose changes the
// command then sees and adds to. It may not lie in the root or in a write grant.
func Run(ctx context.Context, cmd confine.Command, dir string) confine.Result {
	return extended.Announced(cmd, func(cmd confine.Command) confine.Result { return run(ctx, cmd, dir, engine.Options{}) })
}

func init() { extended.RegisterOverlay(run) }

func run(ctx context.Context, cmd confine.Command, dir string, opts engine.Options) confine.Result {
	backend := cmd.Backend
	if backend == "" {
		backend = extended.DetectBackend(ctx, opts)
	}
	if ctx.Err() != nil {
		return refusal(backend, plan.Canceled, ctx.Err())
	}
	if backend == confine.BackendDisabled {
		cmd.Backend = backend // Whatever a later probe finds, nothing runs on the real root.
		return extended.Run(ctx, cmd, opts)
	}
	root, dir, err := checkRequest(cmd, dir)
	if err != nil {
		return refusal(backend, plan.Invalid, err)
	}
	s, err := openOrCreate(dir, root)
	if err != nil {
		return refusal(backend, plan.Invalid, err)
	}
	defer s.close()

	fresh, how := s.Stage == stageEmpty, s.Method
	if fresh {
		how, err = s.firstMethod(backend)
		if err != nil {
			s.abandon()
			return refusal(backend, plan.Invalid, err)
		}
	}
	result := s.run(ctx, cmd, opts, backend, how)
	if fresh && how == byOverlayfs && !result.Started && result.Reason != nil && result.Reason.Code == confine.ReasonSetup {
		if err := s.clear(); err != nil {
			return refusal(backend, plan.Setup, err)
		}
		result = s.run(ctx, cmd, opts, backend, byCopy)
	}
	if fresh && !result.Started {
		s.abandon()
	} else if err := s.record(); err != nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the changes in %q cannot be shown or applied: %v", dir, err))
	}
	s.reviewRenames(&result, cmd.Policy.Tolerate)
	return result
}

func refusal(backend confine.Backend, code plan.Code, err error) confine.Result {
	return extended.Refusal(backend, &plan.Failure{Code: code, Message: "overlay: " + err.Error()})
}

// checkRequest returns the root and the overlay's folder, resolved. The command
// must have no way round to either: the manifest says what apply will write.
func checkRequest(cmd confine.Command, given string) (root, dir string, err error) {
	if cmd.Root == "" || given == "" {
		return "", "", errors.New("a root and a folder for the changes are both required")
	}
	root, err = tree.Resolve(cmd.Root)
	if err != nil {
		return "", "", err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return "", "", fmt.Errorf("the root %q is not a folder", cmd.Root)
	}
	if failure := hint.ForLink(resolve.CheckLinks("overlay", given, append([]string{cmd.Root}, cmd.Policy.Write...))); failure != nil {
		return "", "", fmt.Errorf("%s (%s)", failure.Message, failure.Hint)
	}
	dir, err = tree.Resolve(given)
	if err != nil {
		return "", "", err
	}
	if tree.Overlaps([]string{dir}, root) {
		return "", "", fmt.Errorf("%q overlaps the root: keep the changes in a folder outside it", given)
	}
	for _, grant := range cmd.Policy.Write {
		if tree.Overlaps([]string{grant}, dir) {
			return "", "", fmt.Errorf("%q overlaps the writable path %q: keep the changes outside it", given, grant)
		}
		if real, err := tree.Resolve(grant); err == nil && real != root && tree.Contains(real, root) {
			return "", "", fmt.Errorf("the writable path %q holds the root: grant something narrower", grant)
		}
	}
	return root, dir, nil
}

func (s *store) firstMethod(backend confine.Backend) (method, error) {
	switch choice := os.Getenv("CONFINE_OVERLAY"); {
	case choice != "" && choice != string(byCopy):
		return "", fmt.Errorf("CONFINE_OVERLAY is %q: set it to copy, or unset it", choice)
	case choice == "" && backend == confine.BackendNamespace && s.suitsOverlayfs():
		return byOverlayfs, nil
	}
	return byCopy, nil
}

// suitsOverlayfs rules out what overlayfs would mount and then fail on. It marks
// replaced folders with an attribute, and cannot copy up what belongs to a user
// or group that the run's namespace does not map.
func (s *store) suitsOverlayfs() bool {
	info, err := os.Stat(string(s.Root))
	return err == nil && factsOf(info).uid == os.Geteuid() && factsOf(info).gid == os.Getegid() && keepsAttributes(s.folder)
}

func (s *store) run(ctx context.Context, cmd confine.Command, opts engine.Options, backend confine.Backend, how method) confine.Result {
	if how == byOverlayfs && backend != confine.BackendNamespace {
		return refusal(backend, plan.Unavailable, fmt.Errorf("%q was made with overlayfs, which needs the namespace backend", s.dir))
	}
	if err := s.begin(ctx, how); err != nil {
		if ctx.Err() != nil {
			return refusal(backend, plan.Canceled, ctx.Err())
		}
		return refusal(backend, plan.Setup, err)
	}
	cmd.Policy.GitWorktree = false // A commit would move the real branch, and discarding would not move it back.
	switch {
	case how == byOverlayfs:
		opts.Layer = plan.Layer{Upper: s.path(layerName), Work: s.path(workName)}
	case backend == confine.BackendNamespace:
		opts.Layer = plan.Layer{Copy: s.path(layerName)}
	default:
		return s.runInCopy(ctx, cmd, opts)
	}
	// Under its own name the layer is free of the rules that hide parts of the root.
	cmd.Policy.Hide = append(slices.Clip(cmd.Policy.Hide), s.dir)
	return extended.Run(ctx, cmd, opts)
}

// begin gets the layer ready, and notes that a run may be changing it.
func (s *store) begin(ctx context.Context, how method) error {
	var err error
	switch s.Stage {
	case stageEmpty:
		err = s.fill(ctx, how)
	case stageRunning: // The last run's caller was killed.
		err = s.record()
		if err == nil {
			err = s.relock()
		}
	default:
		err = s.relock()
	}
	if err != nil {
		return err
	}
	s.Stage, s.LastRun = stageRunning, time.Now()
	if how == byOverlayfs {
		if err := s.noteIndexes(string(s.Root)); err != nil {
			return err
		}
	}
	return s.save()
}

func (s *store) fill(ctx context.Context, how method) error {
	if err := s.clear(); err != nil {
		return err
	}
	s.Method, s.FirstRun = how, time.Now()
	info, err := os.Stat(string(s.Root))
	if err != nil {
		return err
	}
	layer := s.path(layerName)
	if err := os.Mkdir(layer, 0o700); err != nil {
		return err
	}
	if how == byOverlayfs {
		return errors.Join(os.Mkdir(s.path(workName), 0o700), os.Chmod(layer, info.Mode().Perm()))
	}
	if err := tree.Copy(ctx, layer, string(s.Root)); err != nil {
		return err
	}
	if err := errors.Join(s.noteIndexes(layer), os.Chmod(layer, info.Mode().Perm())); err != nil {
		return err
	}
	return s.saveBaseline()
}

// Discard removes an overlay. It refuses a folder that is not one, and leaves
// anything in it that is not the overlay's own.
func Discard(dir string) error {
	s, err := open(dir)
	if err != nil {
		return err
	}
	defer s.close()
	if s.Stage == stageApplying {
		if root, err := s.openRoot(); err == nil { // Without the root there is nothing in it to tidy.
			s.part(s.Only).unstage(root)
			root.Close()
		}
	}
	return s.remove()
}
