//go:build unix

package startup

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
)

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func TestWarnings(t *testing.T) {
	const flood = `i=0; while [ $i -lt 2100 ]; do : >.claude/$i; i=$((i+1)); done`
	for _, c := range []struct{ name, before, run, want string }{
		{"added", "", "echo x >.mcp.json", `/.mcp.json", which the host may later run (a coding agent's settings)`},
		{"added in a folder", "mkdir .vscode", "echo x >.vscode/tasks.json", "/.vscode/tasks.json"},
		{"time set back", "echo a >.envrc; cp -p .envrc old", "echo b >.envrc; touch -r old .envrc", "/.envrc"},
		{"huge, with its time set back", "dd if=/dev/null of=.envrc bs=1 seek=9000000000; touch -r .envrc old; sleep 0.02",
			"echo b | dd of=.envrc conv=notrunc; touch -r old .envrc", "/.envrc"},
		{"made executable", "mkdir -p .claude/hooks; : >.claude/hooks/a", "chmod +x .claude/hooks/a", "/.claude/hooks/a"},
		{"folder renamed in", "mkdir x .claude; echo a >x/settings.json; echo b >.claude/settings.json", "mv .claude y; mv x .claude", "/.claude/settings.json"},
		{"through a hard link", "echo a >x; ln x .envrc", "echo b >x", "/.envrc"},
		{"a link's target", "echo a >x; ln -s x .mcp.json", "echo b >x", "/.mcp.json"},
		{"a link's target outside", "echo a >../x; ln -s ../x .mcp.json", "echo bb >../x", "/.mcp.json"},
		{"a dangling link's target", "ln -s x .mcp.json", "echo b >x", "/.mcp.json"},
		{"a linked folder", `mkdir x; ln -s "$PWD/x" .codex`, "echo b >x/config.toml", "/.codex/config.toml"},
		{"a link to a folder outside", "mkdir ../x", "ln -s ../x .gemini", "/.gemini"},
		{"a FIFO", "", "mkfifo .envrc", "/.envrc"},
		{"closed afterwards", "mkdir .cursor", "echo x >.cursor/mcp.json; chmod 0 .cursor", "/.cursor"},
		{"closed before and after", "mkdir -m 0 .cursor; sleep 0.02", "chmod 700 .cursor; echo x >.cursor/mcp.json; chmod 0 .cursor", "/.cursor"},
		{"the root closed", "", "echo x >.envrc; chmod 0 .", "may later run"},
		{"beside a flood", "mkdir .claude", flood + "; mkdir .gemini; : >.gemini/settings.json", "/.gemini/settings.json"},
		{"too many", "mkdir .claude; " + flood, "", "too large"},
		{"too deep", "", "mkdir -p .zed" + strings.Repeat("/a", 20), "too large"},

		{"left alone", "mkdir .claude; echo a >.claude/settings.json; mkfifo .envrc; ln -s . .claude/loop2; ln -s .zed .zed", "echo x >main.c", ""},
		{"the same text", "echo a >.envrc", "rm .envrc; echo a >.envrc", ""},
		{"removed", "echo a >.envrc", "rm .envrc", ""},
		{"not at the top", "", "mkdir sub; echo a >sub/.envrc; : >Makefile", ""},
		{"another checkout", "mkdir -p .claude/worktrees/a", "echo a >.claude/worktrees/a/main.c", ""},
		{"nothing outside is listed", "mkdir ../x; ln -s ../x .idea", "echo a >../x/private", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			top := testenv.TempDir(t)
			root := top + "/root"
			shell(t, top, "mkdir root; cd root; "+c.before)
			before := Snapshot(root)
			shell(t, root, c.run)
			got := before.Warnings()
			shell(t, top, "chmod -R u+rwx root")
			if len(got) > 8 || (c.want == "") != (len(got) == 0) || !strings.Contains(strings.Join(got, "\n"), c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// What is in such a place can change while every time that is looked at stays the same.
func TestWhatCannotBeLookedAtIsSaid(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	long := strings.Repeat(strings.Repeat("n", 250)+"/", 9)
	for name, before := range map[string]string{
		"a folder that cannot be listed": "mkdir .claude; echo a >.claude/a; ln -s .claude/a file; chmod 300 .claude",
		"a root that cannot be listed":   "mkdir .claude; echo a >.claude/a; ln -s .claude/a file; chmod 300 .",
		"a link with a very long way":    "mkdir -p " + long + "; ln -s " + long + " half; mkdir -p half/" + long + "; ln -s half/" + long + "a file; echo a >file; ln -s file .envrc",
	} {
		root := testenv.TempDir(t)
		shell(t, root, before)
		watch := Snapshot(root)
		shell(t, root, "echo bb >file")
		got := watch.Warnings()
		shell(t, root, "chmod -R u+rwx .")
		if len(got) != 1 || !strings.Contains(got[0], "not checked in full") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// On tmpfs, a write to a page that has been read changes no time.
func TestAWriteThroughAMappingIsSeen(t *testing.T) {
	root := testenv.TempDir(t)
	shell(t, root, "echo a >.envrc")
	file, err := os.OpenFile(root+"/.envrc", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 2, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(page) //nolint:errcheck // The process ends soon.
	page[0] = 'b'           // Any file system notes only the first write to a page.
	before := Snapshot(root)
	page[0] = 'c'
	if got := before.Warnings(); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}

func TestEveryWatchedNameIsPlainAndHasAKind(t *testing.T) {
	for _, row := range files {
		for name := range strings.FieldsSeq(row.watched) {
			if strings.ContainsAny(name, "*?/") || Kind("sub/"+name) != row.what {
				t.Errorf("%s is %q", name, Kind(name))
			}
		}
	}
}

func BenchmarkSnapshot(b *testing.B) {
	root := b.TempDir()
	for b.Loop() {
		Snapshot(root)
	}
}
