package tree

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// OwnFolder is where confine keeps files of its own in a scratch home. The home's
// path is not known until the run starts, so variables and the other files name
// them as [InHome] does.
const OwnFolder = ".confine/"

const (
	ownPrefix = "~/" + OwnFolder
	linkMark  = "\x00link\x00"
)

// InHome spells the path of a file in [OwnFolder] for [FillHome] to complete.
func InHome(name string) string { return ownPrefix + name }

// LinkTo is the content for which [FillHome] makes a link in place of a file.
// Other runs can read a scratch folder, so what may hold a credential is never
// copied there. A link grants nothing: each run follows it under its own rules.
func LinkTo(target string) string { return linkMark + target }

// FillHome writes files into a new scratch home. It returns env with the paths
// from [InHome] completed.
func FillHome(home string, files map[string]string, env []string) ([]string, error) {
	plain, links := map[string]string{}, map[string]string{}
	complete := func(text string) string { return text }
	for name := range files {
		if strings.HasPrefix(name, OwnFolder) {
			complete = func(text string) string { return strings.ReplaceAll(text, ownPrefix, home+"/"+OwnFolder) }
		}
	}
	for name, content := range files {
		if target, isLink := strings.CutPrefix(content, linkMark); isLink {
			links[name] = target
		} else {
			plain[name] = complete(content)
		}
	}
	if err := WriteFiles(home, plain); err != nil {
		return nil, err
	}
	if err := writeLinks(home, links); err != nil {
		return nil, err
	}
	env = slices.Clone(env)
	for i, pair := range env {
		env[i] = complete(pair)
	}
	return env, nil
}

func writeLinks(dir string, links map[string]string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(links)) {
		err := root.MkdirAll(filepath.Dir(name), 0o755)
		if err == nil {
			err = root.Symlink(links[name], name)
		}
		if err != nil {
			return fmt.Errorf("link %q: %w", name, err)
		}
	}
	return nil
}
