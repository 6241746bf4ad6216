package proof

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/scratch"
	"github.com/confine/confine/internal/prover/hook"
	"github.com/confine/confine/internal/replica"
	"github.com/confine/confine/internal/tree"
)

// batch is what findings with one target and one policy share.
type batch struct {
	// folder holds every workspace. If this process is killed, the next one removes it.
	folder *scratch.Folder
	// target is resolved, or empty. Then there are no replicas.
	target   string
	replicas *replica.Store
	hide     rules
	protect  rules
	// exposed reports that the policy lets a proof write to the folder.
	exposed bool
	// noOverlay is set once overlayfs is known not to serve.
	noOverlay atomic.Bool
}

// rules are the values of --hide or --protect, with the patterns matched in the target.
type rules struct {
	paths []string
	// patterns are relative to the root.
	patterns []string
}

func (r rules) in(root string) []string {
	values := slices.Clone(r.paths)
	for _, pattern := range r.patterns {
		values = append(values, filepath.Join(root, pattern))
	}
	return values
}

// sharing lets the calls of Prove under one context find their batch.
type sharing struct {
	mu    sync.Mutex
	opts  Options
	batch *batch
}

type sharingKey struct{}

func init() { hook.Share = share }

func share(ctx context.Context) (context.Context, func()) {
	s := &sharing{}
	return context.WithValue(ctx, sharingKey{}, s), func() {
		if s.batch != nil {
			s.batch.close()
		}
	}
}

// joinBatch returns the context's batch if it has one for these options, or
// else a batch for the caller alone, and what to call when done with it.
func joinBatch(ctx context.Context, opts Options) (*batch, func(), error) {
	s, shared := ctx.Value(sharingKey{}).(*sharing)
	if shared {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.batch != nil && s.opts.Target == opts.Target && s.opts.TempDir == opts.TempDir &&
			reflect.DeepEqual(s.opts.Command.Policy, opts.Command.Policy) {
			return s.batch, func() {}, nil
		}
	}
	b, err := openBatch(ctx, opts)
	switch {
	case err != nil:
		return nil, nil, err
	case !shared || s.batch != nil || b.exposed:
		return b, b.close, nil
	}
	s.opts, s.batch = opts, b
	return b, func() {}, nil
}

func openBatch(ctx context.Context, opts Options) (*batch, error) {
	b, policy := &batch{}, opts.Command.Policy
	temp, err := tree.Resolve(cmp.Or(opts.TempDir, os.TempDir()))
	if err != nil {
		return nil, err
	}
	if opts.Target != "" {
		b.target, err = tree.Resolve(opts.Target)
		if err != nil {
			return nil, err
		}
		if tree.Contains(b.target, temp) {
			return nil, fmt.Errorf("the target holds the temporary folder %q: set TMPDIR to one outside it", temp)
		}
	}
	b.folder, err = scratch.Make(temp, rand.Text())
	if err != nil {
		return nil, err
	}
	b.exposed = tree.Overlaps(policy.Write, b.folder.Path)
	b.hide, b.protect = rules{paths: policy.Hide}, rules{paths: policy.Protect}
	if b.target == "" {
		return b, nil
	}
	b.hide.paths = slices.Concat(b.hide.paths, b.stores(ctx, policy))
	if err := cmp.Or(b.hide.match(resolve.Hide, b.target), b.protect.match(resolve.Protect, b.target)); err != nil {
		b.close()
		return nil, err
	}
	// A rule hides a path in one replica alone, and a proof may be able to read another's.
	b.replicas = replica.NewStore(b.folder.Path, b.target, tree.Mirror(b.hide.paths, b.target, "."))

	// Only an observer sees that overlayfs has refused a rename, and it tells a
	// refusal in a protected folder by the files that the host has there.
	protects := len(b.protect.patterns) > 0 || len(tree.Mirror(b.protect.paths, b.target, ".")) > 0
	b.noOverlay.Store(b.exposed || protects || policy.Observe == confine.ObserveOff)
	return b, nil
}

// stores lists the target's credential stores, as no built-in rule names them in a replica.
func (b *batch) stores(ctx context.Context, policy confine.Policy) []string {
	var paths []string
	asked := confine.Command{Root: b.folder.Path, Backend: confine.BackendDisabled, Policy: confine.Policy{Read: policy.Read}}
	for _, rule := range confine.Explain(context.WithoutCancel(ctx), asked).Rules {
		if rule.Kind == confine.RuleHide && rule.Path != b.target && tree.Contains(b.target, rule.Path) {
			paths = append(paths, rule.Path)
		}
	}
	return paths
}

// match finds what the patterns match in the target, so that replicas are made without what they hide.
func (r *rules) match(kind resolve.Kind, target string) error {
	moved, failure := resolve.Move(kind, r.paths, target, "/")
	if failure != nil {
		return errors.New(failure.Message)
	}
	r.paths, r.patterns = slices.Concat(moved.Paths, moved.Matches), moved.Patterns
	return nil
}

func (b *batch) close() {
	_ = b.folder.Remove() // What stays, the next process removes.
}
