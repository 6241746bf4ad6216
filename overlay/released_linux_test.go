package overlay_test

import (
	"embed"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/overlay"
)

// released holds the records that the first release wrote for
//
//	echo new > edited; rm removed; echo new > added; rm -r dir; mkdir dir; echo new > dir/fresh
//
// The test makes their layers, as git can hold neither a whiteout nor an attribute.
//
//go:embed testdata/overlayfs testdata/copy
var released embed.FS

func TestAnOverlayOfTheFirstReleaseIsShownAndApplied(t *testing.T) {
	defer unix.Umask(unix.Umask(0o022))
	for _, method := range []string{"overlayfs", "copy"} {
		t.Run(method, func(t *testing.T) {
			s := scene{T: t, root: testenv.TempDir(t), dir: testenv.TempDir(t)}
			layer := s.dir + "/layer"
			fill := func(dir string, files map[string]string) {
				s.must(os.MkdirAll(dir+"/dir", 0o755), os.Chmod(dir, 0o755))
				for name, content := range files {
					s.must(os.WriteFile(dir+"/"+name, []byte(content), 0o644))
				}
			}
			want := map[string]string{"edited": "new\n", "added": "new\n", "dir/fresh": "new\n"}
			fill(s.root, map[string]string{"edited": "old\n", "removed": "old\n", "dir/inner": "old\n"})
			fill(layer, want)
			if method == "overlayfs" {
				s.must(os.Mkdir(s.dir+"/work", 0o700), unix.Mknod(layer+"/removed", unix.S_IFCHR, 0))
				if err := unix.Setxattr(layer+"/dir", "user.overlay.opaque", []byte("y"), 0); err != nil {
					testenv.Missing(t, "overlayfs", "this file system keeps no attributes")
				}
			}
			records, err := released.ReadDir("testdata/" + method)
			s.must(err)
			for _, record := range records {
				data, err := released.ReadFile("testdata/" + method + "/" + record.Name())
				s.must(err, tree.WriteFiles(s.dir, map[string]string{record.Name(): strings.Replace(string(data), "/project", s.root, 1)}))
			}

			var shown strings.Builder
			s.must(overlay.Show(&shown, s.dir))
			if !strings.Contains(shown.String(), "-old\n+new\n") {
				t.Errorf("shown:\n%s", &shown)
			}
			_, err = overlay.Apply(t.Context(), s.dir)
			s.must(err)
			got := map[string]string{}
			s.must(fs.WalkDir(os.DirFS(s.root), ".", func(name string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				data, err := os.ReadFile(s.root + "/" + name)
				got[name] = string(data)
				return err
			}))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
