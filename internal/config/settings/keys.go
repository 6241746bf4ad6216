package settings

import (
	"slices"
	"strings"

	"github.com/confine/confine"
)

// Key is the name of a flag of "confine run", and of a key in a policy file.
type Key string

// The keys that other code names. The limits have theirs in package limit.
const (
	Root         Key = "root"
	Dir          Key = "dir"
	Env          Key = "env"
	Scratch      Key = "scratch"
	Backend      Key = "backend"
	Strict       Key = "strict"
	Preset       Key = "preset"
	Policy       Key = "policy"
	JSON         Key = "json"
	Report       Key = "report"
	Events       Key = "events"
	PassFD       Key = "pass-fd"
	Overlay      Key = "overlay"
	Write        Key = "write"
	Read         Key = "read"
	Protect      Key = "protect"
	Hide         Key = "hide"
	ReadScope    Key = "read-scope"
	PrivateTmp   Key = "private-tmp"
	AllowDevice  Key = "allow-device"
	AllowNetwork Key = "allow-network"
	AllowHost    Key = "allow-host"
	AllowHTTP    Key = "allow-http"
	Secret       Key = "secret"
	AllowPort    Key = "allow-port"
	Ask          Key = "ask"
	Publish      Key = "publish"
	AllowSocket  Key = "allow-socket"
	SSHAgent     Key = "ssh-agent"
	Timeout      Key = "timeout"
	MaxFileSize  Key = "max-file-size"
	Observe      Key = "observe"
	Tolerate     Key = "tolerate"
)

// Arity is how many values a key takes.
type Arity int

// The arities.
const (
	Single Arity = iota // the last value wins
	Switch              // true or false; the last value wins
	List                // values add up
)

// Arg names the kind of value that a key takes, as help shows it.
type Arg string

// The kinds of value that are paths.
const (
	ArgDir  Arg = "DIR"
	ArgFile Arg = "FILE"
	ArgPath Arg = "PATH"
)

// Spec describes one key: all that flags, files, merging and explain need to know of it.
type Spec struct {
	Key   Key
	Arg   Arg
	Usage string
	field
}

// IsPath reports whether the key's values are paths.
func (s Spec) IsPath() bool { return s.Arg == ArgDir || s.Arg == ArgFile || s.Arg == ArgPath }

// Lookup returns the description of key.
func Lookup(key Key) (Spec, bool) {
	i := slices.IndexFunc(Specs, func(s Spec) bool { return s.Key == key })
	if i < 0 {
		return Spec{}, false
	}
	return Specs[i], true
}

// Choices lists the values of a key that takes one of a few words.
func Choices(key Key) []string {
	spec, _ := Lookup(key) // An unknown key has none.
	return spec.choices
}

// Merge gives own what found has. Of single values, own's win. found's lists
// must already include own's, but for its variables.
func Merge(own *confine.Command, found confine.Command) {
	merged, first := &Resolved{Command: *own}, &Resolved{Command: *own}
	merged.Command.Policy = found.Policy
	for _, spec := range Specs {
		spec.merge(merged, first, &Resolved{Command: found})
	}
	*own = merged.Command
}

// Limit returns the value of key in limits as a flag would give it. It is
// empty if key is not a limit or the limit is not set.
func Limit(limits confine.Limits, key Key) string {
	if spec, _ := Lookup(key); spec.IsLimit {
		return strings.Join(spec.Show(&Resolved{Command: confine.Command{Limits: limits}}), "")
	}
	return ""
}
