package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/units"
)

// Key is the name of a flag of "confine run", and of a key in a policy file.
type Key string

// The keys.
const (
	Root            Key = "root"
	Dir             Key = "dir"
	Env             Key = "env"
	Scratch         Key = "scratch"
	Backend         Key = "backend"
	Strict          Key = "strict"
	Preset          Key = "preset"
	Policy          Key = "policy"
	JSON            Key = "json"
	Report          Key = "report"
	Overlay         Key = "overlay"
	Write           Key = "write"
	Read            Key = "read"
	Protect         Key = "protect"
	Hide            Key = "hide"
	ReadScope       Key = "read-scope"
	PrivateTmp      Key = "private-tmp"
	AllowDevice     Key = "allow-device"
	AllowNetwork    Key = "allow-network"
	AllowHost       Key = "allow-host"
	AllowPort       Key = "allow-port"
	Publish         Key = "publish"
	AllowSocket     Key = "allow-socket"
	Timeout         Key = "timeout"
	MaxCPU          Key = "max-cpu"
	MaxMemory       Key = "max-memory"
	MaxProcs        Key = "max-procs"
	MaxFileSize     Key = "max-file-size"
	MaxAddressSpace Key = "max-address-space"
	MaxOpenFiles    Key = "max-open-files"
	MaxOutput       Key = "max-output"
	Observe         Key = "observe"
	Tolerate        Key = "tolerate"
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

// Spec describes one key.
type Spec struct {
	Key   Key
	Arity Arity
	Arg   Arg
	Usage string
}

// IsPath reports whether the key's values are paths.
func (s Spec) IsPath() bool { return s.Arg == ArgDir || s.Arg == ArgFile || s.Arg == ArgPath }

// Specs lists every key, in the order of the help text.
var Specs = []Spec{
	{Root, Single, ArgDir, "the one writable folder (default: the current one, in project mode)"},
	{Dir, Single, ArgDir, "the working folder, taken from the root"},
	{Env, List, "K[=V]", "set a variable, or pass on the caller's"},
	{Scratch, Switch, "", "make HOME and TMPDIR a throwaway folder outside the root"},
	{Preset, List, "NAME", "add a preset: git, go, java, node, python or rust"},
	{Policy, List, ArgFile, "add a TOML file whose keys are these flags' names"},
	{JSON, Switch, "", "capture the output and print the result as JSON"},
	{Report, Single, ArgFile, "write the result to a file as JSON"},
	{Overlay, Single, ArgDir, "leave the root unchanged and collect its changes here"},

	{Write, List, ArgPath, "allow writing to a file or folder"},
	{Read, List, ArgPath, "allow reading a path, such as a hidden credential store"},
	{Protect, List, ArgPath, "make a path read-only, even inside a grant or the root"},
	{Hide, List, ArgPath, "make a path unreadable, even inside a grant or the root"},
	{ReadScope, Single, "SCOPE", "host: all but credentials (default); system: system folders and grants"},
	{PrivateTmp, Switch, "", "give the run an empty /tmp of its own"},
	{AllowDevice, List, ArgPath, "allow one device, such as a GPU"},

	{AllowHost, List, "NAME[:PORT]", "allow a host, *.domain or address (default ports 80 and 443)"},
	{AllowPort, List, "PORT", "allow one TCP port on the host's loopback"},
	{Publish, List, "PORT", "offer one TCP port of the run on the host's loopback"},
	{AllowSocket, List, ArgPath, "allow one unix socket of the host"},
	{AllowNetwork, Switch, "", "allow the host's whole network, but not its unix sockets"},

	{Timeout, Single, "TIME", `wall-clock time (default 60s); "none" lifts this or any limit`},
	{MaxCPU, Single, "TIME", "CPU time of the whole tree"},
	{MaxMemory, Single, "SIZE", "real memory of the whole tree"},
	{MaxProcs, Single, "N", "processes and threads alive at once (default 1024)"},
	{MaxFileSize, Single, "SIZE", "largest file that a process may write (default 1GiB)"},
	{MaxAddressSpace, Single, "SIZE", "address space of each process"},
	{MaxOpenFiles, Single, "N", "descriptors of each process"},
	{MaxOutput, Single, "SIZE", "how much of each captured stream is kept (default 8MiB)"},

	{Observe, Single, "LEVEL", "refusals to read from the kernel: all (default), writes or off"},
	{Tolerate, List, "GLOB", "refuse and list a target without making the run blocked"},
	{Backend, Single, "NAME", "force a backend: namespace, landlock, userspace or disabled"},
	{Strict, Switch, "", "refuse to start if a limit or report cannot be given here"},
}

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
	switch key {
	case ReadScope:
		return []string{"host", "system"}
	case Observe:
		return []string{"all", "writes", "off"}
	case Backend:
		return []string{"namespace", "landlock", "userspace", "disabled"}
	case Preset:
		return []string{"git", "go", "java", "node", "python", "rust"}
	}
	return nil
}

// set stores one value. It leaves repeats in lists, for [tidy].
func (r *Resolved) set(key Key, value string) (err error) {
	cmd, policy, limits := &r.Command, &r.Command.Policy, &r.Command.Limits
	switch key {
	case Root:
		cmd.Root = value
	case Dir:
		cmd.Dir = value
	case Env:
		cmd.Env, err = setVariable(cmd.Env, value)
	case Scratch:
		policy.Scratch, err = parseSwitch(value)
	case Policy:
		policy.PolicyFiles = append(policy.PolicyFiles, value)
	case JSON:
		r.JSON, err = parseSwitch(value)
	case Report:
		r.Report = value
	case Overlay:
		r.Overlay = value
	case Write:
		policy.Write = append(policy.Write, value)
	case Read:
		policy.Read = append(policy.Read, value)
	case Protect:
		policy.Protect = append(policy.Protect, value)
	case Hide:
		policy.Hide = append(policy.Hide, value)
	case ReadScope:
		policy.ReadScope, err = choose[confine.ReadScope](key, value)
	case PrivateTmp:
		policy.PrivateTmp, err = parseSwitch(value)
	case AllowDevice:
		policy.AllowDevices = append(policy.AllowDevices, value)
	case AllowHost:
		policy.AllowHosts = append(policy.AllowHosts, value)
	case AllowPort:
		policy.AllowPorts, err = addPort(policy.AllowPorts, value)
	case Publish:
		policy.Publish, err = addPort(policy.Publish, value)
	case AllowSocket:
		policy.AllowSockets = append(policy.AllowSockets, value)
	case AllowNetwork:
		policy.AllowNetwork, err = parseSwitch(value)
	case Timeout:
		limits.Timeout, err = units.ParseDuration(value)
	case MaxCPU:
		limits.MaxCPU, err = units.ParseDuration(value)
	case MaxMemory:
		limits.MaxMemory, err = units.ParseSize(value)
	case MaxProcs:
		limits.MaxProcs, err = units.ParseCount(value)
	case MaxFileSize:
		limits.MaxFileSize, err = units.ParseSize(value)
	case MaxAddressSpace:
		limits.MaxAddressSpace, err = units.ParseSize(value)
	case MaxOpenFiles:
		limits.MaxOpenFiles, err = units.ParseCount(value)
	case MaxOutput:
		limits.MaxOutput, err = units.ParseSize(value)
	case Observe:
		policy.Observe, err = choose[confine.Observe](key, value)
	case Tolerate:
		policy.Tolerate = append(policy.Tolerate, value)
	case Backend:
		cmd.Backend, err = choose[confine.Backend](key, value)
	case Strict:
		policy.Strict, err = parseSwitch(value)
	case Preset:
		_, err = choose[string](key, value) // Its own settings are a layer of their own.
	}
	return err
}

func addPort(ports []int, text string) ([]int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return ports, fmt.Errorf("%.64q is not a port from 1 to 65535", text)
	}
	return append(ports, int(port)), nil
}

func choose[T ~string](key Key, text string) (T, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(Choices(key), word) {
		return "", fmt.Errorf("unknown %s %.64q: use one of %s", key, text, strings.Join(Choices(key), ", "))
	}
	return T(word), nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.64q is neither true nor false", text)
}

// setVariable takes K=V, or K for the caller's value if the caller has one.
func setVariable(env []string, text string) ([]string, error) {
	name, value, set := strings.Cut(text, "=")
	if name == "" {
		return env, errors.New("the variable has no name: use K=V or K")
	}
	if !set {
		value, set = os.LookupEnv(name)
		if !set {
			return env, nil
		}
	}
	return append(env, name+"="+value), nil
}
