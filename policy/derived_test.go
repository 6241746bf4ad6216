//go:build unix

package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/policy"
)

func TestARunCannotSteerWhatIsDerived(t *testing.T) {
	type entries = []string
	// "a -> b" is a link and "a = text" a file. @ is the top, where the root and "out" are writable.
	for name, tree := range map[string]entries{
		"cargo's config, through the root":  {"home/.cargo/config.toml -> @/root/c", "root/c -> @/home/.ssh"},
		"cargo's config, through a grant":   {"home/.cargo/config.toml -> @/out/c", "out/c -> @/private"},
		"cargo's programs, through a grant": {"home/.cargo/bin -> @/out/c", "out/c -> @/private"},
		"cargo's programs, in a store":      {"home/.cargo/bin -> @/home/.ssh"},
		"Go's settings, in the root":        {"home/.config/go/env -> @/root/env", "root/env = GOMODCACHE=@/private"},
		"Go's settings, in a grant":         {"home/.config/go/env -> @/out/env", "out/env = GOMODCACHE=@/private"},
		"Go's settings name a store":        {"home/.config/go/env = GOMODCACHE=@/home/.ssh"},
		"Maven's settings, in the root":     {"home/.m2/settings.xml -> @/root/s", "root/s = <settings><localRepository>@/private</localRepository></settings>"},
		"npm's settings, in the root":       {"home/.npmrc -> @/root/n", "root/n = registry=https://private.example"},
		"pip's settings, in the root":       {"home/.pip/pip.conf -> @/root/p", "root/p = index-url=https://private.example"},
		"git's settings, in a grant":        {"home/.gitconfig = [include]\npath=@/out/g", "out/g = [core]\nexcludesFile=@/private/file"},
		"git's ignore file is a key":        {"home/.config/git/ignore -> @/home/.ssh/id"},
		"a program, through a grant":        {"out/bin/node -> @/private/bin/node"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := newHome(t)
			t.Setenv("PATH", dir+"/out/bin")
			for _, entry := range append(entries{"home/.ssh/id = private key", "private/file = private text", "private/bin/node = ", "out/.keep = "}, tree...) {
				entry = strings.ReplaceAll(entry, "@", dir)
				if path, target, isLink := strings.Cut(entry, " -> "); isLink {
					write(t, filepath.Dir(path)+"/.keep", "")
					link(t, path, target)
				} else {
					path, text, _ := strings.Cut(entry, " = ")
					write(t, path, text)
				}
			}
			got := apply(t, confine.Command{Root: "root", Policy: confine.Policy{Write: []string{"out"}}}, policy.Project())
			for _, grant := range got.Policy.Read {
				if real, _ := filepath.EvalSymlinks(grant); real == dir+"/private" || real == dir+"/home/.ssh" {
					t.Errorf("%s is granted, which is %s", grant, real)
				}
			}
			if files := strings.ReplaceAll(fmt.Sprint(got.Policy.HomeFiles), dir, ""); strings.Contains(files, "private") {
				t.Errorf("the scratch folder gets %s", files)
			}
		})
	}
}

func TestTheCallersOwnLinksAndStoresStillConfigure(t *testing.T) {
	dir := newHome(t)
	write(t, "dotfiles/npmrc", "registry=https://registry.example\n_authToken=dummy\n")
	write(t, "dotfiles/cargo/config.toml", "")
	write(t, "home/go/pkg/mod/.keep", "")
	link(t, "home/.npmrc", dir+"/dotfiles/npmrc")
	link(t, "home/.cargo", dir+"/dotfiles/cargo")
	got := apply(t, confine.Command{Root: "root", Policy: confine.Policy{Write: []string{"home/go"}}}, policy.Project())
	if npmrc := got.Policy.HomeFiles[".npmrc"]; !strings.Contains(npmrc, "registry.example") || strings.Contains(npmrc, "dummy") {
		t.Errorf(".npmrc is %q", npmrc)
	}
	if !slices.Contains(got.Policy.Read, dir+"/home/.cargo/config.toml") || !slices.Contains(got.Env, "GOMODCACHE="+dir+"/home/go/pkg/mod") {
		t.Errorf("the grants are %q, and the variables %q", got.Policy.Read, got.Env)
	}
}

func TestARunCannotMoveTheCache(t *testing.T) {
	dir := newHome(t)
	write(t, "out/.keep", "")
	write(t, "victim/.keep", "")
	link(t, "out/cache", dir+"/victim")
	t.Setenv("XDG_CACHE_HOME", dir+"/out/cache")
	got := apply(t, confine.Command{Root: "root", Policy: confine.Policy{Write: []string{"out"}}}, policy.Preset("go"))
	if _, err := os.Stat("victim/confine"); err == nil || len(got.Policy.Write) != 1 {
		t.Errorf("the grants are %q", got.Policy.Write)
	}
}

func TestAPolicyThatIsSwitchedOffIsStillProtected(t *testing.T) {
	dir := newHome(t)
	link(t, "root/p.toml", os.DevNull)
	if got := apply(t, confine.Command{Root: "root"}, policy.File("root/p.toml")).Policy.PolicyFiles; !slices.Equal(got, []string{dir + "/root/p.toml"}) {
		t.Errorf("the protected files are %q", got)
	}
}
