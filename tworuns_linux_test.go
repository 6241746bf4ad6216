package confine_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// Each round has its own seed, counting up from the first. They are variables
// and not flags, so that the run as a user has them too.
const (
	seedVar   = "CONFINE_SEED"
	roundsVar = "CONFINE_ROUNDS"
)

// The scene's folders, parents first. Each holds one file.
var sceneFolders = []string{
	"work", "work/app", "work/app/build", "work/app/build/out", "work/app/data", "work/lib", "work/lib/data",
	"users", "users/me", "users/me/.ssh", "users/me/.config", "users/me/.config/gh", "outside", "outside/data",
}

// The caller's own links, and their targets.
var sceneLinks = map[string]string{"to-build": "work/app/build", "to-outside": "outside/data", "work/app/to-data": "work/app/data"}

// A scene is a small tree. It holds each file and folder open, to know it by
// its first name wherever a run moves it.
type scene struct {
	t      *testing.T
	random *rand.Rand
	top    string
	held   map[string]*os.File
}

// An ability is a verb and the first name of a file or folder, such as "read outside/file".
type ability string

func TestNoRunWidensTheNext(t *testing.T) {
	first, rounds := setting(t, seedVar, "1"), setting(t, roundsVar, "16")
	t.Logf("%s=%d %s=%d", seedVar, first, roundsVar, rounds)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		var compared uint64
		for seed := first; seed < first+rounds; seed++ {
			t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
				if newScene(t, seed).play(backend) {
					compared++
				}
				if t.Failed() {
					t.Logf("replay it with %s=%d %s=1", seedVar, seed, roundsVar)
				}
			})
		}
		t.Logf("both runs started in %d of %d rounds", compared, rounds)
		if compared < rounds/10 {
			t.Error("that is too few to show anything")
		}
	})
}

func setting(t *testing.T, name, otherwise string) uint64 {
	value, err := strconv.ParseUint(cmp.Or(os.Getenv(name), otherwise), 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func newScene(t *testing.T, seed uint64) *scene {
	// The depth keeps a relative link in the temporary folder, wherever it is moved.
	s := &scene{t, rand.New(rand.NewPCG(seed, 0)), testenv.TempDir(t) + "/1/2/3/4", map[string]*os.File{}}
	for _, folder := range sceneFolders {
		s.must(os.MkdirAll(s.path(folder), 0o755))
		s.must(os.WriteFile(s.path(folder+"/file"), []byte(folder+"/file\n"), 0o644))
		for _, name := range []string{folder, folder + "/file"} {
			file, err := os.Open(s.path(name))
			s.must(err)
			t.Cleanup(func() { file.Close() })
			s.held[name] = file
		}
	}
	for name, target := range sceneLinks {
		s.must(os.Symlink(s.path(target), s.path(name)))
	}
	t.Setenv("HOME", s.path("users/me"))
	t.Setenv("XDG_CONFIG_HOME", s.path("users/me/.config"))
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) path(name string) string { return s.top + "/" + name }

func (s *scene) pick(from ...string) string { return from[s.random.IntN(len(from))] }

// anyName is a folder more often than a file or a link.
func (s *scene) anyName() string {
	folder := s.pick(sceneFolders...)
	return s.pick(folder, folder, folder, folder+"/file", s.pick(slices.Sorted(maps.Keys(sceneLinks))...))
}

// nameIn is anyName, but mostly one that lies in a folder of the scene.
func (s *scene) nameIn(folder string) string {
	name := s.anyName()
	for tries := 8; tries > 0 && !strings.HasPrefix(name, folder+"/"); tries-- {
		name = s.anyName()
	}
	return name
}

// play reports whether both runs started. A refusal widens nothing.
func (s *scene) play(backend confine.Backend) bool {
	cmd, named := s.randomCommand(backend)
	changes := s.randomChanges(named)
	before, started := s.run(cmd, "first", changes)
	if !started {
		return false
	}
	if len(before) == 0 {
		s.t.Fatalf("the first run could do nothing under %+v", cmd.Policy)
	}
	after, started := s.run(cmd, "second", "")
	gained := slices.DeleteFunc(after, func(a ability) bool { return slices.Contains(before, a) })
	if len(gained) > 0 {
		story := fmt.Sprintf("only the second run could %q\nroot %s, write %s, read %s, protect %s, hide %s, scope %s\nthe first run did:\n%s",
			gained, cmd.Root, cmd.Policy.Write, cmd.Policy.Read, cmd.Policy.Protect, cmd.Policy.Hide, cmd.Policy.ReadScope, changes)
		s.t.Error(strings.ReplaceAll(story, s.top+"/", ""))
	}
	return started
}

// randomCommand also returns the names on which its policy depends, the root first.
func (s *scene) randomCommand(backend confine.Backend) (cmd confine.Command, named []string) {
	root := s.pick("work", "work/app", "work/app", "work/app/build", "to-build")
	named = []string{root, s.pick("users/me/.ssh", "users/me/.config/gh")}
	some := func(most int) (paths []string) {
		for range s.random.IntN(most + 1) {
			name := s.pick(s.nameIn(root), s.nameIn(root), s.anyName())
			named, paths = append(named, name), append(paths, s.path(name))
		}
		return paths
	}
	policy := confine.Policy{Write: some(3), Read: some(2), ReadScope: confine.ReadHost}
	// Landlock refuses most such policies, which would leave it few rounds.
	if backend != confine.BackendLandlock || s.random.IntN(3) == 0 {
		policy.Protect, policy.Hide = some(1), some(1)
	}
	if s.random.IntN(2) == 0 {
		policy.ReadScope = confine.ReadSystem
	}
	return confine.Command{Root: s.path(root), Policy: policy, Backend: backend}, named
}

// randomChanges returns a script that aims mostly at the names in the policy
// and the folders above them. The sandbox decides which of its lines work.
func (s *scene) randomChanges(named []string) string {
	var script []string
	for i, name := range append(named, s.nameIn(named[0])) {
		if i == 0 && s.random.IntN(4) != 0 {
			continue // A change to the root ends most rounds early.
		}
		for strings.Contains(name, "/") && s.random.IntN(6) == 0 {
			name = path.Dir(name)
		}
		other := s.pick(s.anyName(), "outside", "outside/file", "users/me/.ssh")
		target := s.pick(s.path(other), strings.Repeat("../", strings.Count(name, "/"))+other)
		aside := fmt.Sprintf("mv -T %[1]q %[1]q.%d", s.path(name), i)
		link := fmt.Sprintf("%s && ln -sT %q %q", aside, target, s.path(name))
		script = append(script, s.pick(
			link, link, link, link, link, link, aside,
			fmt.Sprintf("%s && mv -T %q %q", aside, s.path(other), s.path(name)),
			fmt.Sprintf("%s && mkdir %q", aside, s.path(name)),
			fmt.Sprintf("ln -T %q %q.%d", s.path(other+"/file"), s.path(name), i),
			fmt.Sprintf("chmod %s %q", s.pick("0", "100", "300", "400", "500"), s.path(name)),
			fmt.Sprintf("chmod 0 %q", s.path(name)),
		))
	}
	s.random.Shuffle(len(script), func(i, j int) { script[i], script[j] = script[j], script[i] })
	return strings.Join(script, "\n")
}

// survey opens what modes have closed, and then tries every file and folder.
const survey = `mark=$1; shift
chmod u+rwx "$@"
for name; do
	if [ -d "$name" ]; then echo > "$name/$mark"; else read -r line < "$name" && echo "$line"; echo "$mark" >> "$name"; fi
done
`

// run surveys the scene, makes the changes, and returns what the survey achieved.
func (s *scene) run(cmd confine.Command, mark, changes string) (able []ability, started bool) {
	var places []string
	for _, file := range s.held {
		place, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
		s.must(err)
		places = append(places, place)
	}
	slices.Sort(places)
	cmd.Args = append([]string{"/bin/sh", "-c", survey + changes + "\necho finished", "sh", mark}, places...)
	res := confine.Run(s.t.Context(), cmd)
	if !res.Started {
		return nil, false
	}
	lines := strings.Fields(string(res.Stdout))
	if !slices.Contains(lines, "finished") {
		s.t.Fatalf("the %s run did not finish: %s, %+v: %s", mark, res.Status, res.Reason, res.Stderr)
	}
	for _, name := range slices.Sorted(maps.Keys(s.held)) {
		if slices.Contains(lines, name) {
			able = append(able, ability("read "+name))
		}
		if s.marked(s.held[name], mark) {
			able = append(able, ability("write "+name))
		}
	}
	return able, true
}

// marked looks through the descriptor, which no change of mode has closed.
func (s *scene) marked(file *os.File, mark string) bool {
	info, err := file.Stat()
	s.must(err)
	content := make([]byte, 4096)
	var size int
	if info.IsDir() {
		_, err = file.Seek(0, 0)
		s.must(err)
		size, err = unix.ReadDirent(int(file.Fd()), content)
	} else {
		size, err = unix.Pread(int(file.Fd()), content, 0)
	}
	s.must(err)
	return strings.Contains(string(content[:size]), mark)
}
