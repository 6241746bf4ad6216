// Package runflags offers the flags of "confine run" to every command that
// starts runs, and resolves them, with the policy files and presets that they
// name, into a confine.Command.
package runflags

import (
	"cmp"
	"slices"

	"github.com/spf13/pflag"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/settings"
)

// Options adapts the flags to one command.
type Options struct {
	// Defaults holds the command's own defaults. Presets, files and flags
	// replace its single values and add to its lists.
	Defaults confine.Command
	// Root offers --root and --dir. Leave it off if the command makes a root for each run.
	Root bool
	// Project turns project mode on when nothing names a root.
	Project bool
	// Output offers --json, --report, --events, --pass-fd, --overlay and --ask.
	Output bool
	// Call offers --request.
	Call bool
}

// Flags collects the values of the flags as they are parsed.
type Flags struct {
	request settings.Request
	// callFile is nil without --request.
	callFile *string
}

// Register adds the flags to set. Parsing accepts any value: a bad one is an
// error of [Flags.Resolve], so that the caller can report it as a result.
func Register(set *pflag.FlagSet, opts Options) *Flags {
	f := &Flags{request: settings.Request{Defaults: opts.Defaults, Project: opts.Project}}
	if !opts.Root {
		f.request.Refused = append(f.request.Refused, settings.Root, settings.Dir)
	}
	if !opts.Output {
		f.request.Refused = append(f.request.Refused, settings.JSON, settings.Report, settings.Events, settings.PassFD, settings.Overlay, settings.Ask)
	}
	set.SortFlags = false
	for _, spec := range settings.Specs {
		if slices.Contains(f.request.Refused, spec.Key) {
			continue
		}
		flag := set.VarPF(&value{f, spec}, string(spec.Key), "", opts.usage(spec))
		if spec.Arity == settings.Switch {
			flag.NoOptDefVal = "true"
		}
	}
	if opts.Call {
		set.Func("request", "read the command, its input and any of these flags as one JSON object from `FILE` (- is standard input); implies --json",
			func(name string) error {
				f.callFile = &name
				return nil
			})
	}
	return f
}

// Command returns the policy and limits, in a Command that has no Args yet.
// Without a root, presets keep no cache, so that no run can affect the next.
func (f *Flags) Command() (confine.Command, error) {
	resolved, err := f.Resolve()
	return resolved.Command, err
}

// Resolve is [Flags.Command] with the output settings and the origin of each value.
func (f *Flags) Resolve() (settings.Resolved, error) {
	return f.resolve(f.request)
}

// ResolveSession is [Flags.Resolve] for a session that can be granted hosts later.
func (f *Flags) ResolveSession() (settings.Resolved, error) {
	request := f.request
	request.MayGoOnline = true
	return f.resolve(request)
}

// Preview is [Flags.Resolve] without making any cache folder.
func (f *Flags) Preview() (settings.Resolved, error) {
	request := f.request
	request.Dry = true
	return f.resolve(request)
}

func (f *Flags) resolve(request settings.Request) (settings.Resolved, error) {
	if f.callFile == nil {
		return settings.Resolve(request)
	}
	call, callErr := settings.ReadCall(*f.callFile)
	if callErr != nil {
		request.Project, request.Dry = false, true // The flags still say where the error is to go.
	}
	request.Call = &call
	resolved, err := settings.Resolve(request)
	resolved.Call, resolved.JSON = &call, true
	return resolved, cmp.Or(callErr, err)
}

// value records each use of one flag.
type value struct {
	flags *Flags
	spec  settings.Spec
}

func (v *value) Set(text string) error {
	given := &v.flags.request.Given
	*given = append(*given, settings.Setting{Key: v.spec.Key, Value: text, Origin: "--" + string(v.spec.Key)})
	return nil
}

func (v *value) String() string { return "" }

// Type is the placeholder in help, where pflag shows none for "bool".
func (v *value) Type() string {
	if v.spec.Arity == settings.Switch {
		return "bool"
	}
	return string(v.spec.Arg)
}
