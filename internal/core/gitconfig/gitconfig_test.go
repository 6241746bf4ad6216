package gitconfig

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

const cloned = `[core]
	repositoryformatversion = 0
	bare = false ; a comment
	pager = less \"-R\"
[remote "origin"]
	url = /srv/app.git
	fetch = +refs/heads/*:refs/remotes/origin/*
[remote "nowhere"]
	prune = true
[branch "main"]
	remote = origin
	merge = refs/heads/main
	vscode-merge-base = origin/main
`

func TestWhatMayBeAdded(t *testing.T) {
	remote := func(url string) string { return "[remote \"new\"]\nurl = " + url }
	for want, additions := range map[bool][]string{
		true: {
			"", "# a comment", "[user]\nname = Zoë O'Neil\nemail = z@example.org", "rebase = true",
			"[branch \"fix#1\"]\nremote = origin\nmerge = \"refs/heads/fix#1\"", "[branch \"b\"]\nremote = .",
			remote("https://example.org/a/b.git"), remote("git@example.org:a/b.git"), remote("ssh://git@example.org:22/~a/b"),
			remote("h:a") + "\nfetch = +refs/heads/*:refs/remotes/new/*\n[branch \"b\"]\nremote = new",
		},
		false: {
			"[core]\nfsmonitor = x", "[core]\nbare = false", "[include]\npath = x", "[user]\nsigningkey = x", "[user \"a\"]\nname = x",
			"mergeoptions = -s x", "pushremote = origin", "description = new", "rebase = interactive", "merge = --x", "merge = refs/a:refs/b",
			"remote = ./planted", "remote = nowhere", "remote =", "remote", "[branch.b]\nremote = origin",
			"[remote \"origin\"]\nurl = https://example.org/a", "[remote \"nowhere\"]\nurl = https://example.org/a",
			"[remote \"new\"]\nfetch = +refs/heads/*:refs/remotes/new/*", "[remote \"-x\"]\nurl = h:a", "[remote]\nurl = h:a",
			remote("h:a") + "\nfetch = +refs/heads/*:refs/heads/*", remote("h:a") + "\nuploadpack = x", remote("h:a") + "\nvcs = x",
			remote("ext::x"), remote("helper://h/a"), remote("http://h/a"), remote("file:///a"), remote("/a"), remote("./a:b"), remote("a"),
			remote("-oX:a"), remote("u@-oX:a"), remote("h:-a"), remote("ssh://-oX/a"), remote("ssh://h:-1/a"), remote("ssh://h/a b"),
			remote("https://h/%0a"), remote("ssh://`x`/a"), remote(""),
			"[user] name = x", "[user][core]\nname = x", "[user]\nname = a\\\nb", "[user]\nname = \"a", "[user]\nname = a\\nb",
			"[user]\nname = a\rb", "[user]\nname = a\x00", "[user]\nname = " + strings.Repeat("a", 1024), strings.Repeat("\n", MaxSize),
		},
	} {
		for _, added := range additions {
			if got := Harmless(cloned, cloned+added+"\n"); got != want {
				t.Errorf("%.80q: got %v", added, got)
			}
		}
	}
}

func TestWhatMayBeReplaced(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"bare = false ; a comment", `BARE="false"`, true},
		{`"main"`, `"renamed"`, true},
		{cloned[strings.Index(cloned, "[branch"):], "", true},
		{"bare = false", "bare = true", false},
		{"\tpager", "#pager", false},
		{"[core]", "[pager]", false},
		{"\turl = /srv/app.git\n", "", false},
		{`[remote "origin"]`, `[remote "Origin"]`, false},
	} {
		if got := Harmless(cloned, strings.Replace(cloned, c.from, c.to, 1)); got != c.want {
			t.Errorf("%q to %q: got %v", c.from, c.to, got)
		}
	}
	including := cloned + "[include]\npath = more\n"
	if !Harmless(including, including+"[user]\nname = a\n") || Harmless(including, including+"[remote \"new\"]\nurl = h:a\n") {
		t.Error("an included file may define any remote, and changes nothing else")
	}
}

func TestAWorktreesConfigTakesNoRemote(t *testing.T) {
	const sparse = "[core]\nsparseCheckout = true\n"
	if Harmless(sparse, sparse+"[remote \"origin\"]\nurl = h:a\n") {
		t.Error("origin got a second address, to which git would push too")
	}
	if !Harmless(sparse, sparse+"[user]\nname = a\n") {
		t.Error("the user's name was refused")
	}
}

// Whatever is accepted, git itself must read as the same but for the harmless keys.
func TestGitAgreesOnRandomConfigs(t *testing.T) {
	testenv.Tool(t, "git")
	file := t.TempDir() + "/config"
	list := func(text string) []string {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		git := exec.Command("git", "config", "--list", "-z", "--file", file)
		git.Dir, git.Env = "/", []string{"GIT_CONFIG_NOSYSTEM=1"}
		out, err := git.Output()
		if err != nil {
			t.Fatalf("git cannot read %q: %v", text, err)
		}
		return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
	}
	free := regexp.MustCompile(`^(user\.(name|email)|branch\..+\.(remote|merge|rebase|vscode-merge-base)|remote\.new\.(url|fetch))\n`)
	fixed := slices.DeleteFunc(list(cloned), free.MatchString)
	pieces := []string{
		"\n", "\n", " ", "\t", "\r", "\v", "\"", "\"", "\\", "\\\n", "#", ";", "=", "[", "]", ".", "-", "a", "B", "1", "é", "\xff", "\u00a0", "\ufeff",
		"[core]", "\n[core]\n", "pager = x", "\n[user]\n", "\n[User]\nname = a b", "\nemail = \"a;b\"", "\n[branch \"b\"]\n",
		"\nremote = origin", "\nmerge = refs/heads/b", "\n[remote \"new\"]\nurl = h:a",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for accepted := 0; accepted < 500; {
		text := cloned + "[user]\nname = a\n"
		for range 1 + random.IntN(6) {
			at := min(random.IntN(2*len(text)), len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[min(at+random.IntN(2), len(text)):]
		}
		if !Harmless(cloned, text) {
			continue
		}
		accepted++
		theirs := list(text)
		ours, _ := parse(text)
		if len(ours) != len(theirs) {
			t.Fatalf("%q: git reads %q, not %+v", text, theirs, ours)
		}
		for i, s := range ours {
			name := s.section
			if s.subsection != "" {
				name = s.section + "." + s.subsection
			}
			if s.plain && theirs[i] != name+"."+s.key+"\n"+s.value {
				t.Fatalf("%q: git reads %q, not %+v", text, theirs[i], s)
			}
		}
		if got := slices.DeleteFunc(theirs, free.MatchString); !slices.Equal(got, fixed) {
			t.Fatalf("%q: git reads %q", text, got)
		}
	}
}
