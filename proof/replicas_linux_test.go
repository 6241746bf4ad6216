package proof_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

// shared returns a context whose findings are one batch, which must leave nothing behind.
func shared(t *testing.T, opts *proof.Options) context.Context {
	opts.TempDir = testenv.TempDir(t)
	ctx, done := prover.Share(t.Context())
	t.Cleanup(func() {
		done()
		if left, _ := os.ReadDir(opts.TempDir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	return ctx
}

func smallProject(t *testing.T) string {
	target := folder(t, files{"app.sh": flawed, "lib/a": "a\n", "lib/deep/b": "b\n", "PROVEN": "stale"})
	if err := os.Symlink("lib", filepath.Join(target, "link")); err != nil {
		t.Fatal(err)
	}
	return target
}

func TestNoProofAffectsAnotherOrTheTarget(t *testing.T) {
	t.Parallel()
	testenv.AlsoAsUser(t)
	const describe = `{ find . -mindepth 1 ! -name '*confine*' ! -name PROVEN -printf '%p %y %m %l\n' \( -type f -printf '%p %n %T@\n' -exec cksum {} \; \); } | sort | cksum >&2`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		opts := proof.Options{Target: smallProject(t), Command: confine.Command{Backend: backend}}
		ctx := shared(t, &opts)
		look := func(ctx context.Context) string {
			return proof.Prove(ctx, finding("sh", "rm $0; "+describe, nil), opts).Evidence.Stderr
		}
		clean := look(ctx)
		if clean == "" {
			t.Fatal("the root was not described")
		}
		var all sync.WaitGroup
		for _, change := range []string{
			"echo x >lib/a", "echo x >>link/deep/b", "chmod 755 lib/a", "chmod 750 lib/deep", "rm lib/a", "rm -r lib", ": >lib/deep/new",
			"mv lib/a lib/c", "mv lib/deep lib/other", "ln lib/a twin && echo x >twin", "touch -d 2001-01-01 lib/a", "ln -sfn app.sh link",
			"cp -p lib/a was && echo x >lib/a && touch -r was lib/a && rm was",
		} {
			all.Go(func() {
				got := proof.Prove(ctx, finding("sh", "rm $0; "+change+" && "+describe, nil), opts)
				if got.Tier != proof.TierFailed || *got.Evidence.ExitCode != 0 || got.Evidence.Stderr == clean {
					t.Errorf("%s changed nothing: %s", change, got.JSON)
				}
				if look(ctx) != clean {
					t.Errorf("a change shows in a proof after %s", change)
				}
			})
		}
		all.Wait()
		if look(t.Context()) != clean {
			t.Error("the target has changed")
		}
	})
}

func TestReplicasBehaveAsCopies(t *testing.T) {
	t.Parallel()
	testenv.AlsoAsUser(t)
	testenv.Tool(t, "python3")
	const rename = "import os\nos.rename('lib', 'moved')\nos.rename('moved/deep/b', 'PROVEN')"
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		outside := folder(t, files{"secret": "x"})
		for _, row := range []struct {
			name    string
			finding proof.Finding
			tier    proof.Tier
			reason  string
			adjust  func(*proof.Options) error
		}{
			{"a folder is renamed", finding("python", rename, nil), proof.TierProven, "marker appeared", nil},
			{"a folder is renamed unobserved", finding("python", rename, nil), proof.TierProven, "marker appeared", func(o *proof.Options) error {
				if backend == confine.BackendNamespace { // No other can do without its tracer.
					o.Command.Policy.Observe = confine.ObserveOff
				}
				return nil
			}},
			{"a stale marker", finding("sh", "test -e PROVEN && : >PROVEN; true", nil), proof.TierFailed, "no marker", nil},
			{"files join a folder", finding("sh", "cat lib/deep/b lib/deep/c && : >PROVEN", files{"lib/deep/c": ""}), proof.TierProven, "marker appeared", nil},
			{"files go through a link", finding("sh", "cat lib/c && : >PROVEN", files{"link/c": ""}), proof.TierProven, "marker appeared", nil},
			{"files replace one", finding("sh", "cat app.sh && : >PROVEN", files{"lib/a": ""}), proof.TierProven, `first "lib/a"`, nil},
			{"a link leads out", finding("sh", "cat lib/out", nil), static, "blocked", func(o *proof.Options) error {
				return os.Symlink(outside+"/secret", o.Target+"/lib/out")
			}},
			{"a closed folder", finding("sh", ": >lib/new && : >PROVEN", nil), proof.TierProven, "marker appeared", func(o *proof.Options) error {
				return os.Chmod(o.Target+"/lib", 0o555)
			}},
			{"a FIFO", finding("sh", "test -e lib && ! test -e pipe && : >PROVEN", nil), proof.TierProven, "marker appeared", func(o *proof.Options) error {
				return unix.Mkfifo(o.Target+"/pipe", 0o600)
			}},
			{"another user's file", finding("sh", "echo >>lib/a && : >PROVEN", nil), proof.TierProven, "marker appeared", func(o *proof.Options) error {
				if os.Geteuid() != 0 {
					return nil
				}
				return os.Chown(o.Target+"/lib/a", 1234, 1234)
			}},
		} {
			t.Run(row.name, func(t *testing.T) {
				opts := proof.Options{Target: smallProject(t), Command: confine.Command{Backend: backend}}
				if row.adjust != nil {
					if err := row.adjust(&opts); err != nil {
						t.Fatal(err)
					}
				}
				expect(t, prove(t, t.Context(), row.finding, opts), row.tier, row.reason)
			})
		}
	})
}

// The inode tells a file that is shared from one that is copied.
func TestUnchangedFilesAreNotCopiedAgain(t *testing.T) {
	t.Parallel()
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		opts := proof.Options{Target: smallProject(t), Command: confine.Command{Backend: backend}}
		ctx := shared(t, &opts)
		look := finding("sh", "stat -c '%i %z' lib/a >&2 && : >lib/new && : >PROVEN", nil)
		first, second := proof.Prove(ctx, look, opts), proof.Prove(ctx, look, opts)
		expect(t, first, proof.TierProven, "marker appeared")
		if first.Evidence.Stderr != second.Evidence.Stderr {
			t.Errorf("the file was %q, and then %q", first.Evidence.Stderr, second.Evidence.Stderr)
		}
		if backend != confine.BackendNamespace {
			return
		}
		if kind := proof.Prove(ctx, finding("sh", "stat -f -c %T . >&2", nil), opts).Evidence.Stderr; !strings.HasPrefix(kind, "overlay") {
			testenv.Missing(t, "overlayfs", "the root is on %s", kind)
		}
		if copies, _ := filepath.Glob(opts.TempDir + "/*/*/lib"); copies != nil {
			t.Errorf("the target was copied to %v", copies)
		}
	})
}

func TestNothingIsSharedWhereProofsCanWrite(t *testing.T) {
	t.Parallel()
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		opts := proof.Options{Target: smallProject(t), Command: confine.Command{Backend: backend}}
		ctx := shared(t, &opts)
		opts.Command.Policy.Write = []string{opts.TempDir}
		expect(t, proof.Prove(ctx, finding("sh", exploit, nil), opts), proof.TierProven, "marker appeared")
		if left, _ := os.ReadDir(opts.TempDir); len(left) > 0 {
			t.Errorf("kept for the next finding: %v", left)
		}
	})
}
