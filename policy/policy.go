// Package policy gives a [confine.Command] the policy files, presets and
// project mode of "confine run".
//
//	cmd := confine.Command{Args: []string{"go", "test", "./..."}, Root: dir}
//	if err := policy.Apply(&cmd, policy.Project(), policy.Preset("go")); err != nil {
//		return err
//	}
//	result := confine.Run(ctx, cmd)
package policy

import (
	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/settings"
)

// Source is somewhere that settings come from. The zero value has none.
type Source struct {
	key     settings.Key
	name    string
	project bool
}

// File is a TOML file whose keys are the flags of "confine run". Its relative
// paths are taken from its own folder. The keys json and report are ignored,
// and overlay is an error, because a Command cannot express it.
func File(path string) Source { return Source{key: settings.Policy, name: path} }

// Preset is one of [Presets]. It finds the caller's toolchain, turns the
// scratch folder on and, if there is a root, makes a cache for it in the
// caller's cache folder. A coding agent's preset also allows its provider's
// hosts, and adds the caller's key to Policy.Secrets.
func Preset(name string) Source { return Source{key: settings.Preset, name: name} }

// Presets lists the names that [Preset] takes.
func Presets() []string { return settings.Choices(settings.Preset) }

// Project is project mode: a scratch folder, the caller's PATH, TERM and
// locale, the caller's toolchains and their caches read-only, and no time or
// file-size limit. The root is the Command's, or else the working folder, and
// may not be the home folder or above it. As on the command line, a file that
// names a root turns project mode off.
func Project() Source { return Source{project: true} }

// Apply adds sources to cmd. Lists add up. For a single value, what cmd already
// has wins, then files, then presets, then project mode; of two files the later
// wins. After an error cmd is unchanged.
func Apply(cmd *confine.Command, sources ...Source) error {
	req := settings.Request{
		Defaults:    confine.Command{Policy: cmd.Policy, Env: cmd.Env},
		ProjectRoot: cmd.Root,
		Refused:     []settings.Key{settings.JSON, settings.Report, settings.Events, settings.PassFD, settings.Overlay},
	}
	for _, source := range sources {
		req.Project = req.Project || source.project
		if source.key != "" {
			req.Given = append(req.Given, settings.Setting{Key: source.key, Value: source.name, Origin: "apply"})
		}
	}
	if cmd.Root != "" && !req.Project {
		req.Defaults.Root = cmd.Root
	}
	resolved, err := settings.Resolve(req)
	if err != nil {
		return err
	}
	settings.Merge(cmd, resolved.Command)
	return nil
}
